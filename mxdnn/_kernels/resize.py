"""Resizing: by an index map, or axis by axis with any filter."""

import math

from .._native.index_map import IndexMap
from .._native.layout import packed
from .._native.routines import ResampleRoutine
from .._ops.resize import Resize
from .._plan.builder import Builder
from .._plan.steps import Value
from .layouts import require_movable
from .registry import FALLBACK, kernel


@kernel(Resize, supports=lambda op, x: op.mode == "nearest")
def nearest(plan: Builder, op: Resize, x: Value) -> Value:
    """oneDNN's kernel rounds in float32, and so breaks some ties the other way."""
    require_movable(x)
    changes = {axis.axis: op.nearest(axis) for axis in op.axes(x.shape)}
    maps = [changes.get(axis) or IndexMap.of(range(size)) for axis, size in enumerate(x.shape)]
    return x if all(map(IndexMap.is_whole, maps, x.shape)) else plan.remap(x, maps)


@kernel(Resize, supports=lambda op, x: op.mode != "nearest", cost=FALLBACK)
def separable(plan: Builder, op: Resize, x: Value) -> Value:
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
