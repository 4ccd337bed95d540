"""The values that a narrow type can stand for."""

from dataclasses import dataclass

import numpy as np

from .._native.errors import ShapeError
from .op import FLOAT32, Data, DType, Shape


@dataclass(frozen=True)
class Grid:
    """An integer `q` stands for `(q - zero_point) * scale`."""

    dtype: DType
    scales: tuple[float, ...] = (1.0,)
    zero_points: tuple[int, ...] = (0,)
    axis: int | None = None
    """The axis along which each position has its own scale and zero point, if any."""

    def require_fit(self, shape: Shape) -> None:
        fits = self.axis is not None and -len(shape) <= self.axis < len(shape)
        count = shape[self.axis] if fits and self.axis is not None else 1
        if not {len(self.scales), len(self.zero_points)} <= {1, count}:
            raise ShapeError(f"{len(self.scales)} scales do not fit axis={self.axis} of {shape}")

    def _spread(self, values: tuple[float, ...], ndim: int) -> Data:
        trailing = 0 if self.axis is None or len(values) == 1 else ndim - 1 - self.axis % ndim
        return np.array(values, FLOAT32).reshape([-1] * (len(values) > 1) + [1] * trailing)

    def narrowed(self, x: Data) -> Data:
        limits = np.iinfo(self.dtype)
        steps = np.rint(x.astype(FLOAT32, copy=False) / self._spread(self.scales, x.ndim))
        steps = np.nan_to_num(steps + self._spread(self.zero_points, x.ndim))
        return np.asarray(np.clip(steps, limits.min, limits.max).astype(self.dtype))

    def widened(self, q: Data) -> Data:
        steps = q.astype(FLOAT32) - self._spread(self.zero_points, q.ndim)
        return np.asarray(steps * self._spread(self.scales, q.ndim))
