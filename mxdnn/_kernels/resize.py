"""Resizing: by an index map, by oneDNN's linear resampling, or axis by axis with any filter."""

import math

from .._native import primitives
from .._native.index_map import Coordinates, IndexMap
from .._native.kernel import OFFSET_LIMIT, Role
from .._native.layout import channels_last, packed
from .._native.routines import ResampleRoutine
from .._ops.copy import require_movable
from .._ops.resize import LONGEST_AXIS_IN_FLOAT32, Resize
from .._plan.builder import Builder
from .._plan.emitter import first_accepted
from .._plan.steps import Value
from .registry import kernel


@kernel(Resize, cost=lambda plan, op, x: 1 if op.mode == "nearest" else math.inf)
def _nearest(plan: Builder, op: Resize, x: Value) -> Value:
    """oneDNN's kernel rounds in float32, and so breaks some ties the other way."""
    require_movable(x)
    changes = {axis.axis: op.nearest(axis) for axis in op.axes(x.shape)}
    maps = [changes.get(axis) or IndexMap.of(range(size)) for axis, size in enumerate(x.shape)]
    return x if all(map(IndexMap.is_whole, maps, x.shape)) else plan.remap(x, maps)


def _keeps_layout(x: Value) -> bool:
    """With few channels there is nothing to vectorise across."""
    return x.desc.is_blocked or x.shape[1] < 8


def _onednn_cost(plan: Builder, op: Resize, x: Value) -> float:
    axes, shape = op.axes(x.shape), op.infer(x.spec).shape
    is_plain = all(
        axis > 1 and coordinates == Coordinates(0.5, n, m, -0.5)
        for axis, n, m, _, coordinates in axes
    )
    # With nothing to do, it would mistake the layout of one cell for a blocked one.
    if op.mode != "linear" or op.antialias or not 3 <= x.ndim <= 5 or not axes or not is_plain:
        return math.inf
    # For planes it lists the corners of every pixel, in several times the result's memory.
    # Its positions have float32's precision, and its offsets 32 bits.
    is_unblocked = _keeps_layout(x) and not x.desc.is_blocked
    has_planes = is_unblocked and (x.shape[1] == 1 or x.desc.order[-1] != 1)
    is_long = max(*x.shape[2:], *shape[2:]) > LONGEST_AXIS_IN_FLOAT32
    image_bytes = max(math.prod(x.shape[1:]), math.prod(shape[1:])) * x.dtype.itemsize
    return math.inf if has_planes or is_long or image_bytes >= OFFSET_LIMIT else 1


@kernel(Resize, cost=_onednn_cost)
def _resampling(plan: Builder, op: Resize, x: Value) -> Value:
    shape = op.infer(x.spec).shape
    primitive = first_accepted(
        [x.desc.like()] * _keeps_layout(x) + [channels_last(x.shape, x.dtype)],
        lambda src: plan.primitive(primitives.resampling, "resize_linear", src, src.like(shape)),
    )
    return plan.emit(primitive, {Role.SRC: x})


@kernel(Resize, cost=lambda plan, op, x: math.inf if op.mode == "nearest" else 2)
def _separable(plan: Builder, op: Resize, x: Value) -> Value:
    cubic = op.cubic_coefficient if op.mode == "cubic" else None
    for resized in op.axes(x.shape):
        x, (axis, before, after, _, coordinates) = plan.dense(plan.unblocked(x)), resized
        order = x.desc.order
        inner = math.prod(x.shape[n] for n in order[order.index(axis) + 1 :])
        rows = x.size // (before * inner), before, inner
        routine = ResampleRoutine(
            rows, after, coordinates, *op.support(resized), cubic, op.exclude_outside
        )
        y = plan.new(packed((*x.shape[:axis], after, *x.shape[axis + 1 :]), x.dtype, order))
        plan.add(routine, [x], [y])
        x = y
    return x
