"""Convolution, and its transpose."""

from typing import Any

from ...._ir.dim import is_static, maximum, minimum
from ...._ir.op import Tensor
from ...._ir.symbol import Symbol
from ...._ops.arguments import along
from ...._ops.convolution import Convolution, Deconvolution, convolution, deconvolution
from ...._ops.window import Axes, Axis, Window, spread
from ..arguments import one_of
from ..builder import GraphBuilder, ValueInfo, exports
from ..importers import imports
from .windows import (
    Ints,
    is_auto_padded,
    pad_pairs,
    padded,
    pads_of,
    sliding_axes,
    window_arguments,
    window_attributes,
    window_axes,
)


@imports("Conv", weights=(1, 2))
def _conv(
    x: Symbol,
    weight: Symbol,
    bias: Symbol | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    window = window_arguments(
        x, kernel_shape or weight.shape[2:], strides, dilations, auto_pad, pads
    )
    return convolution(x, weight, bias, groups=group, **window)


@exports(Convolution)
def _write_convolution(
    graph: GraphBuilder, op: Convolution, x: ValueInfo, weight: ValueInfo, *bias: ValueInfo
) -> str:
    axes = sliding_axes(op.window, x, weight)
    attributes = window_attributes(axes, group=op.groups)
    if is_auto_padded(op.window, axes):
        return graph.add("Conv", x, weight, *bias, auto_pad="SAME_UPPER", **attributes)
    if is_static(pads_of(axes)):
        return graph.add("Conv", x, weight, *bias, pads=pads_of(axes), **attributes)
    return graph.add("Conv", padded(graph, x, axes), weight, *bias, **attributes)


@imports("ConvTranspose", weights=(1, 2))
def _conv_transpose(
    x: Symbol,
    weight: Symbol,
    bias: Symbol | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    output_padding: Ints = None,
    output_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    one_of("auto_pad", auto_pad, "", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    window: dict[str, Any] = {"kernel": kernel_shape, "stride": strides or 1}
    window["dilate"] = dilations or 1
    crops = pad_pairs(None if auto_pad == "VALID" else pads, x.shape)
    extras = output_padding or [0] * len(crops)
    if output_shape or auto_pad.startswith("SAME"):
        axes = Window.parse(**window, pad=0).axes(x.shape, weight.shape)
        sizes = x.shape[2:]
        targets = output_shape or [size * axis.stride for size, axis in zip(sizes, axes)]
        wholes = [axis.extent(size) + extra for axis, size, extra in zip(axes, sizes, extras)]
        excesses = [whole - target for whole, target in zip(wholes, targets[-len(sizes) :])]
        if output_shape:  # SAME alone only crops, as in ONNX Runtime and ONNX's shape inference
            extras = [extra - minimum(excess, 0) for extra, excess in zip(extras, excesses)]
        halves = [(maximum(excess, 0) // 2, (maximum(excess, 0) + 1) // 2) for excess in excesses]
        crops = halves if auto_pad == "SAME_UPPER" else [pair[::-1] for pair in halves]
    return deconvolution(x, weight, bias, pad=crops, adj=extras, groups=group, **window)


def _cropping(op: Deconvolution, x: ValueInfo, weight: ValueInfo) -> Axes:
    def to_target(axis: Axis, size: int, target: int) -> Axis:
        excess = axis._replace(before=0, after=0).extent(size) - target
        before = maximum((excess + 1) // 2, 0)
        return axis._replace(before=before, after=excess - before)

    shape, axes = x.shape, window_axes(op.window, x, weight)
    if op.target_shape is not None:
        targets = spread("target_shape", op.target_shape, shape)
        return tuple(map(to_target, axes, shape[2:], targets))
    if op.window.pad == "same":  # this crops alike at every size
        return op.geometry((1,) * x.ndim, weight.shape)[0]
    extras = spread("adj", op.adj, shape)
    return tuple(axis._replace(after=axis.after - extra) for axis, extra in zip(axes, extras))


@exports(Deconvolution)
def _write_deconvolution(
    graph: GraphBuilder, op: Deconvolution, x: ValueInfo, weight: ValueInfo, *bias: ValueInfo
) -> str:
    axes = _cropping(op, x, weight)
    attributes = window_attributes(axes, group=op.groups)
    if is_static(pads_of(axes)) and all(-axis.after < axis.stride for axis in axes):
        attributes["pads"] = [max(pad, 0) for pad in pads_of(axes)]
        attributes["output_padding"] = [max(-axis.after, 0) for axis in axes]
        return graph.add("ConvTranspose", x, weight, *bias, **attributes)
    # One cell more than the result needs, so that every slice can end at a negative position.
    extras = [maximum(-axis.after, 0) + 1 for axis in axes]
    y = graph.add("ConvTranspose", x, weight, **attributes)
    y = graph.pad(y, [(0, 0), (0, 0), *((0, extra) for extra in extras)])
    spans = ((axis.before, -(axis.after + extra), 1) for axis, extra in zip(axes, extras))
    y = graph.slice(y, dict(enumerate(spans, 2)))
    return graph.add("Add", y, graph.reshape(bias[0], along(1, x.ndim))) if bias else y
