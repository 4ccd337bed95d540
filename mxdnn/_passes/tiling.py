"""Joins each depthwise convolution with the convolutions on either side of it.

The values around a depthwise layer are a network's largest, and it does little arithmetic on them,
so its time goes on moving them between caches.
"""

from collections.abc import Sequence

from .._ir.node import Node
from .._ir.op import FLOAT32
from .._ir.symbol import Symbol
from .._ir.walk import Constants, count_uses, ordered, rewrite
from .._native import context
from .._ops.convolution import Convolution
from .._ops.depth_first import DepthFirst
from .._ops.fused import Fused


def tile_depthwise(outputs: Sequence[Symbol]) -> list[Symbol]:
    settings, constants = context.settings.get(), Constants()
    if settings.check or settings.backend == "numpy":
        return list(outputs)
    nodes = ordered(outputs)
    if not any(map(_is_depthwise, nodes)):
        return list(outputs)
    links = {node: link for node in nodes if (link := _as_link(node, constants))}

    uses = count_uses(outputs)
    runs: dict[Node, list[Node]] = {}
    for node in links:
        before = node.inputs[0]._node
        if before not in links or links[before].has_addend or uses[node.inputs[0]] > 1:
            continue
        if _is_depthwise(node):
            if before not in runs and not _is_depthwise(before):
                runs[node] = [before, node]
        elif _is_depthwise(before) and node.inputs[1].shape[2:] == (1, 1):
            runs[node] = [*runs.pop(before, [before]), node]

    def rule(node: Node, inputs: list[Symbol]) -> list[Symbol] | None:
        if node not in runs:
            return None
        groups = [inputs]
        while len(groups) < len(runs[node]):
            groups.insert(0, list(groups[0][0]._node.inputs))
        names = tuple(str(part.name) for part in runs[node])
        ops, counts = tuple(links[part] for part in runs[node]), tuple(len(g) - 1 for g in groups)
        op = DepthFirst(ops, counts, names)
        operands = groups[0][0], *(symbol for group in groups for symbol in group[1:])
        return [Symbol(Node(op, operands, node.specs, "+".join(names)))]

    return rewrite(outputs, rule)


def _as_link(node: Node, constants: Constants) -> Fused | None:
    op = Fused(node.op, ()) if isinstance(node.op, Convolution) else node.op
    if not isinstance(op, Fused) or not isinstance(op.head, Convolution) or node.specs is None:
        return None
    (x, *weights), (y,) = node.inputs[: len(node.inputs) - op.has_addend], node.specs
    suits = x.ndim == 4 and x.dtype == y.dtype == FLOAT32
    return op if suits and x not in constants and all(w in constants for w in weights) else None


def _is_depthwise(node: Node) -> bool:
    op = node.op.head if isinstance(node.op, Fused) else node.op
    return isinstance(op, Convolution) and op.groups > 1 and node.inputs[1].shape[1] == 1
