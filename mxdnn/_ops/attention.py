"""Scaled dot-product attention."""

import math
from typing import Any

import numpy as np

from .._ir import dtypes
from .._ir.composite import Composite
from .._ir.dim import is_static
from .._ir.dispatch import apply, call
from .._ir.guards import mismatch, provably, violated
from .._ir.immutable import immutable
from .._ir.op import FLOAT32, DType, Spec, Tensor
from .._ir.symbol import Symbol, lift, trace
from .._native.array import as_array
from .._native.errors import ParameterError, ShapeError
from .arguments import flag, number, require_shape
from .broadcast import Broadcast, broadcast_shape
from .elementwise import elementwise
from .sizes import Arange, from_sizes
from .softmax import softmax

__all__ = ["attention"]


@immutable
class Attention(Composite):
    """`softmax(scale * q @ k.T + mask) @ v`, on arrays of (batch, heads, length, depth).

    The batches broadcast. Each head of `k` and `v` serves a run of those of `q`. The mask is
    optional, and broadcasts to (batch, heads, queries, keys). Only -inf hides a key for certain:
    any other number is just added.
    """

    name = "attention"
    is_approximate = True

    scale: float | None = None
    """None stands for `1 / sqrt(depth)`."""
    causal: bool = False
    """Whether query `i` sees only the keys up to `i`, both counted from the start."""
    safe_softmax: bool = True
    """Whether a query that sees no key gives zeros. Otherwise it gives NaN, as softmax does."""

    def factor(self, depth: int) -> float:
        return 1 / math.sqrt(int(depth) or 1) if self.scale is None else self.scale

    def infer(self, q: Spec, k: Spec, v: Spec, mask: Spec | None = None) -> Spec:
        for name, x in zip("qkv", (q, k, v)):
            if x.ndim != 4:
                raise ShapeError(
                    f"{name} has shape {x.shape}, expected (batch, heads, length, depth)"
                )
        require_shape("k", k, (*k.shape[:3], q.shape[3]), f"for q of shape {q.shape}")
        expected = v.shape[0], *k.shape[1:3], v.shape[3]
        require_shape("v", v, expected, f"for k of shape {k.shape}")
        heads, shared = q.shape[1], k.shape[1]
        if heads != shared and (violated(shared < 1) or violated(heads % shared)):
            raise ShapeError(f"k has {shared} heads, which must divide the {heads} of q")
        batch = broadcast_shape(broadcast_shape(q.shape[:1], k.shape[:1]), v.shape[:1])
        scores = *batch, *q.shape[1:3], k.shape[2]
        if mask is not None and mismatch(broadcast_shape(mask.shape, scores), scores):
            raise ShapeError(f"mask of shape {mask.shape} does not fit scores of shape {scores}")
        return Spec((*scores[:3], v.shape[3]), dtypes.inexact(dtypes.real(q, k, v)))

    def terms(self, q: Spec, k: Spec, v: Spec, mask: Spec | None = None) -> int:
        return k.shape[2] * (1 + -(-k.shape[3] // max(v.shape[3], 1)))

    def decompose(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor = None) -> Tensor:
        spec = self.infer(*(x._spec for x in (q, k, v)))
        if provably(k.shape[2] == 0):
            return apply(Broadcast(spec.shape), lift(np.zeros((), spec.dtype)))
        q, k, v = (x.astype(spec.dtype) for x in (q, k, v))
        weights, has_key = self.weights_of(self.scores(q, k), mask)
        y = weights @ repeated(v, q.shape[1])
        return y if has_key is None else y * has_key

    def scores(self, q: Tensor, k: Tensor) -> Tensor:
        if self.scale is None and not is_static(depth := q.shape[3:]):
            q = q / np.sqrt(from_sizes(depth, (), q.dtype))
        else:
            q = q * self.factor(q.shape[3])
        return q @ repeated(k, q.shape[1]).transpose(0, 1, 3, 2)

    def weights_of(self, scores: Tensor, mask: Tensor = None) -> tuple[Tensor, Tensor | None]:
        """The softmax, and a factor that is 0 for the queries that see no key, if one is needed."""
        dtype, can_hide_all = scores.dtype, mask is not None
        if can_hide_all:
            mask = mask.astype(dtype).reshape((1,) * (4 - mask.ndim) + mask.shape)
        if self.causal:
            mask = hiding(key_offsets(*scores.shape[2:]) <= 0, dtype, mask)
        if not (can_hide_all and self.safe_softmax):
            return softmax(scores if mask is None else scores + mask), None
        # No NaN arises on the way, so none reaches a gradient.
        is_blind = mask.max(-1, keepdims=True) <= -np.inf
        mask = elementwise("where", is_blind, np.zeros((), dtype), mask)
        return softmax(scores + mask), elementwise("logical_not", is_blind).astype(dtype)


def repeated(x: Tensor, heads: int) -> Tensor:
    """Keys or values with a head for each of those of the queries."""
    batch, groups, *matrix = x.shape
    if groups in (1, heads):
        return x
    runs = apply(Broadcast((batch, groups, heads // groups, *matrix)), x[:, :, None])
    return runs.reshape(batch, heads, *matrix)


def positions(count: int) -> Symbol:
    return trace(Arange(count, np.dtype(np.int64)), [])[0]


def key_offsets(queries: int, keys: int) -> Tensor:
    """How far each key lies after each query."""
    return positions(keys) - positions(queries)[:, None]


def hiding(sees: Tensor, dtype: DType, mask: Tensor = None) -> Tensor:
    """An additive mask that has -inf where `sees` is false, and `mask` or 0 elsewhere."""
    shown = np.zeros((), dtype) if mask is None else mask
    return elementwise("where", sees, shown, np.array(-np.inf, dtype))


@immutable
class AdditiveMask(Composite):
    """Booleans as 0 and -inf. Floats stay as they are."""

    name = "attention_mask"
    promotes = False

    def decompose(self, mask: Tensor) -> Tensor:
        if mask.dtype != bool and not dtypes.is_floating(mask.dtype):
            raise ParameterError(f"mask has dtype {mask.dtype}, expected booleans or floats")
        return hiding(mask, FLOAT32) if mask.dtype == bool else mask


def _parse(scale: object, causal: object) -> Attention:
    return Attention(None if scale is None else number("scale", scale), flag("causal", causal))


def attention(
    q: Any,
    k: Any,
    v: Any,
    mask: Any = None,
    *,
    scale: float | None = None,
    causal: bool = False,
    out: Any = None,
    req: str = "write",
) -> Tensor:
    """`softmax(scale * q @ k.T + mask) @ v`, on arrays of (batch, heads, length, depth).

    `scale` is `1 / sqrt(depth)` by default. `k` and `v` may have fewer heads, each for a run of
    those of `q`. A mask of floats is added to the scores, and one of booleans is true where a query
    may see a key. With `causal`, query `i` sees only the keys up to `i`. A query that sees no key
    gives zeros.
    """
    if mask is None:
        return call("attention", _parse, (q, k, v), (scale, causal), out, req)
    spec = mask._spec if isinstance(mask, Symbol) else as_array(mask)
    if spec is None or not dtypes.is_floating(spec.dtype):
        mask = call("attention", AdditiveMask, (mask,), (), None, "write")
    return call("attention", _parse, (q, k, v, mask), (scale, causal), out, req)
