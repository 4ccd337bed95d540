"""Between floats and the integers that stand for them."""

from .._ir.op import FLOAT32
from .._ops.quantize import Dequantize, Quantize, Round
from .._plan.builder import Builder
from .._plan.emitter import is_movable
from .._plan.steps import Value
from .registry import kernel


@kernel(Quantize)
def quantize(plan: Builder, op: Quantize, x: Value) -> Value:
    if x.is_constant or not op.qparams.is_uniform:
        return plan.in_numpy(op, x, "the kernel takes one scale for a whole array")
    return plan.precision.quantize(plan.cast(x, FLOAT32), op.qparams)


@kernel(Dequantize)
def dequantize(plan: Builder, op: Dequantize, q: Value) -> Value:
    if not q.is_constant and op.qparams.is_uniform and is_movable(q.dtype):
        return plan.precision.dequantize(q, op.qparams)
    y = plan.in_numpy(op, q, "oneDNN takes 8-bit integers, with one scale for a whole array")
    return plan.precision.note(y, q, op.qparams)


@kernel(Round)
def fake_quantize(plan: Builder, op: Round, x: Value) -> Value:
    return plan.precision.rounded(x, op.qparams)
