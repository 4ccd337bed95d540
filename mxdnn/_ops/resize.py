"""Resizing, in mxdnn's own convention and in every one that ONNX knows."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._ir import dtypes
from .._ir.dim import Scale
from .._ir.dispatch import apply, call
from .._ir.guards import estimate, violated
from .._ir.immutable import immutable
from .._ir.op import Call, Data, Gradients, Op, Shape, Spec, Tensor
from .._ir.quantization import QuantParams
from .._native.errors import ParameterError, ShapeError
from .._native.index_map import Coordinates, IndexMap, Linear, Rounded
from .arguments import LARGEST, along, choice, has_empty_axis, is_sequence, positive, require_shape
from .rearrange import add_at
from .window import Sizes, per_axis, require_spatial, spread

__all__ = ["resize"]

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
LONGEST_AXIS_IN_FLOAT32 = 2**13

_REPEATING = ("asymmetric", "floor"), ("half_pixel", "round_prefer_floor")
"""With a whole factor, these repeat each cell."""


class ResizedAxis(NamedTuple):
    axis: int
    before: int
    after: int
    scale: float
    coordinates: Coordinates


@immutable
class Resize(Op):
    name = "resize"

    sizes: int | tuple[int | None, ...] | None = None
    """For each axis, or None where the size is the input's times the scale, rounded down."""
    scales: float | tuple[float | None, ...] | None = None
    """For each axis, or None where the scale is the ratio of the sizes. Both None: no change."""
    mode: str = "nearest"
    """Or "linear", or "cubic"."""
    coordinates: str = "half_pixel"
    rounding: str = "round_prefer_ceil"
    cubic_coefficient: float = -0.75
    antialias: bool = False
    exclude_outside: bool = False
    is_spatial: bool = False
    """Whether it is `mxdnn.resize`, and not ONNX's. Its sizes or scales are for the spatial axes, a
    scale only sets a size, and its arithmetic is exact where ONNX Runtime's is in float32."""
    region: tuple[tuple[float, float], ...] | None = None
    """For each axis, where the result's first and last cells lie, as fractions of the input."""

    @property
    def promotes(self) -> bool:  # type: ignore[override]
        return self.mode != "nearest"

    def targets(self, x: Shape) -> list[tuple[int | None, float | None]]:
        """For each axis, the size and the scale that it is given."""
        if not self.is_spatial:
            sizes, scales = (
                each if isinstance(each, tuple) else (each,) * len(x)
                for each in (self.sizes, self.scales)
            )
            return list(zip(sizes, scales, strict=True))  # type: ignore[arg-type]
        require_spatial(x)
        pairs = zip(spread("size", self.sizes, x), spread("scale", self.scales, x))
        return [(None, None), (None, None), *pairs]

    def infer(self, x: Spec) -> Spec:
        # In float32, 10 * 0.7 is 7.
        dtype = np.float64 if self.is_spatial else np.float32
        shape = tuple(
            size if size is not None else n if scale is None else Scale(scale, dtype).of(n)
            for n, (size, scale) in zip(x.shape, self.targets(x.shape))
        )
        pairs = list(zip(x.shape, shape))
        changed = pairs[2:] if self.is_spatial else [(n, m) for n, m in pairs if n != m]
        if any(has_empty_axis((n, m)) or violated(m > LARGEST) for n, m in changed):
            wish = f"scale={self.scales}" if self.sizes is None else f"size={self.sizes}"
            raise ShapeError(f"{wish} cannot turn x of shape {x.shape} into shape {shape}")
        return Spec(shape, dtypes.quotient(x.dtype) if self.promotes else x.dtype)

    def axes(self, x: Shape, y: Shape | None = None) -> list[ResizedAxis]:
        """Those that change: first those that shrink, so that nothing in between is larger."""
        y = y or self.infer(Spec(x, np.dtype(np.float32))).shape
        scales = [None if self.is_spatial else scale for _, scale in self.targets(x)]
        changed = [
            ResizedAxis(axis, n, m, scale or m / n, self._coordinates(axis, n, m, scale))
            for axis, (n, m, scale) in reversed(list(enumerate(zip(x, y, scales))))
            if m != n or scale not in (None, 1) or (self.region and self.region[axis] != (0, 1))
        ]
        return sorted(changed, key=lambda axis: estimate(axis.after) > estimate(axis.before))

    def _coordinates(self, axis: int, n: int, m: int, scale: float | None) -> Coordinates:
        extent = m if scale is None else n * scale
        if self.region:
            start, end = (fraction * (n - 1) for fraction in self.region[axis])
            if m == 1:
                return Coordinates(0, 0, 1, (start + end) / 2)
            return Coordinates(0, end - start, m - 1, start)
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

    def nearest(self, axis: ResizedAxis) -> IndexMap:
        _, n, m, scale, coordinates = axis
        repeats = (self.coordinates, self.rounding) in _REPEATING and float(scale).is_integer()
        if self.is_spatial or repeats:
            return IndexMap.joined(Linear(m, n, 2 * n, 2 * m))
        return IndexMap.joined(Rounded(m, n, coordinates, *ROUNDINGS[self.rounding]))

    def support(self, axis: ResizedAxis) -> tuple[int, float]:
        """How many cells the filter reads on each side, and what it multiplies distances by."""
        squeeze = min(axis.scale, 1) if self.antialias else 1
        return math.ceil((2 if self.mode == "cubic" else 1) / squeeze), squeeze

    def taps(self, axis: ResizedAxis) -> Iterator[tuple[Data, Data]]:
        """For each cell of the result, a cell that it reads and the weight; then the next ones."""
        if self.mode == "nearest":
            return iter([(self.nearest(axis).positions(), np.ones(axis.after))])
        positions, (radius, squeeze) = axis.coordinates.of(axis.after), self.support(axis)
        cells = np.floor(positions).astype(np.int64) + np.c_[1 - radius : 1 + radius]
        weights = self._filter(abs(cells - positions) * squeeze)
        if self.exclude_outside:
            weights *= (cells >= 0) & (cells < axis.before)
        return zip(np.clip(cells, 0, axis.before - 1), weights / weights.sum(0))

    def _filter(self, distance: Data) -> Data:
        if self.mode == "linear":
            return np.asarray(np.maximum(1 - distance, 0))
        a = self.cubic_coefficient  # of Keys's filter
        near = np.polyval([a + 2, -a - 3, 0, 1], distance)
        far = a * np.polyval([1, -5, 8, -4], distance)
        return np.select([distance <= 1, distance < 2], [near, far])

    def terms(self, x: Spec) -> int:
        axes = self.axes(x.shape) if self.promotes else []
        # oneDNN works out positions in float32, so its error grows with the size too.
        longest = min(max((axis.before for axis in axes), default=0), LONGEST_AXIS_IN_FLOAT32)
        return 1 + longest + sum(8 * self.support(axis)[0] for axis in axes)

    def keeps(self, qparams: QuantParams) -> bool:
        return self.mode == "nearest"

    def reference(self, x: Data) -> Data:
        for axis in self.axes(x.shape):
            if self.mode == "nearest":
                x = x.take(self.nearest(axis).positions(), axis.axis)
                continue
            shape = along(axis.axis, x.ndim)
            parts = (
                x.take(cells, axis.axis) * weights.astype(x.dtype).reshape(shape)
                for cells, weights in self.taps(axis)
            )
            x = functools.reduce(np.add, parts)
        return x

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        return [apply(ResizeGradient(self, call.inputs[0].shape), dy)]


