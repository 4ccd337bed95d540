"""The part of a graph that some outputs need, with each of its operators translated."""

from collections.abc import Sequence
from typing import NamedTuple

from ..._native.errors import Error, ModelError, ParameterError, UnsupportedError, blame
from ..._ops.custom import CustomOp, CustomOps
from . import operators  # noqa: F401 (they register themselves)
from .attributes import Attributes
from .graph import Edge, SymbolFile, SymbolNode
from .layer import TRANSLATORS, Layer

_WEIGHT_ENDINGS = ("_weight", "_bias", "_gamma", "_beta", ".weight", ".bias", "_const")
LABEL_READERS = {
    *("_contrib_MultiBoxTarget", "MultiBoxTarget", "softmax_cross_entropy"),
    *("CTCLoss", "ctc_loss", "_contrib_CTCLoss", "_contrib_ctc_loss"),
}
"""The operators that mean nothing without labels."""


class WiredLayer(NamedTuple):
    position: int
    layer: Layer
    inputs: tuple[Edge, ...]


class TranslatedSymbol:
    def __init__(self, graph: SymbolFile, heads: Sequence[Edge], custom_ops: CustomOps) -> None:
        self.steps: list[WiredLayer] = []
        self.operators: list[SymbolNode] = []
        self.variables: dict[int, SymbolNode] = {}
        self.weights: set[str] = set()
        """The variables that only a parameter can be, as far as the graph tells."""
        self.refusals: dict[str, list[str]] = {}
        """The nodes that cannot run, under a description of each kind."""
        self.refused: set[int] = set()
        needed = {position for position, _ in heads}
        for position in reversed(graph.order):
            if position not in needed:
                continue
            node = graph.nodes[position]
            if node.is_variable:
                self.variables[position] = node
                if _is_declared_as_weight(node):
                    self.weights.add(node.name)
                continue
            layer = self._translate(position, node, custom_ops)
            inputs = node.inputs[: layer.inputs if layer.has_label else None]
            needed.update(source for source, _ in inputs)
            places = (*layer.inner_weights, *range(len(inputs) - layer.weights, len(inputs)))
            weights = (graph.nodes[inputs[place][0]] for place in places)
            self.weights.update(weight.name for weight in weights if weight.is_variable)
            self.operators.append(node)
            self.steps.append(WiredLayer(position, layer, inputs))
        self.steps.reverse()
        self.variables = dict(sorted(self.variables.items()))

    def _translate(self, position: int, node: SymbolNode, custom_ops: CustomOps) -> Layer:
        try:
            return _layer(node, custom_ops)
        except UnsupportedError as error:
            description = f"{node.kind} ({error})" if error.args else node.kind
            self.refusals.setdefault(description, []).insert(0, node.name)
            self.refused.add(position)
            return Layer(NotImplemented, inputs=None)
        except Error as error:
            blame(error, f"node {node.name!r} ({node.kind})")
            raise


def _layer(node: SymbolNode, custom_ops: CustomOps) -> Layer:
    if make := custom_ops.get(node.kind) or custom_ops.get(node.op):
        op = make({key: text for key, text in node.attributes.items() if key[:2] != "__"})
        if not isinstance(op, CustomOp):
            raise ParameterError(f"custom_ops gave a {type(op).__name__}, expected a CustomOp")
        return Layer(op, inputs=None)
    if node.op not in TRANSLATORS:
        raise UnsupportedError(*["it needs labels"] * (node.op in LABEL_READERS))
    attributes = Attributes(node.attributes)
    attributes.ignore(*node.notes)
    layer = TRANSLATORS[node.op](attributes)
    attributes.refuse_unread()
    count = len(node.inputs)
    expected = max(count, 1) if layer.inputs is None else layer.inputs + layer.weights
    if count not in (expected, expected + layer.has_label):
        raise ModelError(f"it has {count} inputs, expected {expected}")
    return layer


def _is_declared_as_weight(variable: SymbolNode) -> bool:
    """For weights that go to an ordinary operator. Gluon marks each with a shape and a rate."""
    keys = variable.attributes.keys()
    is_marked = "__init__" in keys or {"__shape__", "__lr_mult__"} <= keys
    return is_marked or variable.name.endswith(_WEIGHT_ENDINGS)
