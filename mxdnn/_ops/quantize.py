"""Between floats and the integers that stand for them, as ONNX defines it."""

from dataclasses import dataclass

import numpy as np

from .._ir.op import FLOAT32, Data, Op, Spec
from .._ir.quantization import QuantParams
from .._native.errors import ParameterError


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


@dataclass(frozen=True)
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
