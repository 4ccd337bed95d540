"""MXNet's quantised arrays, which travel as three: integers, and the two ends of their range.

There is no zero point. The end that is farther from 0 lies a fixed number of steps from it.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from ..._ir.op import FLOAT32, DType, Tensor
from ..._ir.quantization import INT8, INT32, UINT8
from ..._ir.symbol import lift
from ..._native.errors import ModelError, ParameterError, ShapeError
from ..._ops.quantize import QuantizeBy, dequantize, quantize
from .attributes import Attributes

Range: TypeAlias = tuple[Tensor, Tensor]

STEPS: Mapping[DType, float] = {UINT8: 255.5, INT8: 127.5, INT32: 2**31 - 1}
WHOLE_STEPS: Mapping[DType, float] = {**STEPS, UINT8: 255, INT8: 127}
"""What MXNet's older operators count instead."""

_LEAST_REACH = 1e-18  # so that the product of two steps is not 0


def reach(low: Tensor, high: Tensor) -> Tensor:
    return np.maximum(np.maximum(abs(low), abs(high)), _LEAST_REACH)


def symmetric(low: Tensor, high: Tensor) -> Range:
    return -(end := reach(low, high)), end


def range_of(x: Tensor) -> Range:
    return x.min().reshape(1), x.max().reshape(1)


def calibrated(attributes: Attributes) -> tuple[float, float] | None:
    low, high = (attributes.number(f"{end}_calib_range", None) for end in ("min", "max"))
    if low is None or high is None:
        return None
    if not all(abs(end) <= float(np.finfo(FLOAT32).max) for end in (low, high)):
        raise ModelError(f"its calibrated range is from {low} to {high}, expected finite numbers")
    return low, high


def as_range(ends: Sequence[float]) -> Range:
    return lift(np.array(ends[:1], FLOAT32)), lift(np.array(ends[1:], FLOAT32))


class Quantized(NamedTuple):
    q: Tensor
    low: Tensor
    high: Tensor

    @classmethod
    def of(cls, x: Tensor, dtype: DType, ends: Range, steps: Mapping[DType, float] = STEPS) -> Self:
        step = reach(*ends).reshape(()) / steps[dtype]
        return cls(quantize(x.astype(FLOAT32), step, np.zeros((), dtype)), *ends)

    @property
    def step(self) -> Tensor:
        if self.q.dtype not in STEPS:
            raise ParameterError(
                f"an input has dtype {self.q.dtype}, expected int8, uint8 or int32"
            )
        if self.low.size != 1 or self.high.size != 1:
            raise ShapeError(f"a range has ends of shapes {self.low.shape} and {self.high.shape}")
        return reach(self.low, self.high).reshape(()).astype(FLOAT32) / STEPS[self.q.dtype]

    @property
    def real(self) -> Tensor:
        """Sums in int32 lose nothing that a float32 holds, so those are never made."""
        if self.q.dtype == INT32 and isinstance(self.q._node.op, QuantizeBy):
            return self.q._node.inputs[0]
        return dequantize(self.q, self.step)

    def like(self, x: Tensor) -> Self:
        """Other values in the same type and range."""
        return self.of(x, self.q.dtype, (self.low, self.high))


def with_ranges(arrays: Sequence[Tensor], ends: Sequence[Tensor]) -> list[Quantized]:
    """Operators take all their arrays first, and then the two ends of each one's range."""
    if len(ends) != 2 * len(arrays):
        raise ModelError(f"it has {len(arrays)} quantised inputs, but {len(ends)} ends of ranges")
    return list(map(Quantized, arrays, ends[::2], ends[1::2]))


def product_of(a: Quantized, b: Quantized) -> tuple[float, Range]:
    """How much larger than they are MXNet reads sums of products in int32, and their range."""
    step = a.step * b.step
    gain = math.prod(STEPS[each.q.dtype] / WHOLE_STEPS[each.q.dtype] for each in (a, b))
    end = (step * (gain * STEPS[INT32])).reshape(1)
    return gain, (-end, end)
