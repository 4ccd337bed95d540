"""Softmax's gradient from a sum and arithmetic, as oneDNN has no fast one without AVX-512."""

from .._native.post_ops import Eltwise
from .._ops.reduce import Reduce
from .._ops.softmax import SoftmaxGradient
from .._plan.builder import Builder
from .._plan.steps import Value
from .elementwise import binary
from .onednn.eltwise import eltwise
from .onednn.softmax import over_temperature
from .reduce import reduce
from .registry import FALLBACK, kernel


@kernel(SoftmaxGradient, cost=FALLBACK)
def backward(plan: Builder, gradient: SoftmaxGradient, y: Value, dy: Value) -> Value:
    op = gradient.forward
    total = Reduce("sum", (op.axis,), keepdims=True)
    if op.logarithmic:
        shares = binary(plan, "multiply", eltwise(plan, y, Eltwise("exp")), reduce(plan, total, dy))
        dx = binary(plan, "subtract", dy, shares)
    else:
        expected = reduce(plan, total, binary(plan, "multiply", dy, y))
        dx = binary(plan, "multiply", y, binary(plan, "subtract", dy, expected))
    return over_temperature(plan, op, dx)
