"""Sampling in channels-last, where each cell that a point reads is one run of memory."""

import math

from .._native.grid_sample import GridSampleRoutine, can_sample
from .._native.layout import channels_last
from .._ops.grid_sample import GridSample
from .._plan.builder import Builder
from .._plan.steps import Value
from .registry import kernel


@kernel(GridSample, supports=lambda op, x, grid: can_sample(x.shape))
def grid_sample(plan: Builder, op: GridSample, x: Value, grid: Value) -> Value:
    points = grid.shape[1:-1]
    routine = GridSampleRoutine(x.shape, math.prod(points), op.mode, op.padding, op.coordinates)
    y = plan.new(channels_last(x.shape[:2] + points, x.dtype))
    plan.add(routine, [plan.convert(x, channels_last(x.shape, x.dtype)), plan.default(grid)], [y])
    return y
