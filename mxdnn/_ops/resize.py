"""Resizing images, by the nearest cell or by linear interpolation, with half-pixel centres."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._ir import dtypes
from .._ir.dim import Scale
from .._ir.dispatch import apply, call
from .._ir.guards import violated
from .._ir.op import Call, Data, Gradients, Op, Shape, Spec, Tensor
from .._ir.quantization import QuantParams
from .._native import primitives
from .._native.errors import ParameterError, ShapeError
from .._native.index_map import IndexMap, Linear
from .._native.kernel import OFFSET_LIMIT, Role
from .._native.layout import channels_last
from .._plan.builder import Builder
from .._plan.emitter import first_accepted
from .._plan.steps import Value
from .arguments import LARGEST, along, choice, has_empty_axis, is_sequence, positive
from .interpolate import Interpolate, Sampling
from .rearrange import Remapping, add_at
from .window import PerAxis, Sizes, per_axis, require_spatial, spread

_LONGEST_AXIS_IN_FLOAT32 = 2**13


@dataclass(frozen=True)
class Target:
    """Spatial sizes, or else factors whose products are rounded down."""

    size: PerAxis | None = None
    scale: float | tuple[float, ...] = 1.0

    def shape(self, x: Shape) -> Shape:
        require_spatial(x)
        if self.size is not None:
            sizes = spread("size", self.size, x)
        else:
            sizes = tuple(Scale(f).of(n) for n, f in zip(x[2:], spread("scale", self.scale, x)))
        if has_empty_axis(x[2:] + sizes) or any(violated(size > LARGEST) for size in sizes):
            wish = f"scale={self.scale}" if self.size is None else f"size={self.size}"
            raise ShapeError(f"{wish} cannot turn x of shape {x} into spatial sizes {sizes}")
        return (*x[:2], *sizes)


@dataclass(frozen=True)
class ResizeNearest(Remapping):
    """In integers: oneDNN's kernel rounds in float32, and so breaks some ties the other way."""

    name = "resize"

    target: Target

    def infer(self, x: Spec) -> Spec:
        return Spec(self.target.shape(x.shape), x.dtype)

    def keeps(self, qparams: QuantParams) -> bool:
        return True

    def index_maps(self, shape: Shape) -> list[IndexMap]:
        return [
            IndexMap.joined(Linear(n) if m == n else Linear(m, n, 2 * n, 2 * m))
            for n, m in zip(shape, self.target.shape(shape))
        ]


@dataclass(frozen=True)
class ResizeLinear(Op):
    name = "resize"

    target: Target

    def infer(self, x: Spec) -> Spec:
        return Spec(self.target.shape(x.shape), dtypes.quotient(x.dtype))

    def terms(self, x: Spec) -> int:
        # oneDNN works out positions in float32, so the error grows with the size too.
        return (1 << x.ndim) + min(max(x.shape[2:]), _LONGEST_AXIS_IN_FLOAT32)

    def reference(self, x: Data) -> Data:
        for axis, size in list(enumerate(self.target.shape(x.shape)))[2:]:
            low, high, weight = _neighbours(x.shape[axis], size)
            weight = weight.astype(x.dtype).reshape(along(axis, x.ndim))
            x = x.take(low, axis) * (1 - weight) + x.take(high, axis) * weight
        return x

    def lower(self, plan: Builder, x: Value) -> Value:
        shape = self.target.shape(x.shape)
        if shape == x.shape:  # oneDNN would mistake the layout of one cell for a blocked one
            return x
        # With few channels there is nothing to vectorise across, so the layout stays as it is.
        stays = x.desc.is_blocked or x.shape[1] < 8
        # For planes oneDNN lists the corners of every pixel, in several times the result's memory.
        # Its positions have float32's precision, and its offsets 32 bits.
        has_planes = stays and not x.desc.is_blocked and (x.shape[1] == 1 or x.desc.order[-1] != 1)
        is_long = max(*x.shape[2:], *shape[2:]) > _LONGEST_AXIS_IN_FLOAT32
        image_bytes = max(math.prod(x.shape[1:]), math.prod(shape[1:])) * x.dtype.itemsize
        if has_planes or is_long or image_bytes >= OFFSET_LIMIT:
            sampling = Sampling("half_pixel", (None, None, *shape[2:]), (None,) * x.ndim)
            return Interpolate(sampling).lower(plan, x)
        primitive = first_accepted(
            [x.desc.like()] * stays + [channels_last(x.shape, x.dtype)],
            lambda src: plan.primitive(
                primitives.resampling, "resize_linear", src, src.like(shape)
            ),
        )
        return plan.emit(primitive, {Role.SRC: x})

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        return [apply(ResizeLinearGradient(call.inputs[0].shape), dy)]


@dataclass(frozen=True)
class ResizeLinearGradient(Op):
    name = "resize_gradient"

    shape: Shape

    def infer(self, dy: Spec) -> Spec:
        return Spec(self.shape, dy.dtype)

    def reference(self, dy: Data) -> Data:
        for axis in range(2, dy.ndim):
            parts = np.moveaxis(dy, axis, 0)
            totals = np.zeros((self.shape[axis], *parts.shape[1:]), dy.dtype)
            low, high, weight = _neighbours(len(totals), len(parts))
            weight = weight.reshape(along(0, dy.ndim))
            add_at(totals, low, parts * (1 - weight).astype(dy.dtype))
            add_at(totals, high, parts * weight.astype(dy.dtype))
            dy = np.moveaxis(totals, 0, axis)
        return dy


def _neighbours(size: int, target: int) -> tuple[Data, Data, Data]:
    """For each position of the result, the cells on either side and the second one's weight."""
    centres = np.clip((np.arange(target) + 0.5) * size / target - 0.5, 0, size - 1)
    low = centres.astype(np.int64)
    return low, np.minimum(low + 1, size - 1), centres - low


def _parse(size: object, scale: object, mode: object) -> Op:
    kind = (
        ResizeLinear if choice("mode", mode, ("nearest", "linear")) == "linear" else ResizeNearest
    )
    if (size is None) == (scale is None):
        raise ParameterError(f"size={size!r} and scale={scale!r}, expected exactly one of them")
    if size is not None:
        return kind(Target(size=per_axis("size", size, 1)))
    if is_sequence(scale):
        return kind(Target(scale=tuple(positive("scale", factor) for factor in scale)))
    return kind(Target(scale=positive("scale", scale)))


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
