"""Makes activations, residual sums and roundings the epilogue of the operator before them.

This pass proves only that nothing else needs the value in between. A fused sum is defined to
start from a copy of its addend, and the memory planner alone decides when to skip the copy.
"""

from collections.abc import Sequence

from .._ir.guards import may_equal
from .._ir.node import Node
from .._ir.op import FLOAT32, Op, several
from .._ir.patterns import Rule, Rules, either, operator, wildcard
from .._ir.symbol import Symbol
from .._ir.walk import rewrite
from .._ops.add_n import AddN
from .._ops.elementwise import Elementwise
from .._ops.fused import SUM, Fused
from .._ops.quantize import Round

_MOST_STAGES = 4


def _has_room(op: Op) -> bool:
    if isinstance(op, Fused):
        return op.result_qparams is None and len(op.stages) < _MOST_STAGES
    return op.takes_epilogue


def _takes_addend(op: Op) -> bool:
    return op.head.takes_addend and not op.has_addend if isinstance(op, Fused) else op.takes_addend


def _are_alike(a: Symbol, b: Symbol) -> bool:
    """Where free sizes turn out to broadcast after all, the sum is lowered on its own."""
    return a.dtype == b.dtype and may_equal(a.shape, b.shape)


def _followed_by(producer: Node, stage: Op | None, *addend: Symbol) -> Symbol | None:
    op, y = producer.op, Symbol(producer)
    assert op is not None
    assert stage is not None
    if y.dtype != FLOAT32 or not all(_are_alike(y, x) for x in addend):
        return None
    fused = Fused(op.head, (*op.stages, stage)) if isinstance(op, Fused) else Fused(op, (stage,))
    specs = several(stage.infer(*(x._known_spec for x in (y, *addend))))
    return Symbol(Node(fused, (*producer.inputs, *addend), specs, producer.name))


a, b = wildcard("a"), wildcard("b")
producer = operator("producer", Op, ..., where=_has_room)
accumulator = operator("producer", Op, ..., where=lambda op: _has_room(op) and _takes_addend(op))
stage = either(
    operator("stage", Elementwise, producer, where=lambda op: op.function.is_activation),
    operator("stage", Round, producer),
)

SUM_OF_TWO = Rule(
    operator("sum", AddN, a, b, where=AddN().__eq__), lambda a, b: a + b, when=_are_alike
)
fuse_epilogues = Rules(
    Rule(stage, lambda producer, stage: _followed_by(producer, stage.op)),
    # Of two candidates it takes the later, whose input is still in the cache.
    Rule(accumulator + b, lambda producer, b: _followed_by(producer, SUM, b)),
)


def unfuse(outputs: Sequence[Symbol]) -> list[Symbol]:
    """One node for each operator, which is what other passes and exporters expect."""

    def rule(node: Node, inputs: list[Symbol]) -> list[Symbol] | None:
        return [node.op.decompose(*inputs)] if isinstance(node.op, Fused) else None

    return rewrite(outputs, rule)
