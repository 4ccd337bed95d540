"""Reading an image at computed points."""

import functools
import itertools
import math

import numpy as np

from .._ir import dtypes
from .._ir.composite import Composite
from .._ir.dim import maximum
from .._ir.guards import mismatch
from .._ir.immutable import immutable
from .._ir.op import DType, Spec, Tensor
from .._native.errors import ShapeError
from .arguments import has_empty_axis
from .elementwise import elementwise
from .masks import INT64, positions
from .rearrange import pad
from .resize import LONGEST_AXIS_IN_FLOAT32
from .sizes import from_sizes

_CUBIC = -0.75  # the coefficient of Keys's filter

Tap = tuple[Tensor, Tensor | None]
"""The cell that each point reads, and with what weight unless that is 1."""


@immutable
class GridSample(Composite):
    """`grid` is (batch, *points, axes), with each point's coordinates from the last axis on."""

    name = "grid_sample"

    mode: str = "linear"
    """Or "nearest", or "cubic"."""
    padding: str = "zeros"
    """Or "border", or "reflection"."""
    coordinates: str = "half_pixel"
    """Whether -1 and 1 are the image's edges, or with "align_corners" its outer cells' centres.
    With "cells", the coordinates are positions."""

    def infer(self, x: Spec, grid: Spec) -> Spec:
        if x.ndim < 3 or has_empty_axis(x.shape[2:]):
            raise ShapeError(f"x has shape {x.shape}, expected batch, channels and spatial axes")
        batch, rank = x.shape[0], x.ndim - 2
        if grid.ndim < 3 or mismatch((grid.shape[0], grid.shape[-1]), (batch, rank)):
            raise ShapeError(f"grid has shape {grid.shape}, expected ({batch}, ..., {rank})")
        return Spec(x.shape[:2] + grid.shape[1:-1], dtypes.inexact(dtypes.real(x)))

    def terms(self, x: Spec, grid: Spec) -> int:
        # A position's rounding error grows with the axis, as in a resize.
        cells: int = {"nearest": 1, "linear": 2, "cubic": 4}[self.mode] ** (x.ndim - 2)
        return 4 * cells + min(max(x.shape[2:]), LONGEST_AXIS_IN_FLOAT32)

    def decompose(self, x: Tensor, grid: Tensor) -> Tensor:
        (batch, channels), sizes, points = x.shape[:2], x.shape[2:], grid.shape[1:-1]
        grid = grid.astype(x.dtype).reshape(batch, math.prod(points), len(sizes))
        by_axis = [self._taps(grid[..., -1 - axis], size) for axis, size in enumerate(sizes)]
        # With a cell of zeros after each axis, an infinity at the border stays out of the padding.
        if self.padding == "zeros":
            x = pad(x, [(0, 0), (0, 0), *((0, 1) for _ in sizes)])
        rows = x.transpose(0, *range(2, x.ndim), 1).reshape(
            batch * math.prod(x.shape[2:]), channels
        )

        def term(taps: tuple[Tap, ...]) -> Tensor:
            row = positions(batch, 0, 2)
            for (cells, _), size in zip(taps, x.shape[2:]):
                row = row * _number(size, INT64) + cells
            weights = [weight for _, weight in taps if weight is not None]
            if not weights:
                return rows[row]
            return rows[row] * functools.reduce(np.multiply, weights)[..., None]

        y = functools.reduce(np.add, map(term, itertools.product(*by_axis)))
        return y.transpose(0, 2, 1).reshape(batch, channels, *points)

    def _taps(self, coordinate: Tensor, size: int) -> list[Tap]:
        length = _number(size, coordinate.dtype)
        position = coordinate
        if self.coordinates == "align_corners":
            position = (coordinate + 1) / 2 * (length - 1)
        elif self.coordinates == "half_pixel":
            position = ((coordinate + 1) * length - 1) / 2
        if self.mode == "nearest":
            return [(self._cells(elementwise("rint", position), size), None)]
        below = elementwise("floor", position)
        past = position - below
        if self.mode == "linear":
            weights = {0: 1 - past, 1: past}
        else:
            weights = {-1: _far(1 + past), 0: _near(past), 1: _near(1 - past), 2: _far(2 - past)}
        return [(self._cells(below + step, size), weight) for step, weight in weights.items()]

    def _cells(self, position: Tensor, size: int) -> Tensor:
        """Where the padding leads whole positions. Zeros lie at `size`."""
        last = _number(size - 1, position.dtype)
        if self.padding == "reflection":
            overhang = int(self.coordinates == "half_pixel")  # then the outer cells repeat
            period = _number(maximum(2 * (size - 1 + overhang), 1), position.dtype)
            position = position - elementwise("floor", position / period) * period
            position = np.minimum(position, period - overhang - position)
        inside = np.minimum(np.maximum(position, 0), last)
        if self.padding == "zeros":
            cells = elementwise("where", elementwise("equal", inside, position), inside, last + 1)
        else:  # NaN is no cell
            cells = elementwise("where", elementwise("equal", inside, inside), inside, last)
        return cells.astype(INT64)


def _number(size: int, dtype: DType) -> Tensor:
    return from_sizes([size], (), dtype)


def _near(distance: Tensor) -> Tensor:
    return ((_CUBIC + 2) * distance - (_CUBIC + 3)) * distance * distance + 1


def _far(distance: Tensor) -> Tensor:
    return (((distance - 5) * distance + 8) * distance - 4) * _CUBIC
