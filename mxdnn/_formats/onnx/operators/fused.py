"""ONNX Runtime's fused layers, norms and GELUs. They are taken apart, and our passes fuse anew."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ...._ir.dispatch import apply
from ...._ir.op import Tensor
from ...._ir.symbol import Symbol
from ...._native.errors import UnsupportedError
from ...._ops.activation import activation
from ...._ops.attention import positions
from ...._ops.gather import take
from ...._ops.layer_norm import LayerNorm, RmsNorm, layer_norm
from ..delegation import operator
from ..importers import imports
from .windows import Ints

microsoft = partial(imports, domain="com.microsoft")

_ACTIVATIONS = {
    **dict.fromkeys(("Relu", "Sigmoid", "Tanh", "Softplus", "Softsign", "HardSwish"), ()),
    **dict.fromkeys(("Elu", "LeakyRelu", "ThresholdedRelu"), ("alpha",)),
    **dict.fromkeys(("HardSigmoid", "ScaledTanh", "ParametricSoftplus"), ("alpha", "beta")),
    "Selu": ("alpha", "gamma"),
    "Clip": ("min", "max"),
}
"""The operators that a layer may name as its activation, with their attributes in order."""
_OPSET_OF_ACTIVATIONS = 9
"""The last that has the experimental ones. In it, none takes more than its input and attributes."""


def _activated(y: Symbol, kind: str | None, **attributes: float | None) -> Tensor:
    if not kind:
        return y
    if kind not in _ACTIVATIONS:
        raise UnsupportedError(f"the activation {kind!r} is not supported")
    given = {name: attributes.get(name) for name in _ACTIVATIONS[kind]}
    function = operator(kind, _OPSET_OF_ACTIVATIONS)
    return function(y, **{name: n for name, n in given.items() if n is not None})


def _plus(x: Symbol, other: Symbol | None) -> Tensor:
    return x if other is None else x + other


@microsoft("FusedConv", weights=(1, 2))
def _fused_conv(
    x: Symbol,
    weight: Symbol,
    bias: Symbol | None = None,
    addend: Symbol | None = None,
    *,
    activation: str | None = None,
    activation_params: Sequence[float] = (),
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    window = {"dilations": dilations, "kernel_shape": kernel_shape, "strides": strides}
    y = operator("Conv")(x, weight, bias, auto_pad=auto_pad, group=group, pads=pads, **window)
    parameters = zip(_ACTIVATIONS.get(activation or "", ()), activation_params)
    return _activated(_plus(y, addend), activation, **dict(parameters))


@microsoft("FusedGemm", weights=(1, 2))
def _fused_gemm(
    a: Symbol,
    b: Symbol,
    c: Symbol | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    activation: str | None = None,
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
) -> Tensor:
    y = operator("Gemm")(a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    parameters = {"alpha": activation_alpha, "beta": activation_beta, "gamma": activation_gamma}
    return _activated(y, activation, **parameters)


@microsoft("FusedMatMul", weights=(1,))
@microsoft("TransposeMatMul", weights=(1,))
def _fused_matmul(
    a: Symbol,
    b: Symbol,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    y = _arranged(a, transBatchA, transA) @ _arranged(b, transBatchB, transB)
    return y if alpha == 1 else y * alpha


def _arranged(x: Symbol, has_rows_first: int, is_transposed: int) -> Symbol:
    if x.ndim < 2 or not (has_rows_first or is_transposed):
        return x
    *batch, rows, columns = (*range(1, x.ndim - 1), 0, -1) if has_rows_first else range(x.ndim)
    return x.transpose(*batch, *(columns, rows) if is_transposed else (rows, columns))


microsoft("Gelu")(lambda x: activation(x, "gelu"))
microsoft("BiasGelu", weights=(1,))(lambda x, bias: activation(x + bias, "gelu"))
microsoft("FastGelu", weights=(1,))(lambda x, bias=None: activation(_plus(x, bias), "gelu_tanh"))
microsoft("QuickGelu")(lambda x, *, alpha=1.702: activation(x, "swish", alpha=alpha))


@microsoft("SkipLayerNormalization", weights=(2, 3, 4), outputs=4)
def _skip_layer_norm(
    x: Symbol,
    skip: Symbol,
    gamma: Symbol,
    beta: Symbol | None = None,
    bias: Symbol | None = None,
    *,
    output_count: int,
    epsilon: float = 1e-12,
) -> list[Tensor]:
    total, op = _plus(x, bias) + skip, LayerNorm(-1, epsilon)
    y = apply(op, total, gamma, *[] if beta is None else [beta])
    return [y, *op.statistics(total), total] if output_count > 1 else [y]


@microsoft("SkipSimplifiedLayerNormalization", weights=(2, 3), outputs=4)
def _skip_rms_norm(
    x: Symbol,
    skip: Symbol,
    gamma: Symbol,
    bias: Symbol | None = None,
    *,
    output_count: int,
    epsilon: float = 1e-12,
) -> list[Tensor]:
    total, op = _plus(x, bias) + skip, RmsNorm(-1, epsilon)
    y = apply(op, total, gamma)
    if output_count == 1:
        return [y]
    inverse = op.inverse_rms(total)
    return [y, inverse * 0, inverse, total]


@microsoft("EmbedLayerNormalization", weights=(2, 3, 4, 5, 6), outputs=3)
def _embed_layer_norm(
    ids: Symbol,
    segment_ids: Symbol | None,
    words: Symbol,
    places: Symbol,
    segments: Symbol | None,
    gamma: Symbol,
    beta: Symbol,
    mask: Symbol | None = None,
    position_ids: Symbol | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int | None = None,
) -> list[Tensor]:
    """Its second result counts the words that the mask keeps."""
    position_ids = positions(ids.shape[1]) if position_ids is None else position_ids
    total = take(words, ids, 0) + take(places, position_ids, 0)
    if segment_ids is not None:
        total += take(segments, segment_ids, 0)
    kept = ids * 0 if mask is None else np.equal(mask, 1).astype(ids.dtype)
    return [layer_norm(total, gamma, beta, eps=epsilon), kept.sum(1).astype(np.int32), total]
