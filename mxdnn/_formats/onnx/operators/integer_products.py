"""The products that dynamic quantisation writes, whose scales are known only when they run."""

from functools import partial
from typing import Any

import numpy as np

from ...._ir.dim import is_static
from ...._ir.dispatch import apply
from ...._ir.op import FLOAT32, Tensor
from ...._ir.symbol import Symbol
from ...._ops.arguments import integer
from ...._ops.convolution import Convolution
from ...._ops.integer_products import IntegerProduct
from ...._ops.matmul import MatMul
from ...._ops.window import Window
from ..builder import GraphBuilder, ValueInfo, exports
from ..importers import imports
from .fused import microsoft
from .quantization import dynamic_quantize_linear, spread
from .windows import Ints, pads_of, sliding_axes, window_arguments, window_attributes


def _zero_of(q: Symbol, zero_point: Symbol | None, axis: int) -> Any:
    if zero_point is None:
        return np.zeros((), q.dtype)
    return spread(zero_point, q, axis) if zero_point.ndim < 2 else zero_point


@imports("MatMulInteger", weights=(1,))
def _matmul_integer(
    a: Symbol, b: Symbol, a_zero_point: Symbol | None = None, b_zero_point: Symbol | None = None
) -> Tensor:
    zeros = _zero_of(a, a_zero_point, -2), _zero_of(b, b_zero_point, -1)
    return apply(IntegerProduct(MatMul()), a, b, *zeros)


@imports("ConvInteger", weights=(1,))
def _conv_integer(
    x: Symbol,
    weight: Symbol,
    x_zero_point: Symbol | None = None,
    weight_zero_point: Symbol | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    kernel = kernel_shape or weight.shape[2:]
    window = Window.parse(**window_arguments(x, kernel, strides, dilations, auto_pad, pads))
    x_zero = np.zeros((), x.dtype) if x_zero_point is None else x_zero_point.reshape(())
    layer = Convolution(window, integer("group", group, 1))
    return apply(IntegerProduct(layer), x, weight, x_zero, _zero_of(weight, weight_zero_point, 0))


@exports(IntegerProduct)
def _write_integer_product(
    graph: GraphBuilder,
    op: IntegerProduct,
    x: ValueInfo,
    weight: ValueInfo,
    x_zero: ValueInfo,
    weight_zero: ValueInfo,
) -> str:
    if isinstance(op.layer, MatMul):
        return graph.add("MatMulInteger", x, weight, x_zero, weight_zero)
    axes = sliding_axes(op.layer.window, x, weight)
    attributes = window_attributes(axes, group=op.layer.groups)
    if is_static(pads_of(axes)):
        source, attributes["pads"] = x.name, pads_of(axes)
    else:
        widths = [0, 0, *(axis.before for axis in axes), 0, 0, *(axis.after for axis in axes)]
        source = graph.add("Pad", x, graph.integers(widths), x_zero)
    convolve = partial(graph.add, "ConvInteger", source, **attributes)
    if not weight_zero.ndim:
        return convolve(weight, x_zero, weight_zero)
    # ONNX Runtime takes no zero point for each filter, so those are filters of their own.
    zeros = graph.add("Expand", weight_zero, graph.integers(weight.shape))
    return graph.add("Sub", convolve(weight, x_zero), convolve(zeros, x_zero))


@microsoft("MatMulIntegerToFloat", weights=(1,))
def _matmul_integer_to_float(
    a: Symbol,
    b: Symbol,
    a_scale: Symbol,
    b_scale: Symbol,
    a_zero_point: Symbol | None = None,
    b_zero_point: Symbol | None = None,
    bias: Symbol | None = None,
) -> Tensor:
    y = _matmul_integer(a, b, a_zero_point, b_zero_point).astype(FLOAT32) * (a_scale * b_scale)
    return y if bias is None else y + bias


@microsoft("DynamicQuantizeMatMul", weights=(1,))
def _dynamic_quantize_matmul(
    a: Symbol,
    b: Symbol,
    b_scale: Symbol,
    b_zero_point: Symbol | None = None,
    bias: Symbol | None = None,
) -> Tensor:
    q, scale, zero_point = dynamic_quantize_linear(a)
    return _matmul_integer_to_float(q, b, scale, b_scale, zero_point, b_zero_point, bias)
