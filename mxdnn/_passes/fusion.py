"""Makes activations, residual sums and roundings the epilogue of the operator before them.

This pass proves only that nothing else needs the value in between. A fused sum is defined to
start from a copy of its addend, and the memory planner alone decides when to skip the copy.
"""

import math
from collections.abc import Sequence
from functools import partial

from .._ir.guards import may_equal
from .._ir.node import Node
from .._ir.op import FLOAT32, Op, several
from .._ir.patterns import Rule, Rules, either, number_in, operator, wildcard
from .._ir.symbol import Symbol
from .._ir.walk import rewrite
from .._native.indexing import permutation
from .._ops.add_n import AddN
from .._ops.convolution import Convolution, Deconvolution
from .._ops.elementwise import Elementwise
from .._ops.fused import SUM, Fused, ScaleShift
from .._ops.quantize import Round
from .._ops.views import Transpose
from .views import transposed

_MOST_STAGES = 4


def _has_room(op: Op) -> bool:
    if isinstance(op, Fused):
        is_closed = op.result_qparams or any(isinstance(each, ScaleShift) for each in op.stages)
        return not is_closed and len(op.stages) < _MOST_STAGES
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


def _summed_before(view: Node, producer: Node, b: Symbol) -> Symbol | None:
    """ConvNeXt transposes a layer's result to add it. Transposing the addend lets the sum fuse."""
    assert isinstance(view.op, Transpose)
    if not _are_alike(Symbol(view), b):
        return None
    axes = tuple(permutation(view.op.axes, b.ndim))
    y = _followed_by(producer, SUM, transposed(b, tuple(map(axes.index, range(b.ndim)))))
    return None if y is None else Symbol(Node(view.op, (y,), view.specs, view.name))


def _ends_in_activation(op: Fused) -> bool:
    """Or in one and a `ScaleShift`. That of selu holds a scale already."""
    first, *rest = op.stages or (SUM,)
    activates = isinstance(first, Elementwise) and first.kind not in ("add", "selu")
    is_convolution = isinstance(op.head, Convolution | Deconvolution)
    return is_convolution and activates and all(isinstance(each, ScaleShift) for each in rest)


def _scaled_or_shifted(activated: Node, b: Symbol, *, multiplies: bool) -> Symbol | None:
    op, y, number = activated.op, Symbol(activated), number_in(b)
    assert isinstance(op, Fused)
    weight_op = activated.inputs[1]._node.op
    if number is None or not math.isfinite(number) or (weight_op and weight_op.result_qparams):
        return None
    if b.ndim > y.ndim or y.dtype != FLOAT32 or (y * b).dtype != FLOAT32:
        return None
    last = op.stages[-1]
    scale, shift = (last.scale, last.shift) if isinstance(last, ScaleShift) else (1.0, 0.0)
    scale, shift = (scale * number, shift * number) if multiplies else (scale, shift + number)
    fused = Fused(op.head, (op.stages[0], ScaleShift(scale, shift)))
    return Symbol(Node(fused, activated.inputs, activated.specs, activated.name))


a, b = wildcard("a"), wildcard("b")
producer = operator("producer", Op, ..., where=_has_room)
accumulator = operator("producer", Op, ..., where=lambda op: _has_room(op) and _takes_addend(op))
activated = operator("activated", Fused, ..., where=_ends_in_activation)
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
    Rule(operator("view", Transpose, accumulator) + b, _summed_before),
    Rule(activated * b, partial(_scaled_or_shifted, multiplies=True)),
    Rule(activated + b, partial(_scaled_or_shifted, multiplies=False)),
)


def unfuse(outputs: Sequence[Symbol]) -> list[Symbol]:
    """One node for each operator, which is what other passes and exporters expect."""

    def rule(node: Node, inputs: list[Symbol]) -> list[Symbol] | None:
        return [node.op.decompose(*inputs)] if isinstance(node.op, Fused) else None

    return rewrite(outputs, rule)
