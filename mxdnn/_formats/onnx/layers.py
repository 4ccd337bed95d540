"""ONNX's convolutions, pools, products and normalisations."""

import math
from functools import partial
from typing import Any

import numpy as np

from ..._ir.dim import maximum, minimum
from ..._ir.dispatch import apply
from ..._ir.guards import mismatch, violated
from ..._ir.op import Data, Tensor
from ..._ir.quantization import QuantParams
from ..._ir.symbol import Symbol
from ..._native.errors import ParameterError, UnsupportedError
from ..._ops.activation import activation
from ..._ops.arguments import axis_of
from ..._ops.batch_norm import batch_norm
from ..._ops.broadcast import Broadcast
from ..._ops.convolution import convolution, deconvolution
from ..._ops.instance_norm import instance_norm
from ..._ops.layer_norm import GroupNorm, LayerNorm
from ..._ops.lrn import lrn
from ..._ops.matmul import fully_connected, matmul
from ..._ops.pooling import pooling
from ..._ops.prelu import prelu
from ..._ops.quantize import Dequantize, Quantize
from ..._ops.softmax import log_softmax, softmax
from ..._ops.window import Window
from .translation import Constant, element_type, listed, one_of, translates

Sizes = list[int] | None


def _pairs(pads: Sizes, x: Symbol) -> list[tuple[int, int]]:
    count = x.ndim - 2
    pads = pads or [0] * 2 * count
    if len(pads) != 2 * count:
        raise ParameterError(f"pads={pads}, expected {2 * count} entries for shape {x.shape}")
    return list(zip(pads[:count], pads[count:]))


