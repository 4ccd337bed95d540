"""Convolution and deconvolution. Each is the other's gradient, so they live together."""

import math
from typing import Any

import numpy as np

from .._ir import dtypes
from .._ir.dim import maximum
from .._ir.dispatch import apply, call
from .._ir.guards import cached_while_planning, violated
from .._ir.immutable import immutable
from .._ir.op import Call, Data, Gradients, Op, Shape, Spec, Tensor, several
from .._native.errors import ParameterError, ShapeError
from . import filters, reduce
from .arguments import all_but, has_empty_axis, integer, require_shape
from .filter_gradient import FilterGradient
from .fused import with_activation
from .window import (
    Axes,
    Axis,
    PadArgument,
    PerAxis,
    Sizes,
    Window,
    per_axis,
    spread,
    taps,
)

__all__ = ["convolution", "deconvolution"]


@immutable
class Convolution(Op):
    name = "convolution"
    is_heavy = True
    weights = (1, 2)
    takes_epilogue = takes_addend = True

    window: Window
    groups: int = 1

    @cached_while_planning
    def geometry(self, x: Shape, weight: Shape) -> tuple[Axes, Shape]:
        axes = self.window.over(x, weight)
        return axes, (x[0], weight[0], *map(self.window.positions, axes, x[2:]))

    @cached_while_planning
    def infer(self, x: Spec, weight: Spec, bias: Spec | None = None) -> Spec:
        _, shape = self.geometry(x.shape, weight.shape)
        if violated(x.shape[1] % self.groups) or violated(shape[1] % self.groups):
            raise ShapeError(
                f"groups={self.groups} must divide both the {x.shape[1]} channels of x and the "
                f"{shape[1]} filters of weight"
            )
        expected = (shape[1], x.shape[1] // self.groups, *weight.shape[2:])
        if weight.shape != expected:  # free sizes are slow to print
            reason = f"for x of shape {x.shape}, groups={self.groups}"
            require_shape("weight", weight, expected, reason)
        require_shape("bias", bias, shape[1:2], "one for each filter")
        return Spec(shape, dtypes.promoted(x, weight, bias))

    def terms(self, x: Spec, weight: Spec, bias: Spec | None = None) -> int:
        return math.prod(weight.shape[1:])

    def reference(self, x: Data, weight: Data, bias: Data | None = None) -> Data:
        axes, shape = self.geometry(x.shape, weight.shape)
        y = filters.start_from(bias, shape, x.dtype)
        weight = weight.reshape(filters.grouped(weight.shape, self.groups))
        for tap in taps(axes, x.shape[2:], shape[2:]):
            y[tap.windows] += filters.mix_channels(weight[tap.weight], x[tap.cells])
        return y

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        x, weight, *bias = call.inputs
        axes, shape = self.geometry(x.shape, weight.shape)
        unseen = tuple(n - axis.extent(m) for axis, n, m in zip(axes, x.shape[2:], shape[2:]))
        dx = apply(Deconvolution(Window.of(axes), self.groups, unseen), dy, weight)
        return [dx, *several(apply(FilterGradient(axes, self.groups, bool(bias)), x, dy))]


@immutable
class Deconvolution(Op):
    name = "deconvolution"
    is_heavy = True
    weights = (1, 2)
    takes_epilogue = takes_addend = True

    window: Window
    groups: int = 1
    adj: PerAxis = 0
    target_shape: PerAxis | None = None

    def geometry(self, x: Shape, weight: Shape) -> tuple[Axes, Shape]:
        """The window that slides over the result. `after` is negative where `adj` extends it."""
        axes = self.window.axes(x, weight)
        adj = spread("adj", self.adj, x)
        if any(violated(extra >= max(a.stride, a.dilate)) for a, extra in zip(axes, adj)):
            raise ParameterError(
                f"adj={self.adj} must be less than stride={self.window.stride} "
                f"or dilate={self.window.dilate}"
            )
        if self.target_shape is not None:
            targets = spread("target_shape", self.target_shape, x)
            axes = tuple(map(self._crop_to_target, axes, x[2:], targets))
        else:
            if self.window.pad == "same":
                axes = tuple(map(_crop_to_same, axes))
            axes = tuple(a._replace(after=a.after - extra) for a, extra in zip(axes, adj))
        sizes = tuple(map(Axis.extent, axes, x[2:]))
        if any(violated(size < 0) for size in sizes) or has_empty_axis(x[2:]):
            raise ShapeError(f"pad={self.window.pad!r} leaves sizes {sizes} from x of shape {x}")
        return axes, (x[0], weight[1] * self.groups, *sizes)

    def _crop_to_target(self, axis: Axis, size: int, target: int) -> Axis:
        whole = axis._replace(before=0, after=0).extent(size)
        if violated(target >= whole + axis.stride):
            raise ShapeError(
                f"target_shape={self.target_shape} asks for {target} cells, but {size} cells with "
                f"stride={self.window.stride} give at most {whole + axis.stride - 1}"
            )
        before = maximum((whole - target + 1) // 2, 0)
        return axis._replace(before=before, after=whole - target - before)

    def infer(self, x: Spec, weight: Spec, bias: Spec | None = None) -> Spec:
        _, shape = self.geometry(x.shape, weight.shape)
        if has_empty_axis(shape[2:]):
            raise ShapeError(f"pad={self.window.pad!r} crops all of the result, to {shape}")
        if violated(x.shape[1] % self.groups):
            raise ShapeError(f"groups={self.groups} must divide the {x.shape[1]} channels of x")
        require_shape(
            "weight", weight, (x.shape[1], *weight.shape[1:]), f"for x of shape {x.shape}"
        )
        require_shape("bias", bias, shape[1:2], "one for each channel of the result")
        return Spec(shape, dtypes.promoted(x, weight, bias))

    def terms(self, x: Spec, weight: Spec, bias: Spec | None = None) -> int:
        axes = self.window.axes(x.shape, weight.shape)
        return x.shape[1] // self.groups * math.prod(-(-a.kernel // a.stride) for a in axes)

    def reference(self, x: Data, weight: Data, bias: Data | None = None) -> Data:
        axes, shape = self.geometry(x.shape, weight.shape)
        y = filters.start_from(bias, shape, x.dtype)
        weight = np.swapaxes(weight.reshape(filters.grouped(weight.shape, self.groups)), 1, 2)
        for tap in taps(axes, shape[2:], x.shape[2:]):
            y[tap.cells] += filters.mix_channels(weight[tap.weight], x[tap.windows])
        return y

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        x, weight, *bias = call.inputs
        axes, shape = self.geometry(x.shape, weight.shape)
        # The cells that `adj` added beyond every window depend on the bias alone.
        reached = dy[(..., *(slice(max(n + min(a.after, 0), 0)) for a, n in zip(axes, shape[2:])))]
        axes = tuple(axis._replace(after=max(axis.after, 0)) for axis in axes)
        return [
            apply(Convolution(Window.of(axes), self.groups), reached, weight),
            apply(FilterGradient(axes, self.groups, False), reached, x),
            *(reduce.sum(dy, all_but(1, dy.ndim)) for _ in bias),
        ]


def _crop_to_same(axis: Axis) -> Axis:
    excess = axis.reach - axis.stride
    return axis._replace(before=max(excess, 0) // 2, after=excess - max(excess, 0) // 2)


def _parse_convolution(*arguments: object) -> Op:
    *window, groups, activation = arguments
    op = Convolution(Window.parse(*window), integer("groups", groups, 1))
    return with_activation(op, activation)


def _parse_deconvolution(*arguments: object) -> Op:
    *window, adj, target_shape, groups, activation = arguments
    target = None if target_shape is None else per_axis("target_shape", target_shape, 1)
    op = Deconvolution(
        Window.parse(*window), integer("groups", groups, 1), per_axis("adj", adj, 0), target
    )
    return with_activation(op, activation)


def convolution(
    x: Any,
    weight: Any,
    bias: Any = None,
    *,
    kernel: Sizes | None = None,
    stride: Sizes = 1,
    dilate: Sizes = 1,
    pad: PadArgument = 0,
    groups: int = 1,
    activation: str | None = None,
    out: Any = None,
    req: str = "write",
) -> Tensor:
    """Slides filters of shape `(out, in / groups, *kernel)` over 1, 2 or 3 spatial axes.

    An entry of `pad` may be a `(before, after)` pair; "same" and "valid" work too. Weights made by
    `mxdnn.array` are packed for the CPU once, and NumPy arrays on every call.
    """
    inputs = (x, weight) if bias is None else (x, weight, bias)
    parameters = kernel, stride, dilate, pad, groups, activation
    return call("convolution", _parse_convolution, inputs, parameters, out, req)


def deconvolution(
    x: Any,
    weight: Any,
    bias: Any = None,
    *,
    kernel: Sizes | None = None,
    stride: Sizes = 1,
    dilate: Sizes = 1,
    pad: PadArgument = 0,
    adj: Sizes = 0,
    target_shape: Sizes | None = None,
    groups: int = 1,
    activation: str | None = None,
    out: Any = None,
    req: str = "write",
) -> Tensor:
    """The transpose of a convolution, with weights of shape `(in, out / groups, *kernel)`.

    `pad` crops the result and `adj` extends its end. `target_shape` overrides both, and crops
    evenly to the given spatial sizes.
    """
    inputs = (x, weight) if bias is None else (x, weight, bias)
    parameters = kernel, stride, dilate, pad, adj, target_shape, groups, activation
    return call("deconvolution", _parse_deconvolution, inputs, parameters, out, req)