@immutable
class CropAndResize(Op):
    """Resizes the region that its second input gives: a start for each axis, and then the ends."""

    name = "crop_and_resize"
    promotes = False

    resize: Resize
    fill: float = 0.0
    """For the cells that lie outside the input."""

    def infer(self, x: Spec, region: Spec) -> Spec:
        require_shape("roi", region, (2 * x.ndim,), f"for x of shape {x.shape}")
        return self.resize.infer(x)

    def reference(self, x: Data, region: Data) -> Data:
        if not (abs(region) < LARGEST).all():
            raise ParameterError(f"roi={region.tolist()}, expected fractions of the axes")
        resize = replace(self.resize, region=tuple(zip(*region.reshape(2, -1).tolist())))
        y = resize.reference(x)
        for axis, before, after, _, coordinates in resize.axes(x.shape):
            cells = coordinates.of(after).astype(np.float32).reshape(along(axis, x.ndim))
            y = np.where((cells < 0) | (cells > before - 1), self.fill, y)
        return y


@immutable
class ResizeGradient(Op):
    name = "resize_gradient"

    forward: Resize
    shape: Shape

    def infer(self, dy: Spec) -> Spec:
        return Spec(self.shape, dy.dtype)

    def reference(self, dy: Data) -> Data:
        for axis in reversed(self.forward.axes(self.shape, dy.shape)):
            parts = np.moveaxis(dy, axis.axis, 0)
            totals = np.zeros((axis.before, *parts.shape[1:]), dy.dtype)
            for cells, weights in self.forward.taps(axis):
                add_at(totals, cells, parts * weights.astype(dy.dtype).reshape(along(0, dy.ndim)))
            dy = np.moveaxis(totals, 0, axis.axis)
        return dy


def _parse(size: object, scale: object, mode: object) -> Resize:
    method = choice("mode", mode, ("nearest", "linear"))
    if (size is None) == (scale is None):
        raise ParameterError(f"size={size!r} and scale={scale!r}, expected exactly one of them")
    if size is not None:
        return Resize(per_axis("size", size, 1), None, method, is_spatial=True)
    if is_sequence(scale):
        return Resize(None, tuple(positive("scale", f) for f in scale), method, is_spatial=True)
    return Resize(None, positive("scale", scale), method, is_spatial=True)


def resize(
    x: Any,
    *,
    size: Sizes | None = None,
    scale: float | Sequence[float] | None = None,
    mode: str = "nearest",
    out: Any = None,
    req: str = "write",
) -> Tensor:
    """Resizes the spatial axes to `size`, or by `scale` rounding down. `mode` may be "linear"."""
    return call("resize", _parse, (x,), (size, scale, mode), out, req)
