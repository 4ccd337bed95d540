"""Finds the weights in an ONNX file's bytes, so that protobuf need not hold copies of them."""

import os
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from ..._native.errors import ModelError

_VARINT, _SIZED, _FIXED_WIDTHS = 0, 2, {1: 8, 5: 4}
_GRAPH, _INITIALIZER, _RAW_DATA = 7, 5, 9
_LEAST_WORTH_SKIPPING, _LONGEST_VARINT, _READ_AHEAD = 256, 10, 1024


class Extent(NamedTuple):
    start: int
    stop: int


def without_weights(file: BinaryIO) -> tuple[bytes, list[Extent | None]]:
    """The model less its larger initializers' raw data, and where each initializer's lies."""
    extents: list[Extent | None] = []

    def copy(message: Extent, path: tuple[int, ...]) -> bytes:
        parts, copied = [], message.start
        for start, content in _sized_fields(file, message, path[0]):
            is_large = content.stop - content.start >= _LEAST_WORTH_SKIPPING
            if path[0] == _INITIALIZER:
                extents.append(None)
            elif path[0] == _RAW_DATA:
                extents[-1] = content if is_large else None
            if is_large or path[0] == _GRAPH:
                parts.append(_read(file, copied, start))
                copied = content.stop
                if path[0] != _RAW_DATA:
                    inner = copy(content, path[1:])
                    parts += [_encoded(path[0] << 3 | _SIZED), _encoded(len(inner)), inner]
        return b"".join([*parts, _read(file, copied, message.stop)])

    return copy(Extent(0, file.seek(0, os.SEEK_END)), (_GRAPH, _INITIALIZER, _RAW_DATA)), extents


def _sized_fields(file: BinaryIO, message: Extent, wanted: int) -> Iterator[tuple[int, Extent]]:
    """Where each field with that number and with a length starts, and its content."""
    start, end = message
    head, origin = b"", start
    while start < end:
        if start + 2 * _LONGEST_VARINT > origin + len(head):
            head, origin = _read(file, start, start + _READ_AHEAD), start
        tag, used = _varint(head, start - origin, origin)
        number, kind = tag >> 3, tag & 7
        if not number or not (kind in (_VARINT, _SIZED) or kind in _FIXED_WIDTHS):
            raise ModelError(f"it is damaged at byte {start}, or is not an ONNX file")
        value, used = (
            (_FIXED_WIDTHS[kind], used) if kind in _FIXED_WIDTHS else _varint(head, used, origin)
        )
        stop = origin + used + (0 if kind == _VARINT else value)
        if stop > end:
            raise ModelError(
                f"it is cut short or damaged: the field at byte {start} needs "
                f"{stop - start} bytes, and {end - start} are left"
            )
        if number == wanted and kind == _SIZED:
            yield start, Extent(origin + used, stop)
        start = stop


def _read(file: BinaryIO, start: int, stop: int) -> bytes:
    file.seek(start)
    return file.read(stop - start)


def _varint(head: bytes, at: int, origin: int) -> tuple[int, int]:
    """The number at that place in `head`, and where it ends. `origin` is where `head` lies."""
    if at < len(head) and head[at] < 128:
        return head[at], at + 1
    value = shift = 0
    for byte in head[at : at + _LONGEST_VARINT]:
        value |= (byte & 127) << shift
        shift, at = shift + 7, at + 1
        if byte < 128:
            return value, at
    raise ModelError(f"it is cut short or damaged at byte {origin + at}")


def _encoded(value: int) -> bytes:
    low = value & 127
    return bytes([low]) if value == low else bytes([low | 128]) + _encoded(value >> 7)