def _window(
    x: Symbol, kernel: Any, strides: Sizes, dilations: Sizes, auto_pad: str, pads: Sizes
) -> dict[str, Any]:
    one_of("auto_pad", auto_pad, "", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    window = {"kernel": kernel, "stride": strides or 1, "dilate": dilations or 1}
    if auto_pad == "SAME_LOWER":
        axes = Window.parse(**window, pad="same").over(x.shape)
        return window | {"pad": [(axis.after, axis.before) for axis in axes]}
    named = {"SAME_UPPER": "same", "VALID": "valid"}
    return window | {"pad": named.get(auto_pad) or _pairs(pads, x)}


@translates("Conv", weights=(1, 2))
def _conv(
    x: Symbol,
    weight: Symbol,
    bias: Symbol | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes = None,
    group: int = 1,
    kernel_shape: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Tensor:
    window = _window(x, kernel_shape or weight.shape[2:], strides, dilations, auto_pad, pads)
    return convolution(x, weight, bias, groups=group, **window)


@translates("ConvTranspose", weights=(1, 2))
def _conv_transpose(
    x: Symbol,
    weight: Symbol,
    bias: Symbol | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes = None,
    group: int = 1,
    kernel_shape: Sizes = None,
    output_padding: Sizes = None,
    output_shape: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Tensor:
    one_of("auto_pad", auto_pad, "", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    window: dict[str, Any] = {"kernel": kernel_shape, "stride": strides or 1}
    window["dilate"] = dilations or 1
    crops = _pairs(None if auto_pad == "VALID" else pads, x)
    extras = output_padding or [0] * len(crops)
    if output_shape or auto_pad.startswith("SAME"):
        axes = Window.parse(**window, pad=0).axes(x.shape, weight.shape)
        sizes = x.shape[2:]
        targets = output_shape or [size * axis.stride for size, axis in zip(sizes, axes)]
        wholes = [axis.extent(size) + extra for axis, size, extra in zip(axes, sizes, extras)]
        excesses = [whole - target for whole, target in zip(wholes, targets[-len(sizes) :])]
        # Here ONNX's reference and its runtime disagree.
        if not output_shape and any(excess < 0 for excess in excesses):
            raise UnsupportedError(f"auto_pad={auto_pad!r} needs a kernel as wide as the stride")
        extras = [extra - minimum(excess, 0) for extra, excess in zip(extras, excesses)]
        halves = [(maximum(excess, 0) // 2, (maximum(excess, 0) + 1) // 2) for excess in excesses]
        crops = halves if auto_pad == "SAME_UPPER" else [pair[::-1] for pair in halves]
    return deconvolution(x, weight, bias, pad=crops, adj=extras, groups=group, **window)


def _pool(
    pool_type: str,
    x: Symbol,
    *,
    kernel_shape: list[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Sizes = None,
    p: int = 2,
    pads: Sizes = None,
    storage_order: int = 0,  # concerns only the indices, which are refused
    strides: Sizes = None,
) -> Tensor:
    if ceil_mode and count_include_pad and max(dilations or [1]) > 1:
        # ONNX's test cases and its runtime disagree on what a last, short window is divided by.
        raise UnsupportedError("ceil_mode with count_include_pad and dilations is not supported")
    return pooling(
        abs(x) if pool_type == "lp" else x,
        pool_type,
        convention="ceil" if ceil_mode and not auto_pad.startswith("SAME") else "valid",
        count_include_pad=bool(count_include_pad),
        p=p,
        **_window(x, kernel_shape, strides, dilations, auto_pad, pads),
    )


def _global_pool(pool_type: str, x: Symbol, *, p: int = 2) -> Tensor:
    return pooling(abs(x) if pool_type == "lp" else x, pool_type, global_pool=True, p=p)


for _kind, _pool_type in {"MaxPool": "max", "AveragePool": "avg", "LpPool": "lp"}.items():
    translates(_kind)(partial(_pool, _pool_type))
    translates(f"Global{_kind}")(partial(_global_pool, _pool_type))


@translates("Gemm", weights=(1, 2))
def _gemm(
    a: Symbol,
    b: Symbol,
    c: Symbol | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    if transA and a.ndim > 1:
        a = a.transpose(*range(a.ndim - 2), -1, -2)
    weight, flatten = b if transB else b.T, a.ndim == 2
    if c is not None and beta != 1:
        c = c * beta if beta else None
    if alpha == 1 and (c is None or c.shape == weight.shape[:1]):
        return fully_connected(a, weight, c, flatten=flatten).astype(a.dtype)
    y = fully_connected(a, weight, flatten=flatten)
    y = y if alpha == 1 else y * alpha
    return (y if c is None else y + c).astype(a.dtype)


@translates("MatMul", weights=(1,))
def _matmul(a: Symbol, b: Symbol) -> Tensor:
    return matmul(a, b)


@translates("BatchNormalization", weights=(1, 2, 3, 4))
def _batch_normalization(
    x: Symbol,
    gamma: Symbol,
    beta: Symbol,
    mean: Symbol,
    var: Symbol,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> Tensor:
    one_of("spatial", spatial, 1)
    one_of("training_mode", training_mode, 0)
    if x.ndim == 1:
        return batch_norm(x[:, None], gamma, beta, mean, var, eps=epsilon)[:, 0]
    return batch_norm(x, gamma, beta, mean, var, eps=epsilon)


@translates("InstanceNormalization", weights=(1, 2))
def _instance_norm(x: Symbol, gamma: Symbol, beta: Symbol, *, epsilon: float = 1e-5) -> Tensor:
    return instance_norm(x, gamma, beta, eps=epsilon)


@translates("LayerNormalization", weights=(1, 2), outputs=3)
def _layer_normalization(
    x: Symbol,
    gamma: Symbol,
    beta: Symbol | None = None,
    *,
    output_count: int,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    op = LayerNorm(axis, epsilon)
    y = apply(op, x, gamma, *([] if beta is None else [beta]))
    return [y, *op.statistics(x)] if output_count > 1 else y


@translates("GroupNormalization", weights=(1, 2))
def _group_normalization(
    x: Symbol,
    gamma: Symbol,
    beta: Symbol,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    if not 0 < num_groups <= gamma.size or violated(x.shape[1] % num_groups):
        raise ParameterError(f"num_groups={num_groups} does not divide the channels of {x.shape}")
    return apply(GroupNorm(num_groups, epsilon), x, gamma, beta)


@translates("LpNormalization")
def _lp_normalization(x: Symbol, *, axis: int = -1, p: int = 2) -> Tensor:
    one_of("p", p, 1, 2)
    if x.size == 0:
        return x
    # With the largest at one, the sum neither underflows nor overflows.
    tiny, huge = float(np.finfo(x.dtype).tiny), float(np.finfo(x.dtype).max)
    x = x / activation(abs(x).max(axis, keepdims=True), "clip", alpha=tiny, beta=huge)
    total = (abs(x) if p == 1 else x**2).sum(axis, keepdims=True)
    return x / np.maximum(total if p == 1 else activation(total, "sqrt"), tiny)


@translates("LRN")
def _lrn(
    x: Symbol, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    return lrn(x, size=size, alpha=alpha, beta=beta, k=bias)


@translates("PRelu", weights=(1,))
def _prelu(x: Symbol, slope: Symbol) -> Tensor:
    aligned = (1,) * (x.ndim - slope.ndim) + slope.shape
    if slope.size == 1 or (
        x.ndim == len(aligned) > 1
        and slope.size == aligned[1]
        and not mismatch(slope.size, x.shape[1])
    ):
        return prelu(x, slope.reshape(-1))
    return np.maximum(x, 0) + slope * np.minimum(x, 0)


def _softmax(function: Any, x: Symbol, *, axis: int = -1) -> Tensor:
    return function(x, axis)


def _flat_softmax(function: Any, x: Symbol, *, axis: int = 1) -> Tensor:
    """Until opset 13, it ran over all the axes from `axis` on."""
    axis = axis_of(x.shape, axis)
    if axis == x.ndim - 1:
        return function(x, axis)
    return function(x.reshape(*x.shape[:axis], math.prod(x.shape[axis:]))).reshape(x.shape)


for _kind, _function in {"Softmax": softmax, "LogSoftmax": log_softmax}.items():
    translates(_kind)(partial(_flat_softmax, _function))
    translates(_kind, since=13)(partial(_softmax, _function))


@translates("Dropout", static="training_mode", outputs=2)
def _dropout(x: Symbol, ratio: Any = 0.5, training_mode: Any = False, *, seed: int = 0) -> Tensor:
    one_of("training_mode", bool(training_mode), False)
    return [x, apply(Broadcast(x.shape), Constant(np.array(True)))]


def _qparams(x: Symbol, dtype: Any, scale: Data, zero_point: Data | None, axis: int) -> QuantParams:
    zero_points = listed(zero_point) or [0] * scale.size
    if len(zero_points) != scale.size:
        raise ParameterError(f"it has {scale.size} scales and {len(zero_points)} zero points")
    per_axis = None if scale.size == 1 else axis_of(x.shape, axis)
    return QuantParams(dtype, tuple(listed(scale)), tuple(zero_points), per_axis)


@translates("QuantizeLinear", static="scale zero_point")
def _quantize_linear(
    x: Symbol,
    scale: Data,
    zero_point: Data | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,  # concerns only 8-bit floats
) -> Tensor:
    one_of("block_size", block_size, 0)
    one_of("precision", precision, 0, 1)
    dtype = (
        element_type(output_dtype or 2, "the result") if zero_point is None else zero_point.dtype
    )
    one_of("the result's dtype", dtype.name, "uint8", "int8")
    return apply(Quantize(_qparams(x, dtype, scale, zero_point, axis)), x.astype(scale.dtype))


@translates("DequantizeLinear", static="scale zero_point", weights=(0,))
def _dequantize_linear(
    q: Symbol,
    scale: Data,
    zero_point: Data | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    one_of("block_size", block_size, 0)
    one_of("output_dtype", output_dtype, 0, 1, 10)
    one_of("the input's dtype", q.dtype.name, "uint8", "int8", "int32")
    return apply(Dequantize(_qparams(q, q.dtype, scale, zero_point, axis)), q)
