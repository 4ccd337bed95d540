"""The QOperator format. Each operator is the float one, between dequantising and quantising.

The passes then find the same layers as in a QDQ file, and run them in int8.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...._ir.dispatch import apply
from ...._ir.op import Tensor
from ...._ir.symbol import Symbol
from ...._native.errors import ParameterError
from ...._ops.broadcast import Broadcast, broadcast_shape
from ...._ops.concat import concat
from ...._ops.elementwise import elementwise
from ...._ops.quantize import dequantize, quantize
from ..delegation import operator
from ..importers import imports
from .fused import microsoft
from .quantization import dequantize_linear, spread
from .windows import Ints


def _real(q: Symbol, scale: Symbol, zero_point: Symbol | None) -> Tensor:
    return dequantize(q, scale.reshape(()), None if zero_point is None else zero_point.reshape(()))


def _stored(y: Symbol, scale: Symbol, zero_point: Symbol | None, like: Symbol) -> Tensor:
    zero = np.zeros((), like.dtype) if zero_point is None else zero_point.reshape(())
    return quantize(y, scale.reshape(()), zero)


def _channels_first(channels_last: int, function: Callable[[Symbol], Tensor], x: Symbol) -> Tensor:
    if not channels_last:
        return function(x)
    return function(x.transpose(0, -1, *range(1, x.ndim - 1))).transpose(0, *range(2, x.ndim), 1)


@imports("QLinearConv", weights=(3, 8), constants=(4,))
@microsoft("QLinearConv", weights=(3, 8), constants=(4,))
def _conv(
    x: Symbol,
    x_scale: Symbol,
    x_zero_point: Symbol,
    w: Symbol,
    w_scale: Symbol,
    w_zero_point: Symbol,
    y_scale: Symbol,
    y_zero_point: Symbol,
    bias: Symbol | None = None,
    *,
    auto_pad: str = "NOTSET",
    channels_last: int = 0,
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    convolve = partial(
        operator("Conv"),
        weight=dequantize_linear(w, w_scale, w_zero_point, axis=0),
        bias=None if bias is None else dequantize_linear(bias, x_scale * w_scale, axis=0),
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    y = _channels_first(channels_last, convolve, _real(x, x_scale, x_zero_point))
    return _stored(y, y_scale, y_zero_point, x)


@imports("QLinearMatMul", weights=(3,), constants=(4,))
def _matmul(
    a: Symbol,
    a_scale: Symbol,
    a_zero_point: Symbol,
    b: Symbol,
    b_scale: Symbol,
    b_zero_point: Symbol,
    y_scale: Symbol,
    y_zero_point: Symbol,
) -> Tensor:
    def shaped(x: Symbol, axis: int, *factors: Symbol) -> list[Tensor]:
        return [spread(factor, x, axis) if factor.ndim < 2 else factor for factor in factors]

    left = dequantize(a, *shaped(a, -2, a_scale, a_zero_point))
    y = left @ dequantize(b, *shaped(b, -1, b_scale, b_zero_point))
    return quantize(y, *shaped(y, -2, y_scale, y_zero_point))


@microsoft("QGemm", weights=(3, 6), constants=(4,))
def _gemm(
    a: Symbol,
    a_scale: Symbol,
    a_zero_point: Symbol,
    b: Symbol,
    b_scale: Symbol,
    b_zero_point: Symbol,
    c: Symbol | None = None,
    y_scale: Symbol | None = None,
    y_zero_point: Symbol | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    b_scale = b_scale * alpha
    weight = dequantize_linear(b, b_scale, b_zero_point, axis=int(not transB))
    if c is not None and (shape := broadcast_shape(c.shape, b_scale.shape)) != c.shape:
        c = apply(Broadcast(shape), c)
    bias = None if c is None else dequantize(c, a_scale * b_scale)
    x = _real(a, a_scale, a_zero_point)
    y = operator("Gemm")(x, weight, bias, transA=transA, transB=transB)
    return y if y_scale is None else _stored(y, y_scale, y_zero_point, a)


def _binary(
    kind: str,
    a: Symbol,
    a_scale: Symbol,
    a_zero_point: Symbol | None,
    b: Symbol,
    b_scale: Symbol,
    b_zero_point: Symbol | None,
    y_scale: Symbol,
    y_zero_point: Symbol | None = None,
) -> Tensor:
    y = elementwise(kind, _real(a, a_scale, a_zero_point), _real(b, b_scale, b_zero_point))
    return _stored(y, y_scale, y_zero_point, a)


microsoft("QLinearAdd")(partial(_binary, "add"))
microsoft("QLinearMul")(partial(_binary, "multiply"))


@microsoft("QLinearWhere")
def _where(condition: Symbol, *inputs: Symbol) -> Tensor:
    a, a_scale, a_zero_point, b, b_scale, b_zero_point, y_scale, y_zero_point = inputs
    choices = _real(a, a_scale, a_zero_point), _real(b, b_scale, b_zero_point)
    return _stored(elementwise("where", condition, *choices), y_scale, y_zero_point, a)


@microsoft("QLinearConcat")
def _concat(y_scale: Symbol, y_zero_point: Symbol, *inputs: Symbol, axis: int) -> Tensor:
    if not inputs or len(inputs) % 3:
        raise ParameterError("expected a scale and a zero point after each of its arrays")
    parts = [_real(*inputs[at : at + 3]) for at in range(0, len(inputs), 3)]
    return _stored(concat(parts, axis), y_scale, y_zero_point, inputs[0])


def _unary(
    function: Callable[[Symbol], Tensor],
    x: Symbol,
    x_scale: Symbol,
    x_zero_point: Symbol | None,
    y_scale: Symbol,
    y_zero_point: Symbol | None = None,
) -> Tensor:
    return _stored(function(_real(x, x_scale, x_zero_point)), y_scale, y_zero_point, x)


@microsoft("QLinearSigmoid")
def _sigmoid(*inputs: Any) -> Tensor:
    return _unary(operator("Sigmoid"), *inputs)


@microsoft("QLinearLeakyRelu")
def _leaky_relu(*inputs: Any, alpha: float = 0.01) -> Tensor:
    return _unary(partial(operator("LeakyRelu"), alpha=alpha), *inputs)


@microsoft("QLinearSoftmax")
def _softmax(*inputs: Any, opset: int, axis: int = -1) -> Tensor:
    return _unary(partial(operator("Softmax", max(opset, 1)), axis=axis), *inputs)


@microsoft("QLinearGlobalAveragePool")
def _global_average_pool(*inputs: Any, channels_last: int = 0) -> Tensor:
    return _unary(partial(_channels_first, channels_last, operator("GlobalAveragePool")), *inputs)


@microsoft("QLinearAveragePool")
def _average_pool(
    *inputs: Any,
    kernel_shape: list[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    channels_last: int = 0,
    count_include_pad: int = 0,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    pool = partial(
        operator("AveragePool"),
        kernel_shape=kernel_shape,
        auto_pad=auto_pad,
        ceil_mode=ceil_mode,
        count_include_pad=count_include_pad,
        pads=pads,
        strides=strides,
    )
    return _unary(partial(_channels_first, channels_last, pool), *inputs)
