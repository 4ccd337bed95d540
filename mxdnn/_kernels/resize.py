"""Resizing: whole pixels in one pass, by an index map, or axis by axis with any filter."""

import functools
import math

import numpy as np

from .._ir.op import FLOAT32
from .._native.errors import Declined
from .._native.gemm import has_channels_last
from .._native.index_map import Coordinates, IndexMap, Linear, Rounded
from .._native.layout import channels_last, packed
from .._native.resize import ResampleRoutine, ResizeRoutine
from .._ops.resize import Resize
from .._plan.builder import Builder
from .._plan.steps import Value
from .layouts import require_movable
from .registry import FALLBACK, PREFERRED, kernel

_FEWEST_CHANNELS = 8
_ALMOST_ONE = 1 - 1e-9


def _has_wide_pixels(op: Resize, x: Value) -> bool:
    is_image = x.ndim == 4 and x.dtype == FLOAT32 and has_channels_last(x.desc)
    return is_image and x.shape[1] >= _FEWEST_CHANNELS and op.mode != "cubic" and x.size > 0


@kernel(Resize, supports=_has_wide_pixels, cost=PREFERRED, own=True)
def by_pixels(plan: Builder, op: Resize, x: Value) -> Value:
    y = plan.new(channels_last(*op.infer(x.spec)))
    axes, is_linear = sorted(op.axes(x.shape, y.shape)), op.mode == "linear"
    if [each.axis for each in axes] != [2, 3] or any(op.support(each)[0] > 1 for each in axes):
        raise Declined("the filter is wide, or the axes are not the image's two")
    coordinates = [
        each.coordinates if is_linear else _rounded_down(op.nearest(each)) for each in axes
    ]
    plan.add(ResizeRoutine(x.desc, y.desc, tuple(coordinates), is_linear), [x], [y])
    return y


@functools.lru_cache(256)
def _rounded_down(cells: IndexMap) -> Coordinates:
    """Coordinates whose floors are these cells."""
    (run,) = cells.runs
    if isinstance(run, Linear):
        return Coordinates(run.start / run.step, run.step, run.divisor, 0)
    assert isinstance(run, Rounded)
    offset = run.coordinates.offset + run.bias + run.rounds_up * _ALMOST_ONE
    coordinates = run.coordinates._replace(offset=offset)
    if (np.floor(coordinates.of(run.length)).clip(0, run.size - 1) != run.positions()).any():
        raise Declined("rounding in float32 gives other cells")
    return coordinates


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
