"""Tells model files apart by their first bytes, and says what a file is when it is none of them."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import field
from enum import Enum
from pathlib import Path
from typing import BinaryIO, Literal, TypeAlias

from .._ir.immutable import immutable
from .._native.errors import Error, ModelError, blame

_HEAD_BYTES = 1024
_SIGNATURES = {
    rb"\Z": "the file is empty",
    rb"\x1f\x8b|BZh|\xfd7zXZ|.{257}ustar": "it is a compressed file or an archive; unpack it first",
    rb"\x80[\x02-\x05]": "it is a pickle, which mxdnn never opens; export the model to ONNX",
    rb"\x89HDF": "it is an HDF5 file; export the model to ONNX",
}
_OPENINGS = {
    "version https://git-lfs": "it is a Git LFS pointer; run `git lfs pull` to get the real file",
    "<": "it is an HTML or XML page, so its download probably failed",
}


class Kind(Enum):
    SYMBOL = "an MXNet symbol"
    PARAMS = "an MXNet parameter file"
    ARCHIVE = "a zip archive"
    ONNX = "an ONNX model"


@immutable
class InMemory:
    """A file's contents, which open as its path would."""

    contents: bytes = field(repr=False)

    def open(self, mode: Literal["rb"]) -> io.BytesIO:
        return io.BytesIO(self.contents)

    def __str__(self) -> str:
        return "the model in memory"


Source: TypeAlias = Path | InMemory


@contextmanager
def reading(path: Source) -> Iterator[None]:
    """Makes each error in the block name the file."""
    try:
        yield
    except Error as error:
        blame(error, str(path))
        raise
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror or error}") from error


@contextmanager
def opened(path: Source) -> Iterator[BinaryIO]:
    with reading(path), path.open("rb") as file:
        yield file


def kind_of(path: Source) -> Kind:
    with opened(path) as file:
        head = file.read(_HEAD_BYTES)
        if head.startswith(b"\x12\x01\0\0"):
            return Kind.PARAMS
        if head.startswith(b"PK"):
            return Kind.ARCHIVE
        if head.startswith(b"\x08"):  # the tag of `ir_version`, which comes first
            return Kind.ONNX
        import json  # which no ONNX file needs

        text = head.decode(json.detect_encoding(head), "replace").lstrip()
        if text.startswith("{"):
            return Kind.SYMBOL
        causes = [cause for start, cause in _OPENINGS.items() if text.startswith(start)]
        causes += [cause for start, cause in _SIGNATURES.items() if re.match(start, head, re.S)]
        raise ModelError(
            causes[0]
            if causes
            else f"it is neither an MXNet nor an ONNX file, or it is cut short; "
            f"it starts with {head[:16]!r}"
        )


def require_onnx_file(path: Source) -> None:
    if (kind := kind_of(path)) is not Kind.ONNX:
        raise ModelError(f"{path}: it is {kind.value}, which only `load` reads, from its path")
