"""Finds the weights in an ONNX file's bytes, so that protobuf need not hold copies of them."""

import os
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from ..._native.errors import ModelError

_VARINT, _SIZED, _FIXED_WIDTHS = 0, 2, {1: 8, 5: 4}
_GRAPH, _INITIALIZER, _RAW_DATA = 7, 5, 9
_LEAST_WORTH_SKIPPING = 256


class Extent(NamedTuple):
    start: int
    stop: int


def without_weights(file: BinaryIO) -> tuple[bytes, list[Extent | None]]:
    """The model less its larger initializers' raw data, and where each initializer's lies."""
    extents: list[Extent | None] = []

    def copy(message: Extent, path: tuple[int, ...]) -> bytes:
        parts = []
        for number, whole, content in _fields(file, message):
            if number != path[0] or content is None:
                parts.append(_read(file, whole))
            elif number == _RAW_DATA:
                is_large = content.stop - content.start >= _LEAST_WORTH_SKIPPING
                extents[-1] = content if is_large else None
                parts.append(b"" if is_large else _read(file, whole))
            else:
                if number == _INITIALIZER:
                    extents.append(None)
                inner = copy(content, path[1:])
                parts += [_encoded(number << 3 | _SIZED), _encoded(len(inner)), inner]
        return b"".join(parts)

    return copy(Extent(0, file.seek(0, os.SEEK_END)), (_GRAPH, _INITIALIZER, _RAW_DATA)), extents


def _fields(file: BinaryIO, message: Extent) -> Iterator[tuple[int, Extent, Extent | None]]:
    """Each field's number and bytes, and its content if it has a length."""
    start = message.start
    while start < message.stop:
        file.seek(start)
        number, kind = divmod(_varint(file), 8)
        if not number or kind not in (_VARINT, _SIZED, *_FIXED_WIDTHS):
            raise ModelError(f"it is damaged at byte {start}, or is not an ONNX file")
        value = _FIXED_WIDTHS.get(kind) or _varint(file)
        content = Extent(file.tell(), file.tell() + (0 if kind == _VARINT else value))
        if content.stop > message.stop:
            raise ModelError(
                f"it is cut short or damaged: the field at byte {start} needs "
                f"{content.stop - start} bytes, and {message.stop - start} are left"
            )
        yield number, Extent(start, content.stop), content if kind == _SIZED else None
        start = content.stop


def _read(file: BinaryIO, extent: Extent) -> bytes:
    file.seek(extent.start)
    return file.read(extent.stop - extent.start)


def _varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        value |= (byte[0] & 127) << shift
        if byte[0] < 128:
            return value
    raise ModelError(f"it is cut short or damaged at byte {file.tell()}")


def _encoded(value: int) -> bytes:
    low = value & 127
    return bytes([low]) if value == low else bytes([low | 128]) + _encoded(value >> 7)
