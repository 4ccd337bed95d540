"""ONNX Runtime's own forms of attention, which its optimisers write for transformers."""

import itertools
from collections.abc import Sequence

import numpy as np

from ...._ir.dim import unequal
from ...._ir.dispatch import apply
from ...._ir.guards import violated
from ...._ir.op import Tensor
from ...._ir.symbol import Symbol
from ...._native.errors import ShapeError, UnsupportedError
from ...._ops.attention import Attention, hiding, key_offsets, positions
from ...._ops.concat import concat
from ...._ops.elementwise import elementwise
from ...._ops.matmul import fully_connected
from ...._ops.rearrange import pad
from ..arguments import holding, one_of
from .attention import merge_heads, rotary_embedding, split_heads, with_past
from .fused import microsoft


@microsoft("Attention", weights=(1, 2), outputs=2)
def _attention(
    x: Symbol,
    weight: Symbol,
    bias: Symbol | None = None,
    mask: Symbol | None = None,
    past: Symbol | None = None,
    attention_bias: Symbol | None = None,
    past_sequence_length: Symbol | None = None,
    *,
    output_count: int,
    num_heads: int,
    qkv_hidden_sizes: Sequence[int] = (),
    scale: float = 0.0,
    unidirectional: int = 0,
    mask_filter_value: float = -10000.0,
    do_rotary: int = 0,
    rotary_embedding_dim: int = 0,
    past_present_share_buffer: int = 0,
) -> list[Tensor]:
    one_of("do_rotary", do_rotary, 0)
    one_of("past_present_share_buffer", past_present_share_buffer, 0)
    projected = fully_connected(x, weight.T, bias, flatten=False)
    parts = _thirds(projected, qkv_hidden_sizes or [weight.shape[1] // 3] * 3)
    q, k, v = (split_heads(part, num_heads) for part in parts)
    k, v = (k, v) if past is None else with_past(k, v, past[0], past[1])
    y = _attended(q, k, v, mask, mask_filter_value, attention_bias, scale, unidirectional)
    return [y, concat([k[None], v[None]], 0)] if output_count > 1 else [y]


@microsoft("MultiHeadAttention", weights=(3,), outputs=3)
def _multi_head_attention(
    q: Symbol,
    k: Symbol | None = None,
    v: Symbol | None = None,
    bias: Symbol | None = None,
    mask: Symbol | None = None,
    attention_bias: Symbol | None = None,
    past_key: Symbol | None = None,
    past_value: Symbol | None = None,
    past_sequence_length: Symbol | None = None,
    cache_indirection: Symbol | None = None,
    *,
    num_heads: int,
    scale: float = 0.0,
    unidirectional: int = 0,
    mask_filter_value: float = -10000.0,
) -> list[Tensor]:
    if k is None or v is None or q.ndim != 3:
        raise UnsupportedError("packed queries, keys and values are not supported")
    if past_sequence_length is not None or cache_indirection is not None:
        raise UnsupportedError("a cache that is written in place is not supported")
    if bias is not None:  # keys and values that are split into heads already have theirs
        parts = _thirds(bias, [q.shape[2], q.shape[2], bias.shape[0] - 2 * q.shape[2]])
        q, k, v = (x + part if x.ndim == 3 else x for x, part in zip((q, k, v), parts))
    q, k, v = (split_heads(x, num_heads) for x in (q, k, v))
    if unidirectional and violated((q.shape[2] > 1) * unequal(q.shape[2], k.shape[2])):
        raise UnsupportedError("unidirectional=1 is not supported with other keys than queries")
    k, v = with_past(k, v, past_key, past_value)
    y = _attended(q, k, v, mask, mask_filter_value, attention_bias, scale, unidirectional)
    return [y, k, v]


def _thirds(x: Symbol, sizes: Sequence[int]) -> list[Symbol]:
    if len(sizes) != 3 or sum(sizes) != x.shape[-1]:
        raise ShapeError(f"{x.shape[-1]} features cannot be queries, keys and values of {sizes}")
    return [x[..., a:b] for a, b in itertools.pairwise([0, *itertools.accumulate(sizes)])]


def _attended(
    q: Symbol,
    k: Symbol,
    v: Symbol,
    padding: Symbol | None,
    fill: float,
    bias: Symbol | None,
    scale: float,
    is_causal: int,
) -> Tensor:
    """If it is causal, the last query lies at the last key."""
    mask, start = bias, k.shape[2] - q.shape[2]
    if padding is not None:
        sees = _sees(padding, q.shape[0], k.shape[2])
        added = elementwise("where", sees, np.zeros((), q.dtype), np.array(fill, q.dtype))
        mask = added if bias is None else added + bias
    if is_causal and start != 0:
        mask = hiding(key_offsets(q.shape[2], k.shape[2]) <= holding(start), q.dtype, mask)
    op = Attention(scale or None, bool(is_causal) and start == 0, safe_softmax=False)
    return merge_heads(apply(op, q, k, v, *[] if mask is None else [mask]))


def _sees(padding: Symbol, batch: int, keys: int) -> Tensor:
    """From ones and zeros, or from where each sequence ends and then perhaps where each starts."""
    if padding.ndim in (2, 3):
        return (padding[:, None, None] if padding.ndim == 2 else padding[:, None]) > 0
    count = padding.size
    if padding.ndim != 1 or violated(unequal(count, batch) * unequal(count, 2 * batch)):
        raise UnsupportedError(f"a mask of shape {padding.shape} is not supported")
    ends, starts = pad(padding, [(0, 2 * batch - count)]).reshape(2, batch, 1, 1, 1)
    return (positions(keys) < ends) & (positions(keys) >= starts)


@microsoft("RotaryEmbedding")
def _rotary_embedding(
    x: Symbol,
    position_ids: Symbol,
    cos: Symbol,
    sin: Symbol,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
    is_packed_batching: int = 0,
) -> Tensor:
    """A lone position is that of the first token."""
    one_of("scale", scale, 1)
    one_of("is_packed_batching", is_packed_batching, 0)
    if position_ids.ndim < 2:
        position_ids = position_ids.reshape(1, 1) + positions(x.shape[-2])
    heads = num_heads or x.shape[-1] // (2 * cos.shape[-1])
    options = {"interleaved": interleaved, "rotary_embedding_dim": rotary_embedding_dim}
    return rotary_embedding(x, cos, sin, position_ids, num_heads=heads, **options)
