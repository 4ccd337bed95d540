"""Arrays that a file describes, which are read only once all of the file is known to be sound."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._ir.op import Data, DType, Shape
from ..._native.errors import ModelError

MOST_AXES = 32
_LARGEST_SIZE = 2**48


class StoredArray(NamedTuple):
    shape: Shape
    dtype: DType
    read_into: Callable[[Data], None]
    """Fills a C-ordered array of this shape and type."""

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def read(self) -> Data:
        values = np.empty(self.shape, self.dtype)
        self.read_into(values)
        return values


def checked_shape(shape: Shape) -> Shape:
    too_large = math.prod(size or 1 for size in shape) > _LARGEST_SIZE
    if len(shape) > MOST_AXES or min(shape, default=0) < 0 or too_large:
        raise ModelError(f"it is damaged: an array claims the shape {shape!s:.80}")
    return shape


def row_sparse(shape: Shape, values: StoredArray, rows: StoredArray) -> StoredArray:
    if not shape or len(rows.shape) != 1 or values.shape != (*rows.shape, *shape[1:]):
        raise _disagreement(shape)

    def read_into(dense: Data) -> None:
        dense[...] = 0
        dense[_positions(rows, shape[0])] = values.read()

    return StoredArray(shape, values.dtype, read_into)


def compressed_rows(
    shape: Shape, values: StoredArray, starts: StoredArray, columns: StoredArray
) -> StoredArray:
    if len(shape) != 2 or len(values.shape) != 1 or columns.shape != values.shape:
        raise _disagreement(shape)

    def read_into(dense: Data) -> None:
        dense[...] = 0
        if count := values.shape[0]:
            if starts.shape != (shape[0] + 1,):
                raise _disagreement(shape)
            lengths = np.diff(_positions(starts, count + 1))
            if (lengths < 0).any() or lengths.sum() != count:
                raise _disagreement(shape)
            rows = np.repeat(np.arange(shape[0]), lengths)
            dense[rows, _positions(columns, shape[1])] = values.read()

    return StoredArray(shape, values.dtype, read_into)


def _positions(stored: StoredArray, limit: int) -> Data:
    positions = stored.read()
    if positions.dtype.kind not in "iu" or ((positions < 0) | (positions >= limit)).any():
        raise ModelError(f"it is damaged: a sparse array has an index outside 0 to {limit - 1}")
    return positions.astype(np.int64)


def _disagreement(shape: Shape) -> ModelError:
    return ModelError(f"it is damaged: the parts of a sparse array of shape {shape} do not fit")
