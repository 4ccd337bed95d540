"""Resizing in every convention that ONNX knows."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._ir import dtypes
from .._ir.dim import Scale
from .._ir.guards import violated
from .._ir.op import Data, Op, Shape, Spec
from .._native.errors import ShapeError
from .._native.index_map import Coordinates, IndexMap, Rounded
from .._native.layout import packed
from .._native.routines import ResampleRoutine
from .._plan.builder import Builder
from .._plan.steps import Value
from .arguments import LARGEST, along, has_empty_axis
from .rearrange import Remapping

COORDINATES = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
    "align_corners",
    "asymmetric",
)
ROUNDINGS = {
    "round_prefer_floor": (-0.5, True),
    "round_prefer_ceil": (0.5, False),
    "floor": (0.0, False),
    "ceil": (0.0, True),
}
"""What to add to a coordinate, and whether to round the sum up."""


@dataclass(frozen=True)
class Sampling:
    """Where in the input each cell of the result lies."""

    coordinates: str
    sizes: tuple[int | None, ...]
    """For each axis, or None where the size is the input's times the scale, rounded down."""
    scales: tuple[float | None, ...]
    """For each axis, or None where the scale is the ratio of the sizes. Both None: no change."""

    def shape(self, x: Shape) -> Shape:
        # ONNX Runtime multiplies in float32, where 10 * 0.7 is 7.
        shape = tuple(
            size if size is not None else n if scale is None else Scale(scale, np.float32).of(n)
            for n, size, scale in zip(x, self.sizes, self.scales)
        )
        changed = [(n, m) for n, m in zip(x, shape) if m != n]
        if any(has_empty_axis((n, m)) or violated(m > LARGEST) for n, m in changed):
            raise ShapeError(f"x of shape {x} cannot be resized to {shape}")
        return shape

    def axes(self, x: Shape) -> Iterator[tuple[int, int, Coordinates, float]]:
        """Each axis that changes, with its new size, its cells' coordinates and its scale."""
        for axis, (n, m, scale) in enumerate(zip(x, self.shape(x), self.scales)):
            if m != n or scale not in (None, 1):
                yield axis, m, self._coordinates(n, m, scale), scale or m / n

    def _coordinates(self, n: int, m: int, scale: float | None) -> Coordinates:
        extent = m if scale is None else n * scale
        match self.coordinates:
            case "asymmetric":
                return Coordinates(0, n, extent, 0)
            case "align_corners":
                return Coordinates(0, n - 1, max(m - 1, 1), 0)
            case "tf_half_pixel_for_nn":
                return Coordinates(0.5, n, extent, 0)
            case "half_pixel_symmetric":
                return Coordinates(0.5, n, extent, n / 2 * (1 - m / extent) - 0.5)
            case "pytorch_half_pixel" if m == 1:
                return Coordinates(0, 0, 1, 0)
        return Coordinates(0.5, n, extent, -0.5)


@dataclass(frozen=True)
class Nearest(Remapping):
    name = "resize"

    sampling: Sampling
    rounding: str

    def infer(self, x: Spec) -> Spec:
        return Spec(self.sampling.shape(x.shape), x.dtype)

    def index_maps(self, shape: Shape) -> list[IndexMap]:
        maps = [IndexMap.of(range(size)) for size in shape]
        for axis, size, coordinates, _ in self.sampling.axes(shape):
            run = Rounded(size, shape[axis], coordinates, *ROUNDINGS[self.rounding])
            maps[axis] = IndexMap.joined(run)
        return maps


@dataclass(frozen=True)
class Interpolate(Op):
    name = "resize"

    sampling: Sampling
    cubic: float | None = None
    """The coefficient of Keys's cubic filter, or None for the linear one."""
    antialias: bool = False
    exclude_outside: bool = False

    def infer(self, x: Spec) -> Spec:
        return Spec(self.sampling.shape(x.shape), dtypes.quotient(x.dtype))

    def terms(self, x: Spec) -> int:
        return 1 + sum(2 * self._support(scale)[0] for *_, scale in self.sampling.axes(x.shape))

    def _support(self, scale: float) -> tuple[int, float]:
        """How many cells the filter reads on each side, and what it multiplies distances by."""
        squeeze = min(scale, 1) if self.antialias else 1
        return math.ceil((1 if self.cubic is None else 2) / squeeze), squeeze

    def _taps(self, x: Shape) -> Iterator[tuple[int, Data, Data]]:
        """Each axis that changes, with rows of cells and their weights. The last axis is first."""
        for axis, size, coordinates, scale in reversed(list(self.sampling.axes(x))):
            positions = coordinates.of(size)
            radius, squeeze = self._support(scale)
            cells = np.floor(positions).astype(np.int64) + np.c_[1 - radius : 1 + radius]
            weights = self._filter(abs(cells - positions) * squeeze)
            if self.exclude_outside:
                weights *= (cells >= 0) & (cells < x[axis])
            weights /= weights.sum(0)
            shape = (len(cells), *along(axis, len(x)))
            yield axis, np.clip(cells, 0, x[axis] - 1), weights.reshape(shape)

    def _filter(self, distance: Data) -> Data:
        if (a := self.cubic) is None:
            return np.asarray(np.maximum(1 - distance, 0))
        near = np.polyval([a + 2, -a - 3, 0, 1], distance)
        far = a * np.polyval([1, -5, 8, -4], distance)
        return np.select([distance <= 1, distance < 2], [near, far])

    def reference(self, x: Data) -> Data:
        for axis, cells, weights in self._taps(x.shape):
            parts = (x.take(c, axis) * w.astype(x.dtype) for c, w in zip(cells, weights))
            x = functools.reduce(np.add, parts)
        return x

    def lower(self, plan: Builder, x: Value) -> Value:
        x = plan.dense(plan.unblocked(x))
        order = x.desc.order
        for axis, size, coordinates, scale in reversed(list(self.sampling.axes(x.shape))):
            inner = math.prod(x.shape[n] for n in order[order.index(axis) + 1 :])
            rows = x.size // (x.shape[axis] * inner), x.shape[axis], inner
            kernel = ResampleRoutine(
                rows, size, coordinates, *self._support(scale), self.cubic, self.exclude_outside
            )
            y = plan.new(packed((*x.shape[:axis], size, *x.shape[axis + 1 :]), x.dtype, order))
            plan.add(kernel, [x], [y])
            x = y
        return x
