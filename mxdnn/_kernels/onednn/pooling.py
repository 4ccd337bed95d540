"""Pooling and its gradient."""

import math

from ..._ir import dtypes
from ..._ir.op import Shape
from ..._native import primitives
from ..._native.errors import Declined
from ..._native.kernel import Primitive, Role
from ..._native.layout import Desc, channels_last
from ..._ops.pooling import Pooling, PoolingGradient
from ..._ops.window import Axes
from ..._plan.builder import Builder
from ..._plan.emitter import first_accepted, layouts
from ..._plan.steps import Value
from ..borders import Factors, sampled, scaled
from ..registry import kernel
from .defects import require_modest


def is_maximum_of_floats(op: Pooling, x: Value) -> bool:
    """Where oneDNN would drop a NaN, and give a finite number for a window of -inf."""
    return op.pool_type == "max" and dtypes.is_floating(x.dtype)


@kernel(Pooling, supports=lambda op, x: not is_maximum_of_floats(op, x))
def forward(plan: Builder, op: Pooling, x: Value) -> Value:
    algorithm, axes, factors = native_form(op, x.shape)
    primitive = first_accepted(layouts(x), lambda src: _describe(plan, op, src, algorithm, axes))
    return scaled(plan, plan.emit(primitive, {Role.SRC: x}), factors)


@kernel(PoolingGradient)
def backward(plan: Builder, op: PoolingGradient, x: Value, dy: Value) -> Value:
    algorithm, axes, factors = native_form(op.forward, x.shape)

    def describe(src: Desc) -> tuple[Primitive, Primitive]:
        hint = _describe(plan, op.forward, src, algorithm, axes, training=True)
        dst = src.like(dy.shape)
        return hint, plan.primitive(primitives.pooling_backward, algorithm, src, dst, axes, hint)

    hint, primitive = first_accepted(layouts(x), describe)
    winners = None
    if algorithm == "pool_max":
        # oneDNN may spoil a workspace by using it, so each backward pass makes its own.
        _, winners = plan.emit_all(hint, {Role.SRC: x}, [Role.DST, Role.WORKSPACE])
    reads = {Role.DIFF_DST: scaled(plan, dy, factors), Role.WORKSPACE: winners}
    return plan.emit_all(primitive, reads, [Role.DIFF_SRC])[0]


def native_form(op: Pooling, x: Shape) -> tuple[str, Axes, Factors | None]:
    """oneDNN's algorithm and window, and what to multiply its results by."""
    if op.pool_type == "lp":
        raise Declined("oneDNN has no lp pooling")
    axes, shape = op.geometry(x)
    require_modest(axes)
    axes = tuple(
        axis._replace(after=max(axis.after + axis.extent(positions) - size, 0))
        for axis, size, positions in zip(axes, x[2:], shape[2:])
    )
    borders, windows = sampled(op, x)
    counts = op.cell_counts(x, windows)
    if not counts.all() or any(max(axis.before, axis.after) >= axis.reach for axis in axes):
        raise Declined("oneDNN does not pool a window that holds no cell of the input")
    if op.pool_type == "max":
        return "pool_max", axes, None
    divisors = op.divisors(x, windows)
    if (divisors == math.prod(axis.kernel for axis in axes)).all():
        return "pool_avg_with_padding", axes, None
    factors = None if (divisors == counts).all() else Factors(borders, counts / divisors)
    return "pool_avg", axes, factors


def _describe(
    plan: Builder, op: Pooling, src: Desc, algorithm: str, axes: Axes, training: bool = False
) -> Primitive:
    if any(axis.dilate > size for axis, size in zip(axes, src.shape[2:])):
        raise Declined("oneDNN does not take a dilation beyond the size of the input")
    dst = src.like(op.geometry(src.shape)[1])
    primitive = plan.primitive(primitives.pooling, algorithm, src, dst, axes, (), training)
    if primitive.impl.startswith("simple_nchw") and src != channels_last(src.shape, src.dtype):
        raise Declined(f"{primitive.impl} is slower than a change of layout")
    return primitive
