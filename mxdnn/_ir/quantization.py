"""The values that a low-precision type can stand for."""

import math

import numpy as np

from .._native.errors import ShapeError
from .._native.layout import BFLOAT16
from .guards import mismatch
from .immutable import immutable
from .op import FLOAT32, Data, DType, Shape

UINT8: DType = np.dtype(np.uint8)
INT8: DType = np.dtype(np.int8)
INT32: DType = np.dtype(np.int32)
BYTES = UINT8, INT8


@immutable
class QuantParams:
    """An integer `q` stands for `(q - zero_point) * scale`, and a bfloat16 for itself."""

    dtype: DType
    scales: tuple[float, ...] = (1.0,)
    zero_points: tuple[int, ...] = (0,)
    axis: int | None = None
    """The axis along which each position has its own scale and zero point, if any."""
    in_seven_bits: bool = False
    """Whether signed bytes are known to stay from -64 to 63."""

    @property
    def is_uniform(self) -> bool:
        return len(self.scales) == len(self.zero_points) == 1

    def has_scales_of(self, bits: int) -> bool:
        """Whether each scale has at most so many significant bits. A power of two has one."""
        return all((math.frexp(scale)[0] * 2**bits).is_integer() for scale in self.scales)

    @property
    def limits(self) -> tuple[int, int]:
        """The lowest and the highest integer."""
        limits = np.iinfo(self.dtype)
        return (-64, 63) if self.in_seven_bits else (limits.min, limits.max)

    @property
    def bounds(self) -> tuple[float, float]:
        """The lowest and the highest value that the integers stand for, with one scale."""
        (scale,), (zero,) = self.scales, self.zero_points
        lowest, highest = sorted((limit - zero) * scale for limit in self.limits)
        return lowest, highest

    def spacing(self, magnitude: float) -> float:
        """The distance between neighbouring values of about that size."""
        return magnitude * 2.0**-7 if self == BFLOAT16_QPARAMS else max(map(abs, self.scales))

    def rounded(self, x: Data) -> Data:
        if self != BFLOAT16_QPARAMS:
            return self.dequantized(self.quantized(x))
        bits = x.astype(FLOAT32).view(np.uint32)
        nearest_even = (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000
        return np.where(np.isnan(x), FLOAT32.type("nan"), nearest_even.view(FLOAT32))

    def require_fit(self, shape: Shape) -> None:
        fits = self.axis is not None and -len(shape) <= self.axis < len(shape)
        count = shape[self.axis] if fits and self.axis is not None else 1
        if any(
            len(each) != 1 and mismatch(len(each), count)
            for each in (self.scales, self.zero_points)
        ):
            raise ShapeError(f"{len(self.scales)} scales do not fit axis={self.axis} of {shape}")

    def as_arrays(self, ndim: int) -> tuple[Data, Data]:
        """The scales and the zero points, shaped to broadcast to so many axes."""
        return self._spread(self.scales, ndim), self._spread(self.zero_points, ndim, self.dtype)

    def _spread(self, values: tuple[float, ...], ndim: int, dtype: DType = FLOAT32) -> Data:
        trailing = 0 if self.axis is None or len(values) == 1 else ndim - 1 - self.axis % ndim
        return np.array(values, dtype).reshape([-1] * (len(values) > 1) + [1] * trailing)

    def quantized(self, x: Data) -> Data:
        lowest, highest = self.limits
        steps = np.rint(x.astype(FLOAT32, copy=False) / self._spread(self.scales, x.ndim))
        steps = np.nan_to_num(steps + self._spread(self.zero_points, x.ndim), nan=lowest)
        return np.asarray(np.clip(steps, lowest, highest).astype(self.dtype))

    def dequantized(self, q: Data) -> Data:
        steps = q.astype(FLOAT32) - self._spread(self.zero_points, q.ndim)
        return np.asarray(steps * self._spread(self.scales, q.ndim))


BFLOAT16_QPARAMS = QuantParams(BFLOAT16)
