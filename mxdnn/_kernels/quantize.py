"""Between floats and the integers that stand for them."""

from .._ir.op import FLOAT32
from .._ir.quantization import BYTES, UINT8, QuantParams
from .._native.integers import DynamicQuantizeRoutine, QuantizeByRoutine
from .._native.layout import packed
from .._ops.quantize import Dequantize, DequantizeBy, DynamicQuantize, Quantize, QuantizeBy, Round
from .._plan.builder import Builder
from .._plan.steps import Value
from .registry import kernel


def _literals(plan: Builder, qparams: QuantParams, ndim: int) -> list[Value]:
    return [plan.literal(array, array.dtype) for array in qparams.as_arrays(ndim)]


@kernel(Quantize)
def quantize(plan: Builder, op: Quantize, x: Value) -> Value:
    if x.is_constant:
        return plan.in_numpy(op, x, "it is a constant")
    if op.qparams.is_uniform:
        return plan.precision.quantize(plan.cast(x, FLOAT32), op.qparams)
    return plan.apply(QuantizeBy(), x, *_literals(plan, op.qparams, x.ndim))


@kernel(Dequantize)
def dequantize(plan: Builder, op: Dequantize, q: Value) -> Value:
    if q.is_constant:
        y = plan.in_numpy(op, q, "it is a constant")
    elif op.qparams.is_uniform and q.dtype in BYTES:
        return plan.precision.dequantize(q, op.qparams)
    else:
        y = plan.apply(DequantizeBy(), q, *_literals(plan, op.qparams, q.ndim))
    return plan.precision.note(y, q, op.qparams) if q.dtype in BYTES else y


@kernel(Round)
def fake_quantize(plan: Builder, op: Round, x: Value) -> Value:
    return plan.precision.rounded(x, op.qparams)


def _has_one_scale(op: QuantizeBy, x: Value, scale: Value, zero: Value) -> bool:
    return (
        x.dtype == scale.dtype == FLOAT32 and zero.dtype in BYTES and scale.size == zero.size == 1
    )


@kernel(QuantizeBy, supports=_has_one_scale)
def by_one_scale(plan: Builder, op: QuantizeBy, x: Value, scale: Value, zero: Value) -> Value:
    x = plan.dense(x)
    q = plan.new(x.desc.like(dtype=zero.dtype))
    plan.precision.add_flat(QuantizeByRoutine(q.desc), [x, scale, zero], q, plan.task)
    return q


@kernel(DynamicQuantize, supports=lambda op, x: x.dtype == FLOAT32)
def dynamic(plan: Builder, op: DynamicQuantize, x: Value) -> tuple[Value, ...]:
    x = plan.dense(plan.unblocked(x))
    descs = x.desc.like(dtype=UINT8), packed((), FLOAT32), packed((), UINT8)
    results = tuple(map(plan.new, descs))
    plan.add(DynamicQuantizeRoutine(x.size), [x], results)
    return results
