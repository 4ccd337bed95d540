"""Attention and the norms over rows, each as one pass."""

import math

from .._ir.op import FLOAT32
from .._native.gemm import MOST_SCALED_DEPTH
from .._native.layout import packed
from .._native.transformer import AttentionRoutine, RowNormRoutine, has_dense_rows
from .._ops.attention import Attention
from .._ops.layer_norm import LayerNorm, RowNorm
from .._plan.builder import Builder
from .._plan.steps import Value
from .registry import PREFERRED, kernel

_HEADS_WITHIN_ROWS = 0, 2, 1, 3  # which makes joining the heads a view
_QUERIES_THAT_REPAY_INT16 = 100


@kernel(Attention, own=True)
def attention(
    plan: Builder, op: Attention, q: Value, k: Value, v: Value, mask: Value | None = None
) -> Value:
    shape = op.infer(q.spec, k.spec, v.spec).shape
    if mask is not None:
        mask = plan.broadcast(mask, (*(1, 1, 1, *mask.shape[:-1])[-3:], k.shape[2]))
    reads = [x if has_dense_rows(x.desc) else plan.default(x) for x in (q, k, v, mask) if x]
    y = plan.new(packed(shape, FLOAT32, _HEADS_WITHIN_ROWS))
    routine = AttentionRoutine(
        reads[0].desc,
        reads[1].desc,
        reads[2].desc,
        reads[3].desc if mask else None,
        y.desc,
        op.factor(q.shape[3]),
        op.causal,
        op.safe_softmax,
        plan.threads(),
        plan.allows_int16
        and shape[2] >= _QUERIES_THAT_REPAY_INT16
        and q.shape[3] <= MOST_SCALED_DEPTH,
    )
    plan.add(routine, reads, [y, plan.new(routine.scratch)])
    return y


def _has_one_vector_for_all_rows(op: RowNorm, x: Value, *vectors: Value) -> bool:
    row = x.shape[op.axis :]
    return all(v.size == math.prod(row) == math.prod(v.shape[-len(row) :]) for v in vectors)


@kernel(RowNorm, supports=_has_one_vector_for_all_rows, cost=PREFERRED, own=True)
def row_norm(plan: Builder, op: RowNorm, x: Value, *vectors: Value) -> Value:
    length, is_centred = op.population(x.spec), isinstance(op, LayerNorm)
    routine = RowNormRoutine(x.size // length, length, op.eps, is_centred, len(vectors))
    y = plan.new(packed(*x.spec))
    plan.add(routine, [plan.default(each) for each in (x, *vectors)], [y]).in_place = (0,)
    return y
