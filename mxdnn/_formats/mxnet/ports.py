"""What a symbol tells of its inputs' types and shapes. Most symbols store neither."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from ..._ir import dtypes
from ..._ir.op import FLOAT32, Shape
from ..._native.errors import ModelError
from ..._runtime.network import Port
from .attributes import Attributes
from .graph import SymbolFile, SymbolNode
from .records import DTYPES
from .translation import TranslatedSymbol

_OF_SEQUENCES = "Embedding", "RNN", "SequenceMask", "SequenceLast", "SequenceReverse", "_qk"
"""How the names of the operators end whose inputs have a length or a batch on axis 1."""
_TO_CHANNELS_FIRST = (0, 3, 1, 2), (0, 4, 1, 2, 3)


def input_ports(
    graph: SymbolFile, translation: TranslatedSymbol, variables: Iterable[SymbolNode]
) -> Iterator[Port]:
    has_channels = not any(node.op.endswith(_OF_SEQUENCES) for node in translation.operators)
    implied = dict(_with_channels_last(graph, translation))
    for variable in variables:
        dtype = FLOAT32
        with suppress(ModelError):  # it is only a hint
            code = Attributes(variable.attributes).integer("__dtype__", 0)
            dtype = dtypes.working(DTYPES.get(code, FLOAT32))
        sizes = _integers(variable, "__shape__") or implied.get(variable.name, ())
        shape = tuple(n if n > 0 else None for n in sizes) or None
        yield Port(variable.name, dtype, shape, has_channels=has_channels)


def _integers(node: SymbolNode, key: str) -> Shape:
    try:
        return Attributes(node.attributes).integers(key, ())
    except ModelError:
        return ()


def _with_channels_last(
    graph: SymbolFile, translation: TranslatedSymbol
) -> Iterator[tuple[str, Shape]]:
    """The variables that are normalised by channel and then transposed, with 0 for open sizes.

    GluonCV's `export_block` starts a network so. Broadcasting would let a guessed shape through.
    """
    images = {at: (node.name, 1) for at, node in translation.variables.items()}
    for at, _, inputs in translation.steps:
        if not inputs or inputs[0][0] not in images:
            continue
        node, (name, channels) = graph.nodes[at], images[inputs[0][0]]
        if node.op in ("Cast", "cast") or node.op.endswith("_scalar"):
            images[at] = name, channels
        elif node.op.startswith("broadcast_") and len(inputs) == 2:
            other = _integers(graph.nodes[inputs[1][0]], "__shape__")
            images[at] = name, max((channels, *other[-1:]))
        elif node.op == "transpose" and channels > 1:
            axes = _integers(node, "axes")
            if axes in _TO_CHANNELS_FIRST:
                yield name, (*[0] * (len(axes) - 1), channels)
