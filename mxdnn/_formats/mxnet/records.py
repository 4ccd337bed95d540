"""The binary `.params` format of MXNet 0.x and 1.x, in its four encodings of an array."""

import io
import math
import struct
from collections.abc import Callable
from typing import BinaryIO

import numpy as np

from ..._ir.op import FLOAT32, Data, DType, Shape
from ..._native.errors import ModelError
from .stored import MOST_AXES, StoredArray, checked_shape, compressed_rows, row_sparse

_WIDE_SHAPES, _WITH_STORAGE, _NUMPY_SHAPES = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
_SPARSE: dict[int, tuple[Callable[..., StoredArray], int]] = {
    1: (row_sparse, 1),
    2: (compressed_rows, 2),
}
"""By storage type: how to make it dense, and how many arrays of indices it has."""
_BFLOAT16 = 12
_NO_ARRAY = StoredArray((0,), FLOAT32, lambda _: None)

DTYPES: dict[int, DType] = dict(
    enumerate(
        map(np.dtype, ["f4", "f8", "f2", "u1", "i4", "i1", "i8", "?", "i2", "u2", "u4", "u8"])
    )
)
"""By MXNet's number for the type."""


class _Cursor:
    """Walks the file, and never believes a size that is larger than what is left of it."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._size = file, file.seek(0, io.SEEK_END)
        file.seek(0)

    def require(self, nbytes: int) -> None:
        if (position := self._file.tell()) + nbytes > self._size:
            raise ModelError(
                f"it is truncated or damaged: {nbytes:,} bytes should follow byte {position:,}, "
                f"but the file has {self._size:,} in all"
            )

    def take(self, nbytes: int) -> bytes:
        self.require(nbytes)
        return self._file.read(nbytes)

    def number(self, code: str) -> int:
        return int(struct.unpack(f"<{code}", self.take(struct.calcsize(code)))[0])

    def sizes(self, ndim: int, code: str = "q") -> Shape:
        if not 0 <= ndim <= MOST_AXES:
            raise ModelError(f"it is damaged: an array claims {ndim:,} axes")
        return checked_shape(tuple(self.number(code) for _ in range(ndim)))

    def shape(self) -> Shape:
        return self.sizes(self.number("i"))

    def values(self, shape: Shape, type_number: int) -> StoredArray:
        if type_number == _BFLOAT16:
            return _as_float32(self.values(shape, 9))
        if type_number not in DTYPES:
            raise ModelError(f"it is damaged: an array claims the element type {type_number}")
        dtype, start = DTYPES[type_number], self._file.tell()
        self.require(nbytes := math.prod(shape) * dtype.itemsize)
        self._file.seek(start + nbytes)

        def read_into(array: Data) -> None:
            self._file.seek(start)
            if self._file.readinto(array.reshape(-1)) != nbytes:  # type: ignore[attr-defined]
                raise ModelError("it was truncated while it was being read")

        return StoredArray(shape, dtype, read_into)


def index(file: BinaryIO) -> dict[str, StoredArray] | list[StoredArray]:
    cursor = _Cursor(file)
    cursor.take(16)
    count = cursor.number("Q")
    cursor.require(4 * count)
    arrays = [_array(cursor) for _ in range(count)]
    if (name_count := cursor.number("Q")) not in (0, count):
        raise ModelError(f"it is damaged: it has {count:,} arrays but {name_count:,} names")
    names = [cursor.take(cursor.number("Q")).decode(errors="replace") for _ in range(name_count)]
    return dict(zip(names, arrays)) if names or not arrays else arrays


def _array(cursor: _Cursor) -> StoredArray:
    mark = cursor.number("I")
    storage = cursor.number("i") if mark in (_WITH_STORAGE, _NUMPY_SHAPES) else 0
    if storage not in (-1, 0, *_SPARSE):
        raise ModelError(f"it is damaged: an array claims the storage type {storage}")
    values_shape = cursor.shape() if storage in _SPARSE else ()
    if mark in (_WIDE_SHAPES, _WITH_STORAGE, _NUMPY_SHAPES):
        if (ndim := cursor.number("i")) == -1:
            return _NO_ARRAY
        shape = cursor.sizes(ndim)
    else:
        shape = cursor.sizes(mark, "I")
    if not shape and mark != _NUMPY_SHAPES:
        return _NO_ARRAY
    cursor.take(8)  # the device
    type_number = cursor.number("i")
    if storage not in _SPARSE:
        return cursor.values(shape, type_number)
    densify, index_count = _SPARSE[storage]
    headers = [(cursor.number("i"), cursor.shape()) for _ in range(index_count)]
    # The stored length of the values may be stale. MXNet goes by the indices too.
    values = cursor.values(checked_shape(headers[-1][1][:1] + values_shape[1:]), type_number)
    indices = [cursor.values(sizes, number) for number, sizes in headers]
    return densify(shape, values, *indices)


def _as_float32(bits: StoredArray) -> StoredArray:
    """NumPy has no bfloat16, which is the upper half of a float32."""

    def read_into(array: Data) -> None:
        np.left_shift(bits.read(), 16, out=array.view(np.uint32), dtype=np.uint32)

    return StoredArray(bits.shape, FLOAT32, read_into)
