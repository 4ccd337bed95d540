"""Between floats and the integers that stand for them, as ONNX defines it."""

from dataclasses import dataclass

import numpy as np

from .._compile.grid import Grid
from .._compile.op import FLOAT32, Data, Op, Spec
from .._native.errors import ParameterError


@dataclass(frozen=True)
class Quantize(Op):
    name = "quantize"
    promotes = False

    grid: Grid

    def infer(self, x: Spec) -> Spec:
        self.grid.require_fit(x.shape)
        return Spec(x.shape, self.grid.dtype)

    def reference(self, x: Data) -> Data:
        return self.grid.narrowed(x)


@dataclass(frozen=True)
class Dequantize(Op):
    name = "dequantize"
    promotes = False

    grid: Grid

    def infer(self, q: Spec) -> Spec:
        self.grid.require_fit(q.shape)
        if q.dtype != np.dtype(self.grid.dtype):
            raise ParameterError(f"the input has dtype {q.dtype}, expected {self.grid.dtype}")
        return Spec(q.shape, FLOAT32)

    def reference(self, q: Data) -> Data:
        return self.grid.widened(q)


__all__ = ["Dequantize", "Grid", "Quantize"]
