"""Between floats and the integers that stand for them, as ONNX defines it."""

from typing import Any

import numpy as np

from .._ir.composite import Composite
from .._ir.dispatch import apply
from .._ir.evaluation import value_of
from .._ir.immutable import immutable
from .._ir.op import FLOAT32, Data, Op, Spec, Tensor
from .._ir.quantization import BYTES, UINT8, QuantParams
from .._ir.symbol import Symbol, lift
from .._ir.walk import Constants
from .._native.errors import ParameterError
from .elementwise import elementwise


@immutable
class Quantize(Op):
    name = "quantize"
    promotes = False

    qparams: QuantParams

    def infer(self, x: Spec) -> Spec:
        self.qparams.require_fit(x.shape)
        return Spec(x.shape, self.qparams.dtype)

    def reference(self, x: Data) -> Data:
        return self.qparams.quantized(x)


@immutable
class Dequantize(Op):
    name = "dequantize"
    promotes = False

    qparams: QuantParams

    def infer(self, q: Spec) -> Spec:
        self.qparams.require_fit(q.shape)
        if q.dtype != np.dtype(self.qparams.dtype):
            raise ParameterError(f"the input has dtype {q.dtype}, expected {self.qparams.dtype}")
        return Spec(q.shape, FLOAT32)

    def reference(self, q: Data) -> Data:
        return self.qparams.dequantized(q)


@immutable
class Round(Op):
    """Fake quantisation with one scale. To the graph, the rounded values are still float32."""

    name = "round"

    qparams: QuantParams

    @property
    def result_qparams(self) -> QuantParams:
        return self.qparams

    def infer(self, x: Spec) -> Spec:
        return Spec(x.shape, FLOAT32)

    def reference(self, x: Data) -> Data:
        return self.qparams.rounded(x)


@immutable
class QuantizeBy(Composite):
    """Takes `x`, and a scale and a zero point that broadcast to it. The latter sets the type."""

    name = "quantize"
    promotes = False

    def decompose(self, x: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
        limits = np.iinfo(zero.dtype)
        highest = limits.max >> 7 << 7 if limits.bits > 24 else limits.max  # that a float32 holds
        low, high = (np.array(limit, FLOAT32) for limit in (limits.min, highest))
        steps = elementwise("rint", x / scale) + zero.astype(FLOAT32)
        steps = elementwise("where", elementwise("greater", steps, low), steps, low)
        return np.minimum(steps, high).astype(zero.dtype)


@immutable
class DequantizeBy(Composite):
    """Takes integers, and a scale and a zero point that broadcast to them."""

    name = "dequantize"
    promotes = False

    def decompose(self, q: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
        return (q.astype(FLOAT32) - zero.astype(FLOAT32)) * scale


@immutable
class DynamicQuantize(Op):
    """Gives unsigned bytes that span the input's values and 0, their scale and their zero point."""

    name = "dynamic_quantize"
    promotes = False

    @property
    def output_count(self) -> int:
        return 3

    def infer(self, x: Spec) -> tuple[Spec, ...]:
        return Spec(x.shape, UINT8), Spec((), FLOAT32), Spec((), UINT8)

    def reference(self, x: Data) -> tuple[Data, ...]:
        low, high = x.min(initial=0), x.max(initial=0)
        scale = np.array(1 if low == high else (high - low) / 255, FLOAT32)
        zero = QuantParams(UINT8, (float(scale),)).quantized(-low)
        return QuantParams(UINT8, (float(scale),), (int(zero),)).quantized(x), scale, zero


def qparams_of(x: Symbol) -> QuantParams | None:
    """What `x` is known to be rounded with, looking back through a few moves."""
    moves: list[Op] = []
    while (op := x._node.op) is not None and len(moves) < 8:
        if qparams := op.result_qparams:
            return qparams if all(move.keeps(qparams) for move in moves) else None
        if len(x._node.inputs) != 1:
            return None
        moves.append(op)
        (x,) = x._node.inputs
    return None


def quantize(x: Symbol, scale: Any, zero: Any) -> Tensor:
    """To the type of `zero`. Like `scale`, that is an array or a symbol, and broadcasts to `x`."""
    qparams = _known(x.ndim, lift(scale), lift(zero))
    if qparams is not None and qparams.dtype in BYTES:
        return apply(Quantize(qparams), x)
    return apply(QuantizeBy(), x, scale, zero)


def dequantize(q: Symbol, scale: Any, zero: Any = None) -> Tensor:
    zero = np.zeros((), q.dtype) if zero is None else zero
    if zero.dtype != q.dtype:
        raise ParameterError(f"the input has dtype {q.dtype}, but its zero point has {zero.dtype}")
    qparams = _known(q.ndim, lift(scale), lift(zero))
    if qparams is not None and qparams.dtype in (*BYTES, np.int32):
        return apply(Dequantize(qparams), q)
    return apply(DequantizeBy(), q, scale, zero)


def _known(ndim: int, scale: Symbol, zero: Symbol) -> QuantParams | None:
    """Kernels can do more with these, but they need constants that vary along one axis at most."""
    constants = Constants()
    axes = {at - x.ndim for x in (scale, zero) for at, size in enumerate(x.shape) if size != 1}
    if len(axes) > 1 or scale not in constants or zero not in constants:
        return None
    scales, zeros = np.broadcast_arrays(value_of(scale).ravel(), value_of(zero).ravel())
    axis = ndim + axes.pop() if axes else None
    return QuantParams(zero.dtype, tuple(scales.tolist()), tuple(zeros.tolist()), axis)
