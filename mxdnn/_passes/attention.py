"""Finds attention, however it is spelled out, so that one kernel can take it."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from .._ir import dtypes
from .._ir.dispatch import apply
from .._ir.node import Node
from .._ir.op import Shape, Tensor
from .._ir.patterns import Rule, either, number, number_in, operator, wildcard
from .._ir.symbol import Symbol
from .._ops.attention import Attention
from .._ops.broadcast import Broadcast, broadcast_shape
from .._ops.elementwise import Elementwise, elementwise
from .._ops.matmul import MatMul
from .._ops.reduce import Reduce
from .._ops.softmax import Softmax
from .._ops.views import Reshape
from .views import matrices_transposed, regroups_matrices, reshaped

_ABSORBING = -1e30
"""Adding a score to a number below this leaves that number."""
_VANISHING = -1e4
"""Beside any other key, one with a score below this has a weight of exactly zero."""


def _filled(x: Symbol) -> Symbol:
    fill = number("fill")
    return either(
        elementwise("where", wildcard("sees"), x, fill),
        elementwise("where", wildcard("hides"), fill, x),
    )


def _masked(x: Symbol) -> Symbol:
    mask, bias = wildcard("mask"), wildcard("bias")
    return either(x + mask, x + bias + mask, _filled(x), _filled(x) + mask, _filled(x + bias))


product = operator("product", MatMul, wildcard("q"), wildcard("k"))
scores = either(product, product * number("factor"), product / number("divisor"))
# Heads that are folded into the batch are taken out of it to meet the mask.
refolded = operator("fold", Reshape, _masked(operator("unfold", Reshape, scores)))
weights = operator("softmax", Softmax, either(scores, _masked(scores), refolded))
guarded = elementwise("where", elementwise("isnan", weights), number("guard"), weights)


def _is_attention(
    product: Node, softmax: Node, v: Symbol, unfold: Node | None = None, guard: float = 0
) -> bool:
    op, weights, scores = softmax.op, Symbol(softmax), Symbol(product)
    assert isinstance(op, Softmax)
    arrays = *product.inputs, v, weights
    if unfold is not None:
        is_by_head = Symbol(unfold).ndim == softmax.inputs[0]._node.inputs[0].ndim == 4
        are_folded = all(x.ndim == 3 and x.shape[0] == scores.shape[0] for x in arrays)
        keeps_matrices = Symbol(unfold).shape[-2:] == scores.shape[-2:] == weights.shape[-2:]
        if not (is_by_head and are_folded and keeps_matrices):
            return False
    is_over_keys = not op.logarithmic and op.axis in (-1, weights.ndim - 1)
    are_alike = all(2 <= x.ndim <= 4 and x.dtype == v.dtype for x in arrays)
    is_plain = op.temperature == 1 and guard == 0
    return is_over_keys and are_alike and is_plain and dtypes.is_floating(v.dtype)


def _attention(
    softmax: Node,
    q: Symbol,
    k: Symbol,
    v: Symbol,
    factor: float = 1,
    divisor: float = 1,
    mask: Symbol | None = None,
    bias: Symbol | None = None,
    sees: Symbol | None = None,
    hides: Symbol | None = None,
    fill: float = -math.inf,
    unfold: Node | None = None,
    guard: float | None = None,
) -> Tensor:
    """The scores are `where(sees, q @ k * factor / divisor + bias, fill) + mask`."""
    (q, q_scale), (k, k_scale) = _unscaled(q), _unscaled(k)
    k, late_scale = _unscaled(matrices_transposed(k))
    scale = q_scale * k_scale * late_scale * factor / divisor if divisor else math.nan
    is_alone = mask is None and bias is None
    if not (math.isfinite(scale) and fill <= (_VANISHING if is_alone else _ABSORBING)):
        return None
    if hides is not None:
        sees = elementwise("logical_not", hides)
    if sees is not None:
        shown = np.zeros((), q.dtype) if bias is None else bias
        bias = elementwise("where", sees, shown, np.array(fill, q.dtype))
    if bias is not None:
        mask = bias if mask is None else bias + mask

    shape = Symbol(softmax).shape
    leading, masks = broadcast_shape(shape[:-2], v.shape[:-2]), [] if mask is None else [mask]
    if unfold is None:
        q, k, v, *masks = _by_head([q, k, v, *masks], _folded_heads(q))
    else:
        q, k, v = _by_head([q, k, v], Symbol(unfold).shape[:2])
    if fill > _ABSORBING:
        # In a row that is all filled the keys weigh the same, as they do for a query of zeros.
        largest = apply(Reduce("max", (-1,), keepdims=True, if_empty=fill), masks[0])
        has_key = elementwise("equal", largest, np.zeros((), q.dtype))
        q = q * has_key.astype(q.dtype)
    spread = [q, k, v] if unfold else [q, k, v, *masks]
    q = _broadcast(q, *((*x.shape[:2], 1, 1) for x in spread), (shape[-2], 1))
    k, v = _grouped(k, v)
    k = _broadcast(k, (shape[-1], 1))
    y = apply(Attention(scale, safe_softmax=guard is not None), q, k, v, *masks)
    return reshaped(y, leading + y.shape[2:])


def _unscaled(x: Symbol) -> tuple[Symbol, float]:
    """What `x` is a multiple of, and by which number."""
    op, inputs = x._node.op, x._node.inputs
    if isinstance(op, Elementwise) and op.kind in ("multiply", "divide"):
        for a, b in (inputs, inputs[::-1]) if op.kind == "multiply" else (inputs,):
            if a._spec == x._spec and (n := number_in(b)):
                source, scale = _unscaled(a)
                return source, scale * n if op.kind == "multiply" else scale / n
    return x, 1


def _folded_heads(q: Symbol) -> Shape | None:
    """The batch and heads that its first axis was made of, if any."""
    is_folded = q.ndim == 3 and regroups_matrices(q) and q._node.inputs[0].ndim == 4
    return q._node.inputs[0].shape[:2] if is_folded else None


def _by_head(arrays: Sequence[Symbol], heads: Shape | None) -> list[Symbol]:
    """With four axes each. If all allow it, a first axis of `heads` is unfolded."""
    folded = arrays[0].shape[:-2]
    if not all(x.shape[:-2] in (folded, (1,), ()) for x in arrays):
        heads = None
    shapes = (
        heads + x.shape[-2:] if heads and x.shape[:-2] == folded else (1,) * (4 - x.ndim) + x.shape
        for x in arrays
    )
    return list(map(reshaped, arrays, shapes))


def _broadcast(x: Symbol, *shapes: Shape) -> Tensor:
    """Free sizes that a graph broadcasts mostly turn out to be equal, and then it costs nothing."""
    shape = functools.reduce(broadcast_shape, shapes, x.shape)
    return x if shape == x.shape else apply(Broadcast(shape), x)


def _grouped(k: Symbol, v: Symbol) -> tuple[Symbol, Symbol]:
    """With equally many heads, and without the repeats that give each head of `q` its own."""
    first, second = map(_unrepeated, (k, v))
    if first.shape[1] == second.shape[1]:
        return first, second
    return _broadcast(k, (v.shape[1], 1, 1)), _broadcast(v, (k.shape[1], 1, 1))


def _unrepeated(x: Symbol) -> Tensor:
    if not isinstance(x._node.op, Reshape):
        return x
    (repeated,) = x._node.inputs
    if not isinstance(repeated._node.op, Broadcast) or repeated.ndim != 5:
        return x
    (batch, groups, run, *matrix), (source,) = repeated.shape, repeated._node.inputs
    fits = x.shape == (batch, groups * run, *matrix) and source.shape == (batch, groups, 1, *matrix)
    return reshaped(source, (batch, groups, *matrix)) if fits else x


attention = operator("result", MatMul, either(weights, guarded), wildcard("v"))
ATTENTION = (Rule(attention, _attention, when=_is_attention),)
