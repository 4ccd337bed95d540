"""Softmax and its logarithm, and their gradient."""

import math
from dataclasses import replace

from ..._ir.op import Op
from ..._native import primitives
from ..._native.errors import Declined
from ..._native.kernel import OFFSET_LIMIT, Role
from ..._native.layout import Desc, packed
from ..._native.post_ops import Eltwise
from ..._ops.arguments import all_but
from ..._ops.softmax import Softmax, SoftmaxGradient
from ..._plan.builder import Builder
from ..._plan.emitter import alias, dense_desc, first_accepted
from ..._plan.steps import Value
from ..registry import kernel
from .eltwise import eltwise


@kernel(Softmax)
def forward(plan: Builder, op: Softmax, x: Value) -> Value:
    if _span(x.desc, op.axis) >= OFFSET_LIMIT:
        return _in_slices(plan, replace(op, axis=1), op.axis, x)
    x, axis = over_temperature(plan, op, x), op.axis % x.ndim
    primitive = first_accepted(
        _layouts(x, axis), lambda data: plan.primitive(primitives.softmax, op.name, data, axis)
    )
    return plan.emit(primitive, {Role.SRC: x}, in_place=(Role.SRC,))


@kernel(SoftmaxGradient)
def backward(plan: Builder, gradient: SoftmaxGradient, y: Value, dy: Value) -> Value:
    op, axis = gradient.forward, gradient.forward.axis % y.ndim
    if _span(y.desc, axis) >= OFFSET_LIMIT:
        return _in_slices(plan, SoftmaxGradient(replace(op, axis=1)), axis, y, dy)
    primitive = first_accepted(
        _layouts(y, axis),
        lambda data: plan.primitive(primitives.softmax_backward, op.name, data, axis),
    )
    (dx,) = plan.emit_all(primitive, {Role.DST: y, Role.DIFF_DST: dy}, [Role.DIFF_SRC])
    return over_temperature(plan, op, dx)


def over_temperature(plan: Builder, op: Softmax, x: Value) -> Value:
    return x if op.temperature == 1 else eltwise(plan, x, Eltwise("linear", 1 / op.temperature))


def _layouts(x: Value, axis: int) -> list[Desc]:
    axis_last = packed(x.shape, x.dtype, (*all_but(axis, x.ndim), axis))

    def wastes_lanes(desc: Desc) -> bool:
        """The kernel's vectors run along the axis if it is innermost, else across it."""
        inner = _inner(desc, axis)
        return x.shape[axis] < 32 if desc.is_blocked or inner == 1 else inner < 16

    choices = [dense_desc(x), packed(x.shape, x.dtype), axis_last]
    in_reach = (desc for desc in choices if _span(desc, axis) < OFFSET_LIMIT)
    return sorted(in_reach, key=wastes_lanes)


def _inner(desc: Desc, axis: int) -> int:
    return math.prod(desc.shape[n] for n in desc.order[desc.order.index(axis % desc.ndim) + 1 :])


def _span(desc: Desc, axis: int) -> int:
    """The bytes that the axis runs through. The kernel steps back over them by a constant."""
    if desc.is_blocked:
        return desc.nbytes
    return desc.shape[axis] * _inner(desc, axis) * desc.dtype.itemsize


def _in_slices(plan: Builder, op: Op, axis: int, *inputs: Value) -> Value:
    """Applies `op` along the middle of (outer, axis, inner), to some inner cells at a time."""
    desc = dense_desc(plan.unblocked(inputs[0]))
    size, inner = desc.shape[axis], _inner(desc, axis)
    shape = inputs[0].size // (size * inner), size, inner
    step = OFFSET_LIMIT // 8 // (size * desc.dtype.itemsize)
    if not step:
        raise Declined(f"oneDNN's kernel does not reach along an axis of {size}")
    wholes, result = [alias(plan.convert(x, desc), shape) for x in inputs], plan.new(desc)
    for start in range(0, inner, step):
        index = range(shape[0]), range(size), range(start, min(start + step, inner))
        y = plan.lower(op, *(plan.remap(x, index) for x in wholes))
        plan.copy(plan.default(y), plan.index(alias(result, shape), index))
    return result
