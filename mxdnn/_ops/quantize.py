"""Between floats and the integers that stand for them, as ONNX defines it."""

from dataclasses import dataclass

import numpy as np

from .._ir.op import FLOAT32, Data, Op, Spec
from .._ir.quantization import QuantParams
from .._native.errors import ParameterError
from .._plan.builder import Builder
from .._plan.emitter import is_movable
from .._plan.steps import Value


@dataclass(frozen=True)
class Quantize(Op):
    name = "quantize"
    promotes = False

    qparams: QuantParams

    def infer(self, x: Spec) -> Spec:
        self.qparams.require_fit(x.shape)
        return Spec(x.shape, self.qparams.dtype)

    def reference(self, x: Data) -> Data:
        return self.qparams.quantized(x)

    def lower(self, plan: Builder, x: Value) -> Value:
        if x.is_constant or not self.qparams.is_uniform:
            return plan.in_numpy(self, x, "the kernel takes one scale for a whole array")
        return plan.precision.quantize(plan.cast(x, FLOAT32), self.qparams)


@dataclass(frozen=True)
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

    def lower(self, plan: Builder, q: Value) -> Value:
        if not q.is_constant and self.qparams.is_uniform and is_movable(q.dtype):
            return plan.precision.dequantize(q, self.qparams)
        y = plan.in_numpy(self, q, "oneDNN is given bytes, with one scale for a whole array")
        return plan.precision.note(y, q, self.qparams)


@dataclass(frozen=True)
class Round(Op):
    """The nearest values on a uniform grid, still as float32 for all that the graph can tell."""

    name = "round"

    qparams: QuantParams

    @property
    def result_qparams(self) -> QuantParams:
        return self.qparams

    def infer(self, x: Spec) -> Spec:
        return Spec(x.shape, FLOAT32)

    def reference(self, x: Data) -> Data:
        return self.qparams.rounded(x)

    def lower(self, plan: Builder, x: Value) -> Value:
        return plan.precision.rounded(x, self.qparams)
