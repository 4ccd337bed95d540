"""Between floats and the integers that stand for them, as ONNX defines it."""

from dataclasses import dataclass

import numpy as np

from .._ir.op import FLOAT32, Data, Op, Spec
from .._ir.quantization import Grid
from .._native.errors import ParameterError
from .._plan.builder import Builder
from .._plan.emitter import is_movable
from .._plan.steps import Value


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

    def lower(self, plan: Builder, x: Value) -> Value:
        if x.is_constant or not self.grid.is_uniform:
            return plan.in_numpy(self, x, "the kernel takes one scale for a whole array")
        return plan.precision.narrow(plan.cast(x, FLOAT32), self.grid)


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

    def lower(self, plan: Builder, q: Value) -> Value:
        if not q.is_constant and self.grid.is_uniform and is_movable(q.dtype):
            return plan.precision.widen(q, self.grid)
        y = plan.in_numpy(self, q, "oneDNN is given bytes, with one scale for a whole array")
        return plan.precision.note(y, q, self.grid)


@dataclass(frozen=True)
class Round(Op):
    """The nearest values on a uniform grid, still as float32 for all that the graph can tell."""

    name = "round"

    grid: Grid

    @property
    def result_grid(self) -> Grid:
        return self.grid

    def infer(self, x: Spec) -> Spec:
        return Spec(x.shape, FLOAT32)

    def reference(self, x: Data) -> Data:
        return self.grid.rounded(x)

    def lower(self, plan: Builder, x: Value) -> Value:
        return plan.precision.rounded(x, self.grid)
