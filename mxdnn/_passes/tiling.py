"""Joins each depthwise convolution with the convolutions on either side of it.

The values around a depthwise layer are a network's largest, and it does little arithmetic on them,
so its time goes on moving them between caches.
"""

from collections.abc import Sequence

from .._ir.node import Node, named
from .._ir.op import FLOAT32
from .._ir.symbol import Symbol, trace
from .._ir.walk import count_uses, ordered, rewrite
from .._native import context
from .._ops.chain import Chain
from .._ops.convolution import Convolution
from .._ops.fused import Fused
from .folding import Constants

# Elements of a value in between. Narrow ones are cheaper to move, so they must be many more.
_WORTH_CHAINING, _NARROW_FACTOR = 64_000, 24


def chain(outputs: Sequence[Symbol], constants: Constants) -> list[Symbol]:
    settings = context.settings.get()
    if settings.check or settings.backend == "numpy":
        return list(outputs)
    links = {node: link for node in ordered(outputs) if (link := _as_link(node, constants))}
    if not any(map(_is_depthwise, links)):
        return list(outputs)

    uses = count_uses(outputs)
    chains: dict[Node, list[Node]] = {}
    for node in links:
        before = node.inputs[0]._node
        if before not in links or links[before].has_addend or uses[node.inputs[0]] > 1:
            continue
        if _is_depthwise(node):
            if before not in chains and not _is_depthwise(before):
                chains[node] = [before, node]
        elif _is_depthwise(before) and node.inputs[1].shape[2:] == (1, 1):
            chains[node] = [*chains.pop(before, [before]), node]

    def is_worthwhile(parts: list[Node]) -> bool:
        least = _WORTH_CHAINING * (_NARROW_FACTOR if links[parts[0]].result_grid else 1)
        return any(part.inputs[0].size >= least for part in parts[1:])

    def rule(node: Node, inputs: list[Symbol]) -> list[Symbol] | None:
        if node not in chains or not is_worthwhile(chains[node]):
            return None
        groups = [inputs]
        while len(groups) < len(chains[node]):
            groups.insert(0, list(groups[0][0]._node.inputs))
        op = Chain(tuple(links[part] for part in chains[node]), tuple(len(g) - 1 for g in groups))
        with named("+".join(str(part.name) for part in chains[node])):
            return trace(op, [groups[0][0], *(symbol for group in groups for symbol in group[1:])])

    return rewrite(outputs, rule)


def _as_link(node: Node, constants: Constants) -> Fused | None:
    op = Fused(node.op, ()) if isinstance(node.op, Convolution) else node.op
    if not isinstance(op, Fused) or not isinstance(op.head, Convolution) or node.specs is None:
        return None
    (x, *weights), (y,) = node.inputs[: len(node.inputs) - op.has_addend], node.specs
    suits = x.ndim == 4 and x.size and y.size and x.dtype == y.dtype == FLOAT32
    return op if suits and x not in constants and all(w in constants for w in weights) else None


def _is_depthwise(node: Node) -> bool:
    return node.inputs[1].shape[1] == 1 and node.inputs[0].shape[1] > 1
