"""Brings quantisation, whether from `quantize` or from a file, to the form that kernels want."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._ir.node import Node
from .._ir.op import FLOAT32, Op
from .._ir.quantization import QuantParams
from .._ir.symbol import Symbol, trace
from .._ir.walk import ordered, rewrite
from .._native.array import as_array
from .._native.cpu_info import CPU
from .._native.indexing import permutation
from .._ops.concat import Concat
from .._ops.low_precision import LowPrecision
from .._ops.quantize import Dequantize, Quantize, Round
from .._ops.views import Transpose

_SEVEN_BITS = 127 / 63


def canonicalize_qdq(outputs: Sequence[Symbol]) -> list[Symbol]:
    if not any(isinstance(node.op, Dequantize | Round) for node in ordered(outputs)):
        return list(outputs)
    rounded: dict[tuple[Symbol, QuantParams], Symbol] = {}

    def round_to(qparams: QuantParams, x: Symbol) -> Symbol:
        if qparams_of(x) == qparams:
            return x
        if (x, qparams) not in rounded:
            op = x._node.op
            if isinstance(op, Concat) and all(map(qparams_of, x._node.inputs)):
                parts = [round_to(qparams, part) for part in x._node.inputs]
                (rounded[x, qparams],) = trace(Round(qparams), trace(op, parts))
            else:
                (rounded[x, qparams],) = trace(Round(qparams), [x])
        return rounded[x, qparams]

    def rule(node: Node, inputs: list[Symbol]) -> list[Symbol] | None:
        op = node.op
        if op is None or not inputs:
            return None
        source = inputs[0]._node
        if isinstance(op, Round):
            return [round_to(op.qparams, inputs[0])]
        if (
            isinstance(op, Dequantize)
            and source.op == Quantize(op.qparams)
            and _suits_data(op.qparams)
        ):
            x = source.inputs[0]
            if x.dtype == FLOAT32 and not _is_weight(x):
                return [round_to(_unsigned(op.qparams), x)]
        if isinstance(op, Transpose) and isinstance(source.op, Dequantize):
            return _transposed(op, source.op.qparams, source.inputs[0])
        if LowPrecision.takes(op, [x.shape for x in inputs]) and all(map(qparams_of, inputs)):
            return trace(LowPrecision(op), inputs)
        if op.weights and len(inputs) > 1 and CPU.int8_products_saturate:
            return trace(op, [inputs[0], _in_seven_bits(inputs[1]), *inputs[2:]])
        if isinstance(op, Dequantize) and _is_worth_marking(op.qparams, inputs[0]):
            return trace(Dequantize(replace(op.qparams, in_seven_bits=True)), inputs)
        return None

    return rewrite(outputs, rule)


def qparams_of(x: Symbol) -> QuantParams | None:
    """The grid that `x` is known to lie on, looking back through a few moves."""
    moves: list[Op] = []
    while (op := x._node.op) is not None and len(moves) < 8:
        if qparams := op.result_qparams:
            return qparams if all(move.keeps(qparams) for move in moves) else None
        if len(x._node.inputs) != 1:
            return None
        moves.append(op)
        (x,) = x._node.inputs
    return None


def _suits_data(qparams: QuantParams) -> bool:
    return qparams.is_uniform and qparams.dtype in (np.uint8, np.int8) and qparams.scales[0] > 0


def _is_weight(x: Symbol) -> bool:
    return x._node.op is None and not x._node.is_variable


def _unsigned(qparams: QuantParams) -> QuantParams:
    """The same values, as the bytes that x86's instructions multiply fastest."""
    shift = 128 if qparams.dtype == np.int8 else 0
    return QuantParams(np.dtype(np.uint8), qparams.scales, (qparams.zero_points[0] + shift,))


def _transposed(op: Transpose, qparams: QuantParams, q: Symbol) -> list[Symbol]:
    axis = None if qparams.axis is None or qparams.is_uniform else qparams.axis % q.ndim
    moved = None if axis is None else permutation(op.axes, q.ndim).index(axis)
    return trace(Dequantize(replace(qparams, axis=moved)), trace(op, [q]))


def _in_seven_bits(weight: Symbol) -> Symbol:
    """Gives up a bit for speed where each filter has its own scale, and so the bit to spare."""
    op = weight._node.op
    if not isinstance(op, Dequantize) or op.qparams.dtype != np.int8 or any(op.qparams.zero_points):
        return weight
    if (
        op.qparams.is_uniform
        or op.qparams.in_seven_bits
        or weight._node.inputs[0]._node.is_variable
    ):
        return weight
    scales = tuple(scale * _SEVEN_BITS for scale in op.qparams.scales)
    qparams = replace(op.qparams, scales=scales, in_seven_bits=True)
    return trace(Dequantize(qparams), trace(Quantize(qparams), [weight]))[0]


def _is_worth_marking(qparams: QuantParams, q: Symbol) -> bool:
    """Whether these are stored weights of 7 bits, which alone multiply as bytes without VNNI."""
    if (
        not CPU.int8_products_saturate
        or qparams.dtype != np.int8
        or not _is_weight(q)
        or q.ndim < 2
    ):
        return False
    values = as_array(q._node.data).to_numpy()
    lowest, highest = replace(qparams, in_seven_bits=True).limits
    return bool(lowest <= values.min(initial=0) and values.max(initial=0) <= highest)
