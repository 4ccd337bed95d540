"""MaxUnpool and Col2Im, which spread values over an image."""

import math
from typing import Any

import numpy as np

from ...._ir.dispatch import apply
from ...._ir.op import Data, Shape, Tensor
from ...._ir.symbol import Symbol, spec_of
from ...._ops.arguments import require_shape
from ...._ops.broadcast import Broadcast
from ...._ops.gather import ScatterElements
from ...._ops.unpooling import Col2Im
from ...._ops.window import Axes, Axis, Window, spread
from ..arguments import holding, per_axis, shape_of
from ..builder import GraphBuilder, ValueInfo, exports
from ..importers import imports
from .windows import Ints, pad_pairs, window_attributes


def _axes(shape: Shape, kernel: Any, strides: Ints, dilations: Ints, pads: Ints) -> Axes:
    """Unlike a convolution, these have any number of spatial axes."""
    window = Window.parse(kernel, strides or 1, dilations or 1, pad_pairs(pads, shape))
    entries: list[Any] = [spread(name, value, shape) for name, value in vars(window).items()]
    return tuple(Axis(k, s, d, *pair) for k, s, d, pair in zip(*entries))


@imports("MaxUnpool", sizes="output_shape")
def _max_unpool(
    x: Symbol,
    indices: Symbol,
    output_shape: Data | None = None,
    *,
    kernel_shape: list[int],
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    axes = _axes(x.shape, kernel_shape, strides, None, pads)
    least = (*x.shape[:2], *(axis.extent(size) for axis, size in zip(axes, x.shape[2:])))
    shape = least if output_shape is None else shape_of("output_shape", output_shape)
    require_shape("indices", spec_of(indices), x.shape, "like x")
    zeros = apply(Broadcast((math.prod(shape),)), holding(0, x.dtype))
    flat = (each.reshape(x.size) for each in (indices, x))
    return apply(ScatterElements("none", 0), zeros, *flat).reshape(shape)


@imports("Col2Im", static="block_shape", sizes="image_shape")
def _col2im(
    x: Symbol,
    image_shape: Data,
    block_shape: Data,
    *,
    dilations: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    image, block = shape_of("image_shape", image_shape), per_axis("block_shape", block_shape)
    return apply(Col2Im(image, _axes((1, 1, *image), block, strides, dilations, pads)), x)


@exports(Col2Im)
def _write_col2im(graph: GraphBuilder, op: Col2Im, x: ValueInfo) -> str:
    """Opset 17 lacks it. Each cell of a block is a channel, which one filter moves to its place."""
    cells, (batch, channels) = math.prod(op.block), graph.result.shape[:2]
    columns = graph.reshape(x, (batch * channels, cells, *op.positions))
    filters = graph.constant(np.eye(cells).reshape(cells, 1, *op.block))
    y = graph.add("ConvTranspose", columns, filters, **window_attributes(op.axes))
    margins = (
        (-axis.before, size - axis.extent(count) - axis.after)
        for axis, size, count in zip(op.axes, op.image, op.positions)
    )
    return graph.reshape(graph.pad(y, [(0, 0), (0, 0), *margins]), graph.result.shape)
