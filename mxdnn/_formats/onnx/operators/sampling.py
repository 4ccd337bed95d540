"""GridSample, a grid for it, and the deformable convolution that builds on it."""

import math
from typing import Any

import numpy as np

from ...._ir import dtypes
from ...._ir.dim import maximum
from ...._ir.dispatch import apply
from ...._ir.guards import mismatch, violated
from ...._ir.op import Data, Tensor
from ...._ir.symbol import Symbol, spec_of
from ...._native.errors import ShapeError
from ...._ops.arguments import integer, require_shape
from ...._ops.concat import concat
from ...._ops.convolution import convolution
from ...._ops.grid_sample import GridSample
from ...._ops.masks import positions
from ...._ops.window import Window
from ..arguments import holding, listed, one_of, shape_of
from ..builder import GraphBuilder, ValueInfo, exports
from ..importers import imports
from .windows import Ints, pad_pairs

_OLD_NAMES = {"nearest": "nearest", "linear": "bilinear", "cubic": "bicubic"}
"""What the modes are called before opset 20."""


@imports("GridSample")
def _grid_sample(
    x: Symbol,
    grid: Symbol,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Tensor:
    mode = mode.removeprefix("bi")
    one_of("mode", mode, *_OLD_NAMES)
    one_of("padding_mode", padding_mode, "zeros", "border", "reflection")
    if grid.ndim != x.ndim or x.ndim > 6:  # each axis multiplies the cells that a point reads
        raise ShapeError(
            f"x has shape {x.shape} and grid {grid.shape}, expected as many axes, and at most 6"
        )
    op = GridSample(mode, padding_mode, "align_corners" if align_corners else "half_pixel")
    dtype = x.dtype if dtypes.is_floating(x.dtype) else np.dtype(np.float64)
    return apply(op, x.astype(dtype), grid).astype(x.dtype)


@exports(GridSample)
def _write_grid_sample(graph: GraphBuilder, op: GridSample, x: ValueInfo, grid: ValueInfo) -> Any:
    if not x.ndim == grid.ndim == 4 or op.coordinates == "cells":
        return NotImplemented
    options = {"mode": _OLD_NAMES[op.mode], "padding_mode": op.padding}
    aligns = op.coordinates == "align_corners"
    return graph.add("GridSample", x, grid, align_corners=int(aligns), **options)


@imports("AffineGrid", sizes="size")
def _affine_grid(theta: Symbol, size: Data, *, align_corners: int = 0) -> Tensor:
    """The function in its schema squeezes away a batch of one, and then fails."""
    batch, _, *sizes = shape_of("size", size)
    rank = len(sizes)
    require_shape("theta", spec_of(theta), (batch, rank, rank + 1), f"for size={listed(size)}")
    columns = theta.reshape(batch, *(1 for _ in sizes), rank, rank + 1)
    grid = columns[..., rank]
    for axis, count in enumerate(sizes):
        cells = positions(count, axis, rank + 1).astype(theta.dtype)
        if align_corners:
            fractions = cells / holding(maximum(count - 1, 1), theta.dtype)
        else:
            fractions = (cells + 0.5) / holding(count, theta.dtype)
        grid = grid + columns[..., rank - 1 - axis] * (2 * fractions - 1)
    return grid


@imports("DeformConv", weights=(1, 3))
def _deform_conv(
    x: Symbol,
    weight: Symbol,
    offset: Symbol,
    bias: Symbol | None = None,
    mask: Symbol | None = None,
    *,
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    offset_group: int = 1,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    """Samples what each cell of the kernel meets. On that, it is a convolution of one cell."""
    window = Window.parse(kernel_shape, strides or 1, dilations or 1, pad_pairs(pads, x.shape))
    axes, groups = window.over(x.shape, weight.shape), integer("offset_group", offset_group, 1)
    (batch, channels), sizes, kernel = x.shape[:2], x.shape[2:], weight.shape[2:]
    counts = tuple(axis.positions(size) for axis, size in zip(axes, sizes))
    rank, cells, reason = len(axes), math.prod(kernel), f"for x of shape {x.shape}"
    if violated(channels % groups):
        raise ShapeError(f"offset_group={groups} does not divide the channels of shape {x.shape}")
    require_shape("offset", spec_of(offset), (batch, groups * cells * rank, *counts), reason)

    def by_point(values: Symbol, count: int) -> Tensor:
        """As (images, *counts, *kernel, count), so that the samples come out channels-last."""
        values = values.reshape(batch * groups, cells * count, math.prod(counts))
        return values.transpose(0, 2, 1).reshape(batch * groups, *counts, *kernel, count)

    offset, coordinates = by_point(offset, rank), []
    for n, axis in enumerate(axes):
        starts = positions(counts[n], n, 2 * rank + 1) * axis.stride - axis.before
        regular = starts + positions(axis.kernel, rank + n, 2 * rank + 1) * axis.dilate
        coordinates.append(offset[..., n : n + 1] + regular.astype(x.dtype))
    grid = concat(coordinates[::-1], -1).reshape(batch * groups, math.prod(counts), cells, rank)
    images = x.reshape(batch * groups, channels // groups, *sizes)
    samples = apply(GridSample(coordinates="cells"), images, grid)
    if mask is not None:
        require_shape("mask", spec_of(mask), (batch, groups * cells, *counts), reason)
        samples = samples * by_point(mask, 1).reshape(batch * groups, 1, *grid.shape[1:3])
    outputs, depth = weight.shape[:2]
    if mismatch(group * depth, channels):
        raise ShapeError(f"weight has shape {weight.shape}, which is not {reason}, group={group}")
    samples = samples.reshape(batch, group, depth, math.prod(counts), cells).transpose(
        0, 1, 4, 2, 3
    )
    filters = weight.reshape(outputs, depth, cells).transpose(0, 2, 1)
    filters = filters.reshape(outputs, cells * depth, *(1 for _ in axes))
    return convolution(
        samples.reshape(batch, cells * channels, *counts), filters, bias, groups=group
    )
