"""ONNX Runtime's quantised forms of its fused layers. Each is the float one on rounded values."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...._ir.guards import mismatch
from ...._ir.op import FLOAT32, Tensor
from ...._ir.symbol import Symbol
from ...._native.errors import ShapeError
from ...._ops.concat import concat
from ...._ops.elementwise import elementwise
from ...._ops.matmul import fully_connected
from ...._ops.quantize import dequantize
from ..arguments import one_of
from ..delegation import operator
from .fused import microsoft
from .quantization import dequantize_linear, dynamic_quantize_linear


@microsoft("QAttention", weights=(1, 2), outputs=2)
def _attention(
    x: Symbol,
    weight: Symbol,
    bias: Symbol,
    x_scale: Symbol,
    weight_scale: Symbol,
    mask: Symbol | None = None,
    x_zero_point: Symbol | None = None,
    weight_zero_point: Symbol | None = None,
    past: Symbol | None = None,
    *,
    output_count: int,
    num_heads: int,
    scale: float = 0.0,
    unidirectional: int = 0,
    mask_filter_value: float = -10000.0,
    do_rotary: int = 0,
    past_present_share_buffer: int = 0,
) -> Any:
    return operator("com.microsoft.Attention")(
        dequantize_linear(x, x_scale, x_zero_point),
        dequantize_linear(weight, weight_scale, weight_zero_point),
        bias,
        mask,
        past,
        output_count=output_count,
        num_heads=num_heads,
        scale=scale,
        unidirectional=unidirectional,
        mask_filter_value=mask_filter_value,
        do_rotary=do_rotary,
        past_present_share_buffer=past_present_share_buffer,
    )


@microsoft("QEmbedLayerNormalization", weights=(2, 3, 4, 5, 6), outputs=2)
def _embed_layer_norm(
    ids: Symbol, segment_ids: Symbol | None, *inputs: Any, epsilon: float = 1e-12
) -> Any:
    """Five tables and the mask are followed by the tables' scales, and then their zero points."""
    tables, mask = zip(inputs[:5], inputs[6:11], inputs[11:], strict=True), inputs[5]
    reals = (None if table[0] is None else dequantize_linear(*table) for table in tables)
    embed = operator("com.microsoft.EmbedLayerNormalization")
    return embed(ids, segment_ids, *reals, mask, epsilon=epsilon)[:2]


@microsoft("DynamicQuantizeLSTM", weights=(1, 2, 3, 7), outputs=3)
def _lstm(
    x: Symbol,
    w: Symbol,
    r: Symbol,
    bias: Symbol | None,
    lengths: Symbol | None,
    h: Symbol | None,
    c: Symbol | None,
    peepholes: Symbol | None,
    w_scale: Symbol,
    w_zero_point: Symbol,
    r_scale: Symbol,
    r_zero_point: Symbol,
    *,
    hidden_size: int | None = None,
    direction: str = "forward",
    activations: Sequence[str] | None = None,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float | None = None,
    input_forget: int = 0,
) -> Any:
    """ONNX Runtime rounds the state at each step too. Here that stays in float32."""

    def real(q: Symbol, *factors: Symbol) -> Tensor:
        """The factors are for each direction, and perhaps for each column."""
        scale, zero = (factor.reshape(q.shape[0], 1, -1) for factor in factors)
        return dequantize(q, scale, zero).transpose(0, 2, 1)

    return operator("LSTM")(
        dequantize(*dynamic_quantize_linear(x)),
        real(w, w_scale, w_zero_point),
        real(r, r_scale, r_zero_point),
        *(bias, lengths, h, c, peepholes),
        hidden_size=hidden_size,
        direction=direction,
        activations=activations,
        activation_alpha=activation_alpha,
        activation_beta=activation_beta,
        clip=clip,
        input_forget=input_forget,
    )


@microsoft("MatMulNBits", weights=(1, 5))
def _matmul_n_bits(
    a: Symbol,
    b: Symbol,
    scales: Symbol,
    zero_points: Symbol | None = None,
    group_indices: Symbol | None = None,
    bias: Symbol | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,  # only permits a lower precision
) -> Tensor:
    """Only the weights are quantised, in blocks. They are unpacked once, to float32."""
    one_of("bits", bits, 2, 4, 8)
    one_of("g_idx", group_indices, None)
    blocks = -(-K // block_size)
    if mismatch(b.size * 8, N * blocks * block_size * bits):
        raise ShapeError(f"weights of shape {b.shape} do not fit K={K}, N={N} and bits={bits}")
    zeros: Any = 2 ** (bits - 1)
    if zero_points is not None:
        rows = zero_points.reshape(N, -1)
        zeros = (_unpacked(rows, bits) if rows.dtype == np.uint8 else rows)[:, :blocks, None]
    steps = _unpacked(b.reshape(N, -1), bits).reshape(N, blocks, block_size) - zeros
    weight = (steps * scales.reshape(N, blocks, 1)).reshape(N, -1)[:, :K]
    return fully_connected(a, weight, bias, flatten=False)


def _unpacked(rows: Symbol, bits: int) -> Tensor:
    """The fields of each byte as floats, the lowest first."""
    shifted = [elementwise("floor", rows.astype(FLOAT32) / 2**at) for at in range(0, 9, bits)]
    fields = [low - high * 2**bits for low, high in itertools.pairwise(shifted)]
    return concat([field[..., None] for field in fields], 2).reshape(rows.shape[0], -1)
