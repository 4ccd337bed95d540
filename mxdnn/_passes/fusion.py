"""Makes activations, residual sums and roundings the epilogue of the operator before them.

This pass proves only that nothing else needs the value in between. A fused sum is defined to
start from a copy of its addend, and the memory planner alone decides when to skip the copy.
"""

from collections.abc import Sequence

from .._ir.guards import may_equal
from .._ir.node import Node, named
from .._ir.op import FLOAT32
from .._ir.symbol import Symbol, trace
from .._ir.walk import count_uses, rewrite
from .._ops.add_n import AddN
from .._ops.elementwise import Elementwise
from .._ops.fused import Fused
from .._ops.quantize import Round

_SUMS = (Elementwise("add"), AddN())
_MOST_STAGES = 4


def fuse(outputs: Sequence[Symbol]) -> list[Symbol]:
    uses = count_uses(outputs)

    def rule(node: Node, inputs: list[Symbol]) -> list[Symbol] | None:
        adds = node.op in _SUMS and len(inputs) == 2 and _are_alike(*inputs)
        activates = isinstance(node.op, Elementwise) and node.op.function.is_activation
        if not (adds or activates or isinstance(node.op, Round)):
            return None
        stage = _SUMS[0] if adds else node.op
        assert stage is not None
        # Of two candidates take the later, whose input is still in the cache.
        for position in sorted(range(len(inputs)), key=lambda n: -inputs[n]._node.serial):
            y = inputs[position]
            op = y._node.op
            fused = Fused(op, ()) if op and op.takes_epilogue else op
            if not isinstance(fused, Fused) or uses[node.inputs[position]] > 1:
                continue
            if fused.result_qparams is not None:
                continue
            takes = not adds or (fused.head.takes_addend and not fused.has_addend)
            if takes and y.dtype == FLOAT32 and len(fused.stages) < _MOST_STAGES:
                addend = inputs[:position] + inputs[position + 1 :]
                with named(y._node.name):
                    return trace(
                        Fused(fused.head, (*fused.stages, stage)), [*y._node.inputs, *addend]
                    )
        if adds and node.op != stage:
            return trace(stage, inputs)
        return None

    return rewrite(outputs, rule)


def _are_alike(a: Symbol, b: Symbol) -> bool:
    """Where free sizes turn out to broadcast after all, the sum is lowered on its own."""
    return a.dtype == b.dtype and may_equal(a.shape, b.shape)


def unfuse(outputs: Sequence[Symbol]) -> list[Symbol]:
    """One node for each operator, which is what other passes and exporters expect."""

    def rule(node: Node, inputs: list[Symbol]) -> list[Symbol] | None:
        return [node.op.decompose(*inputs)] if isinstance(node.op, Fused) else None

    return rewrite(outputs, rule)
