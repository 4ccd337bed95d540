"""Finds a DynamicInt8Product in the operators that it is saved as."""

from .._ir.dispatch import apply
from .._ir.node import Node, named
from .._ir.op import FLOAT32, Tensor
from .._ir.patterns import Rule, constant, number, operator, wildcard
from .._ir.quantization import UINT8
from .._ir.symbol import Symbol
from .._ops.activation import activation
from .._ops.arithmetic import maximum
from .._ops.copy import Cast
from .._ops.dynamic_int8 import (
    LEVELS,
    MOST_DEPTH,
    SMALLEST_SCALE,
    TO_BYTES,
    ZERO,
    DynamicInt8Product,
)
from .._ops.integer_products import IntegerProduct
from .._ops.matmul import MatMul
from .._ops.quantize import Quantize
from .._ops.reduce import Reduce


def _whole(
    product: Node, max: Node, sum: Node, x: Symbol, weight: Symbol, scales: Symbol, zero: float
) -> Tensor:
    reductions = [node.op for node in (max, sum) if isinstance(node.op, Reduce)]
    is_by_row = all(op.keepdims and op.reduced(x.shape) == (x.ndim - 1,) for op in reductions)
    has_types = x.dtype == FLOAT32 and weight.dtype == UINT8 and zero == ZERO
    has_shapes = weight.ndim == 2 and scales.shape == weight.shape[1:]
    if not (is_by_row and has_types and has_shapes and weight.shape[0] <= MOST_DEPTH):
        return None
    with named(product.name):
        return apply(DynamicInt8Product(), x, weight, scales)


def _with_bias(layer: Node, bias: Symbol) -> Tensor:
    if bias.shape != layer.inputs[2].shape:
        return None
    with named(layer.name):
        return apply(DynamicInt8Product(), *layer.inputs, bias)


x, weight, scales, zero = wildcard("x"), constant("weight"), constant("scales"), number("zero")
largest = operator("max", Reduce, activation(x, "abs"), where=lambda op: op.kind == "max")
largest = maximum(largest, SMALLEST_SCALE)
steps = x * (LEVELS / largest)
total = operator("sum", Reduce, steps, where=lambda op: op.kind == "sum")
q = operator("quantize", Quantize, steps, where=TO_BYTES.__eq__)
product = operator(
    "product", IntegerProduct, q, weight, zero, zero, where=IntegerProduct(MatMul()).__eq__
)
sums = operator("cast", Cast, product, where=Cast(FLOAT32).__eq__)

DYNAMIC_INT8 = (
    Rule(sums * scales * (largest + (total - total)), _whole),
    Rule(operator("layer", DynamicInt8Product, x, weight, scales) + constant("bias"), _with_bias),
)
