"""Fully connected layers in dynamic int8, on mxdnn's GEMM, whose tasks quantise their own rows."""

import math

from .._native.errors import Declined
from .._native.post_ops import float_epilogue
from .._ops.dynamic_int8 import DynamicInt8Product
from .._plan.builder import Builder
from .._plan.steps import Value
from .epilogue import NO_EPILOGUE, Epilogue
from .gemm import PackedWeights, multiply
from .operands import Operands
from .registry import kernel


@kernel(DynamicInt8Product, supports=lambda op, x, weight, *_: weight.is_constant and weight.size)
def product(
    plan: Builder,
    op: DynamicInt8Product,
    x: Value,
    weight: Value,
    scales: Value,
    bias: Value | None = None,
    *,
    epilogue: Epilogue = NO_EPILOGUE,
) -> Value:
    if float_epilogue(epilogue.post_ops) is None:
        raise Declined("the GEMM has no such epilogue")
    count, (depth, filters) = math.prod(x.shape[:-1]), weight.shape
    rows = plan.unblocked(plan.reshape(x, (count, depth)))
    addend = epilogue.addend and plan.reshape(epilogue.addend, (count, filters))
    weights = PackedWeights.of(plan, plan.transpose(weight, (1, 0)), bias, "int8", scales=scales)
    operands = Operands(rows, weight, bias, addend, epilogue.post_ops)
    return multiply(plan, operands, weights, (), (count, filters))
