"""The range to quantise a value to, from a stream of its arrays, in constant memory."""

import numpy as np

from .._ir.op import FLOAT32, Data

# A bin is the sign, exponent and top five fraction bits of a float32. So bins are 3% wide at every
# magnitude, and no outlier can coarsen them.
_DROPPED_BITS = 18
_HALF = 1 << (31 - _DROPPED_BITS)
_FINITE = 0x7F800000 >> _DROPPED_BITS
_CHUNK = 1 << 20

# An outlier is this many times larger than nearly all values that are not zero.
_OUTLIER, _NEARLY_ALL = 24, 0.99
_CANDIDATES = 96


class Histogram:
    def __init__(self) -> None:
        self._counts = np.zeros(2 * _HALF, np.int64)
        self._extremes = 0.0, 0.0
        self.has_values = False

    def add(self, values: Data) -> None:
        self.has_values |= values.size > 0
        flat = values.reshape(-1)
        for start in range(0, flat.size, _CHUNK):
            bins = flat[start : start + _CHUNK].view(np.uint32) >> _DROPPED_BITS
            self._counts += np.bincount(bins, minlength=2 * _HALF)
        low, high = self._extremes
        self._extremes = float(flat.min(initial=low)), float(flat.max(initial=high))

    @property
    def is_finite(self) -> bool:
        return not self._counts.reshape(2, _HALF)[:, _FINITE:].any()

    def range(self) -> tuple[float, float]:
        """The range whose rounding and clipping give the least squared error, outliers aside."""
        edges = (
            (np.arange(1, _FINITE, dtype=np.uint32) << _DROPPED_BITS).view(FLOAT32).astype(float)
        )
        # Zero is exact in every range, so its bins do not count.
        above, below = self._counts.reshape(2, _HALF)[:, 1 : _FINITE - 1]
        cumulative = np.cumsum(above + below)
        if not cumulative[-1]:
            return 0.0, 0.0
        usual = edges[1:][np.searchsorted(cumulative, _NEARLY_ALL * cumulative[-1])]
        inliers = edges[:-1] < _OUTLIER * usual
        (lows, low_errors), (highs, high_errors) = (
            _clippings(counts * inliers, edges, abs(extreme))
            for counts, extreme in zip((below, above), self._extremes)
        )
        rounding = cumulative[-1] * (np.add.outer(lows, highs) / 255) ** 2 / 12
        errors = rounding + np.add.outer(low_errors, high_errors)
        row, column = np.unravel_index(errors.argmin(), errors.shape)
        return -float(lows[row]), float(highs[column])


def _clippings(counts: Data, edges: Data, extreme: float) -> tuple[Data, Data]:
    """Magnitudes at which one side could be clipped, and the squared error of each."""
    (filled,) = counts.nonzero()
    if not filled.size:
        return np.zeros(1), np.zeros(1)
    bounds = np.minimum(edges[1:][max(filled[-1] - _CANDIDATES, 0) : filled[-1] + 1], extreme)
    tops = np.minimum(edges[1:][filled], extreme)
    return bounds, np.maximum(tops - bounds[:, None], 0) ** 2 @ counts[filled]
