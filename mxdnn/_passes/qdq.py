"""Brings quantisation, whether from `quantize` or from a file, to the form that kernels want."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._ir.node import Node
from .._ir.op import FLOAT32, Op
from .._ir.patterns import Rule, Rules, operator, wildcard
from .._ir.quantization import BYTES, QuantParams
from .._ir.symbol import Symbol, trace
from .._ir.walk import rewrite
from .._native.array import as_array
from .._native.cpu_info import CPU
from .._native.indexing import permutation
from .._ops.concat import Concat
from .._ops.elementwise import Elementwise
from .._ops.low_precision import LowPrecision
from .._ops.pooling import Pooling
from .._ops.quantize import Dequantize, Quantize, Round, qparams_of
from .._ops.views import Transpose
from .integer_layers import INTEGER_LAYERS

_SEVEN_BITS = 127 / 63


def canonicalize(outputs: Sequence[Symbol]) -> list[Symbol]:
    return Rules(*INTEGER_LAYERS)(_merge_roundings(_RULES(rewrite(outputs, _moved_as_floats))))


def _moved_as_floats(node: Node, inputs: list[Symbol]) -> list[Symbol] | None:
    """A move of quantised integers, as one of rounded floats, so that each pair meets again."""
    if node.op is None or not inputs or not isinstance(first := inputs[0]._node.op, Quantize):
        return None
    qparams, reals = first.qparams, [x._node.inputs[0] for x in inputs if x._node.op == first]
    is_data = len(reals) == len(inputs) and all(_is_data(x, qparams) for x in reals)
    if not is_data or not node.op.keeps(qparams):
        return None
    moved = trace(node.op, [_rounded(_unsigned(qparams), x) for x in reals])
    return [trace(first, [y])[0] for y in moved]


def _merge_roundings(outputs: Sequence[Symbol]) -> list[Symbol]:
    """A file may have a pair for each reader of a value, where a kernel stores the value once."""
    made: dict[tuple[object, ...], list[Symbol]] = {}

    def rule(node: Node, inputs: list[Symbol]) -> list[Symbol] | None:
        if not isinstance(node.op, Round | Concat):
            return None
        return made.setdefault((node.op, *inputs), trace(node.op, inputs))

    return rewrite(outputs, rule)


def _is_data(x: Symbol, qparams: QuantParams) -> bool:
    """Whether int8 kernels can take `x` as their data, once it is quantised so."""
    has_one_scale = qparams.is_uniform and qparams.dtype in BYTES and qparams.scales[0] > 0
    return has_one_scale and x.dtype == FLOAT32 and not _is_weight(x)


def _is_weight(x: Symbol) -> bool:
    return x._node.op is None and not x._node.is_variable


def _unsigned(qparams: QuantParams) -> QuantParams:
    """The same values, as unsigned bytes, which int8 kernels take as data."""
    shift = 128 if qparams.dtype == np.int8 else 0
    return QuantParams(np.dtype(np.uint8), qparams.scales, (qparams.zero_points[0] + shift,))


def _qparams(node: Node) -> QuantParams:
    assert isinstance(node.op, Quantize | Dequantize | Round)
    return node.op.qparams


def _dequantized(qparams: QuantParams, q: Symbol) -> Symbol:
    return trace(Dequantize(qparams), [q])[0]


def _rounded(qparams: QuantParams, x: Symbol) -> Symbol:
    """The parts of a concat that are rounded anyway are rounded alike, and so copied as bytes."""
    if qparams_of(x) == qparams:
        return x
    if isinstance(op := x._node.op, Concat) and all(map(qparams_of, x._node.inputs)):
        (x,) = trace(op, [_rounded(qparams, part) for part in x._node.inputs])
    return trace(Round(qparams), [x])[0]


def _rounds_data(quantize: Node, dequantize: Node, x: Symbol) -> bool:
    return _qparams(quantize) == _qparams(dequantize) and _is_data(x, _qparams(quantize))


def _transposed(transpose: Node, dequantize: Node, q: Symbol) -> Symbol:
    assert isinstance(transpose.op, Transpose)
    qparams = _qparams(dequantize)
    axis = None if qparams.axis is None or qparams.is_uniform else qparams.axis % q.ndim
    moved = None if axis is None else permutation(transpose.op.axes, q.ndim).index(axis)
    return _dequantized(replace(qparams, axis=moved), trace(transpose.op, [q])[0])


def _in_low_precision(reader: Node) -> Symbol | None:
    op, inputs = reader.op, reader.inputs
    if LowPrecision.takes(op, [x.shape for x in inputs]) and all(map(qparams_of, inputs)):
        return trace(LowPrecision(op), inputs)[0]
    return None


def _may_saturate(op: Dequantize) -> bool:
    qparams = op.qparams
    return CPU.int8_products_saturate and qparams.dtype == np.int8 and not qparams.in_seven_bits


def _has_a_bit_to_spare(weight: Node, q: Symbol) -> bool:
    """Floats with a scale for each filter have. A file's integers are multiplied as they are."""
    qparams = _qparams(weight)
    return isinstance(q._node.op, Quantize) and not (qparams.is_uniform or any(qparams.zero_points))


def _with_seven_bits(layer: Node, weight: Node) -> Symbol:
    assert layer.op is not None
    scales = tuple(scale * _SEVEN_BITS for scale in _qparams(weight).scales)
    qparams = replace(_qparams(weight), scales=scales, in_seven_bits=True)
    (q,) = trace(Quantize(qparams), [Symbol(weight)])
    return trace(layer.op, [layer.inputs[0], _dequantized(qparams, q), *layer.inputs[2:]])[0]


def _marked(weight: Node, q: Symbol) -> Symbol | None:
    """Stored weights that fit 7 bits already. Whoever plans must do so again after a write."""
    if not _is_weight(q) or q.ndim < 2:
        return None
    qparams = replace(_qparams(weight), in_seven_bits=True)
    values = as_array(q._node.data).to_numpy()
    lowest, highest = qparams.limits
    fits = lowest <= values.min(initial=0) and values.max(initial=0) <= highest
    return _dequantized(qparams, q) if fits else None


x, q = wildcard("x"), wildcard("q")
pair = operator("dequantize", Dequantize, operator("quantize", Quantize, x))
transposed = operator("transpose", Transpose, operator("dequantize", Dequantize, q))
weight = operator("weight", Dequantize, q, where=_may_saturate)
layer = operator("layer", Op, x, weight, ..., where=lambda op: op.weights)

_RULES = Rules(
    Rule(operator("round", Round, x), lambda round, x: _rounded(_qparams(round), x)),
    Rule(
        pair,
        lambda quantize, x: _rounded(_unsigned(_qparams(quantize)), x),
        when=_rounds_data,
        allows_readers=True,
    ),
    Rule(transposed, _transposed, allows_readers=True),
    Rule(operator("reader", (Elementwise, Pooling), ...), _in_low_precision),
    Rule(layer, _with_seven_bits, when=_has_a_bit_to_spare, allows_readers=True),
    Rule(weight, _marked),
)
