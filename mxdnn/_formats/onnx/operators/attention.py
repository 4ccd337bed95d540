"""Attention and rotary embeddings. Both are exported as their parts, which any opset has."""

import functools
from typing import Any

import numpy as np

from ...._ir.dim import maximum
from ...._ir.dispatch import apply
from ...._ir.guards import mismatch, violated
from ...._ir.op import Tensor
from ...._ir.symbol import Symbol
from ...._native.errors import ParameterError, ShapeError
from ...._ops.attention import Attention, hiding, key_offsets, positions, repeated
from ...._ops.concat import concat
from ...._ops.elementwise import elementwise
from ...._ops.gather import take
from ...._ops.rearrange import pad
from ..arguments import holding, one_of
from ..importers import imports


def split_heads(x: Symbol, heads: int | None) -> Tensor:
    """From (batch, length, heads * depth) to (batch, heads, length, depth), unless it is so."""
    if x.ndim == 4:
        return x
    if x.ndim != 3 or not heads or heads < 0 or violated(x.shape[2] % heads):
        raise ShapeError(f"an input of shape {x.shape} cannot be split into {heads} heads")
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).transpose(0, 2, 1, 3)


def merge_heads(y: Symbol) -> Tensor:
    batch, heads, length, depth = y.shape
    return y.transpose(0, 2, 1, 3).reshape(batch, length, heads * depth)


def with_past(k: Symbol, v: Symbol, past_k: Symbol | None, past_v: Symbol | None) -> Any:
    if (past_k is None) != (past_v is None):
        raise ParameterError("past_key and past_value must be given together")
    return (k, v) if past_k is None else (concat([past_k, k], 2), concat([past_v, v], 2))


@imports("Attention", outputs=4)
def _attention(
    q: Symbol,
    k: Symbol,
    v: Symbol,
    mask: Symbol | None = None,
    past_key: Symbol | None = None,
    past_value: Symbol | None = None,
    key_counts: Symbol | None = None,
    *,
    output_count: int,
    is_causal: int = 0,
    q_num_heads: int | None = None,
    kv_num_heads: int | None = None,
    scale: float | None = None,
    softcap: float = 0.0,
    left_window_size: int = -1,
    right_window_size: int = -1,
    qk_matmul_output_mode: int = 0,
    softmax_precision: int | None = None,
) -> list[Tensor]:
    one_of("qk_matmul_output_mode", qk_matmul_output_mode, 0, 1, 2, 3)
    if key_counts is not None and past_key is not None:
        raise ParameterError("nonpad_kv_seqlen cannot be combined with past_key")
    is_merged, q = q.ndim == 3, split_heads(q, q_num_heads)
    k, v = split_heads(k, kv_num_heads), split_heads(v, kv_num_heads)
    k, v = with_past(k, v, past_key, past_value)
    queries, keys = q.shape[2], k.shape[2]
    mask = None if mask is None else _additive(mask, q, keys)

    # Each query's own place among the keys lies after those of earlier calls.
    start: Any = 0 if past_key is None else past_key.shape[2]
    conditions = []
    if key_counts is not None:
        counts = key_counts.reshape(-1, 1, 1, 1)
        start, conditions = counts - holding(queries), [positions(keys) < counts]
    has_node = softcap <= 0 and output_count < 4
    is_plainly_causal = bool(is_causal) and has_node and past_key is None and key_counts is None
    offsets = key_offsets(queries, keys) - _as_array(start)
    if is_causal and not is_plainly_causal:
        conditions.append(offsets <= 0)
    if left_window_size >= 0:
        conditions.append(offsets >= -left_window_size)
    if right_window_size >= 0:
        conditions.append(offsets <= right_window_size)
    if conditions:
        sees = functools.reduce(functools.partial(elementwise, "logical_and"), conditions)
        mask = hiding(sees, q.dtype, mask)

    op, stages = Attention(scale, is_plainly_causal), []
    y = apply(op, q, k, v, *[] if mask is None else [mask])  # which also checks the shapes
    if not has_node:
        scores = op.scores(q, k)
        capped = np.tanh(scores / softcap) * softcap if softcap > 0 else scores
        weights, has_key = op.weights_of(capped, mask)
        weights = weights if has_key is None else weights * has_key
        y = weights @ repeated(v, q.shape[1])
        stages = [scores, capped, capped if mask is None else capped + mask, weights]
    y = (merge_heads(y) if is_merged else y).astype(q.dtype)
    return [y, k, v, *stages[qk_matmul_output_mode:][:1]]


def _as_array(start: Any) -> Symbol:
    return start if isinstance(start, Symbol) else holding(start)


def _additive(mask: Symbol, q: Symbol, keys: int) -> Tensor:
    """A mask that is too short hides the keys after it."""
    mask = hiding(mask, q.dtype) if mask.dtype == bool else mask.astype(q.dtype)
    if not mask.ndim or (missing := maximum(keys - mask.shape[-1], 0)) == 0:
        return mask
    return pad(mask, [*[(0, 0)] * (mask.ndim - 1), (0, missing)], value=-np.inf)


@imports("RotaryEmbedding")
def rotary_embedding(
    x: Symbol,
    cos: Symbol,
    sin: Symbol,
    position_ids: Symbol | None = None,
    *,
    interleaved: int = 0,
    num_heads: int | None = None,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    """Turns pairs of features by an angle for each position."""
    heads = split_heads(x, num_heads)
    depth = heads.shape[3]
    span = rotary_embedding_dim or depth
    if position_ids is not None:
        cos, sin = (take(table, position_ids, 0) for table in (cos, sin))
    if violated(span > depth) or any(
        mismatch((t.ndim, 2 * t.shape[-1]), (3, span)) for t in (cos, sin)
    ):
        raise ShapeError(f"angles of shape {cos.shape} do not turn {span} of {depth} features")
    cos, sin = cos[:, None], sin[:, None]
    if interleaved:
        a, b = heads[..., 0:span:2], heads[..., 1:span:2]
    else:
        a, b = heads[..., : span // 2], heads[..., span // 2 : span]
    parts = [a * cos - b * sin, a * sin + b * cos]
    if interleaved:
        pairs = concat([part[..., None] for part in parts], -1)
        parts = [pairs.reshape(*pairs.shape[:3], span)]
    parts += [] if span == depth else [heads[..., span:]]
    y = concat(parts, -1) if len(parts) > 1 else parts[0]
    return merge_heads(y) if x.ndim == 3 else y
