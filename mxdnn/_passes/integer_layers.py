"""Finds the layers that are a product of bytes with a scale and a bias, and makes each one node."""

import math
from typing import NamedTuple

import numpy as np

from .._ir.dispatch import apply
from .._ir.node import Node, named
from .._ir.op import FLOAT32, Tensor
from .._ir.patterns import Rule, operator, wildcard
from .._ir.quantization import BYTES, INT8, UINT8, QuantParams
from .._ir.symbol import Symbol, lift
from .._native.cpu_info import CPU
from .._ops.arguments import along
from .._ops.convolution import Convolution
from .._ops.copy import Cast
from .._ops.integer_products import (
    IntegerProduct,
    Layer,
    ScaledProduct,
    filter_axes,
    has_narrow_groups,
    varies_only_along,
)
from .._ops.matmul import FullyConnected, MatMul
from .._ops.quantize import Dequantize, DequantizeBy, Quantize, qparams_of


def _with_one_more(product: Node, operand: Symbol) -> Tensor:
    """The scale of an IntegerProduct, or the bias of a ScaledProduct."""
    assert isinstance(product.op, IntegerProduct | ScaledProduct)
    layer, weight = product.op.layer, product.inputs[1]
    if weight.ndim < 2 or not varies_only_along(filter_axes(layer, weight.shape)[1], operand.shape):
        return None
    with named(product.name):
        return apply(ScaledProduct(layer), *product.inputs, operand)


class _Bytes(NamedTuple):
    """What a value was dequantised from."""

    q: Symbol
    scale: Symbol
    zero: Symbol
    qparams: QuantParams | None
    """None if only running tells."""

    @classmethod
    def behind(cls, x: Symbol) -> "_Bytes | None":
        op, inputs = x._node.op, x._node.inputs
        if isinstance(op, DequantizeBy) and inputs[0].dtype in BYTES:
            return cls(inputs[0], inputs[1], inputs[2], None)
        qparams = op.qparams if isinstance(op, Dequantize) else qparams_of(x)
        if qparams is None or qparams.dtype not in BYTES:
            return None
        q = inputs[0] if isinstance(op, Dequantize) else apply(Quantize(qparams), x)
        scale, zero = map(lift, qparams.as_arrays(x.ndim))
        return cls(q, scale, zero, qparams)


def _has_a_faster_kernel(op: object, data: _Bytes, weights: _Bytes) -> bool:
    """Those that requantise as they store take only constant scales and symmetric weights."""
    if isinstance(op, Convolution):
        is_3x3 = weights.q.shape[2:] == (3, 3) and np.max(op.window.stride) == 1
        suits_winograd = is_3x3 and op.groups == 1 and CPU.int8_products_saturate
        if suits_winograd or has_narrow_groups(op, weights.q.shape):
            return True
    if data.qparams is None or weights.qparams is None:
        return False
    is_symmetric = weights.qparams.dtype == INT8 and not any(weights.qparams.zero_points)
    may_saturate = CPU.int8_products_saturate and not weights.qparams.in_seven_bits
    return data.qparams.dtype == UINT8 and is_symmetric and not may_saturate


def _on_bytes(layer: Node) -> Tensor:
    op, (x, weight, *bias) = layer.op, layer.inputs
    is_stored = isinstance(weight._node.op, Dequantize | DequantizeBy) and weight.ndim >= 2
    if not is_stored or any(each.dtype != FLOAT32 for each in layer.inputs):
        return None
    data, weights = _Bytes.behind(x), _Bytes.behind(weight)
    if data is None or weights is None or _has_a_faster_kernel(op, data, weights):
        return None
    q, w, scales, zeros = data.q, *weights[:3]
    product: Layer = op if isinstance(op, Convolution) else MatMul()
    if isinstance(op, FullyConnected):
        kept, features = op.rows(x.shape)
        q = q.reshape(*kept, features)
        w, scales, zeros = (a.reshape((1,) * (2 - a.ndim) + a.shape).T for a in (w, scales, zeros))
    among_weights, among_results = filter_axes(product, w.shape)
    is_by_filter = all(varies_only_along(among_weights, each.shape) for each in (scales, zeros))
    if not is_by_filter or math.prod(data.scale.shape + data.zero.shape) != 1:
        return None
    affine = [each.reshape(along(0, -among_results)) for each in (data.scale * scales, *bias)]
    return apply(ScaledProduct(product), q, w, data.zero.reshape(()), zeros, *affine)


operand = wildcard("operand")
sums = operator("cast", Cast, operator("product", IntegerProduct, ...), where=Cast(FLOAT32).__eq__)
unbiased = operator("product", ScaledProduct, *map(wildcard, "abcde"))

INTEGER_LAYERS = (
    Rule(sums * operand, _with_one_more),
    Rule(unbiased + operand, _with_one_more),
    Rule(operator("layer", (Convolution, FullyConnected, MatMul), ...), _on_bytes),
)
