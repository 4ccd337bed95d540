"""The parameters of MXNet 2: NumPy's npz, with a folder of arrays for each sparse one."""

import math
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import numpy as np

from ..._ir.op import Data
from ..._native.errors import Error, ModelError
from .stored import MOST_AXES, StoredArray, checked_shape, compressed_rows, row_sparse

_FORMAT, _LONGEST_FORMAT = "/format.npy", 1024
_HEADER_READERS = {
    (1, 0): np.lib.format.read_array_header_1_0,
    (2, 0): np.lib.format.read_array_header_2_0,
}
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(ValueError, TypeError, LookupError, SyntaxError, tokenize.TokenError),
)


@contextmanager
def _unzipping() -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except _DAMAGE as error:
        raise ModelError(f"it is a truncated or damaged npz archive ({error})") from None


def index(file: BinaryIO) -> dict[str, StoredArray] | list[StoredArray]:
    with _unzipping():
        archive = zipfile.ZipFile(file)
        if others := [name for name in archive.namelist() if not name.endswith((".npy", "/"))]:
            raise ModelError(
                f"it is a zip archive that holds {others[0]!r}, not only arrays; "
                "unpack it, or if it is a PyTorch file, export the model to ONNX"
            )
        formats = [name for name in archive.namelist() if name.endswith(_FORMAT)]
        members = [m for m in archive.infolist() if not m.filename.endswith(("/", _FORMAT))]
        arrays = {m.filename.removesuffix(".npy"): _member(archive, m) for m in members}
        for member in formats:
            # MXNet writes an invalid header there, so only the word at the end is read.
            with archive.open(member) as form:
                name = member.removesuffix(_FORMAT)
                arrays[name] = _sparse(arrays, name, form.read(_LONGEST_FORMAT))
    unnamed = [f"arr_{position}" for position in range(len(arrays))]
    return [arrays[name] for name in unnamed] if arrays and set(unnamed) == set(arrays) else arrays


def _member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> StoredArray:
    with archive.open(member) as file, warnings.catch_warnings(action="ignore"):
        shape, is_fortran, dtype = _HEADER_READERS[np.lib.format.read_magic(file)](file)
        start = file.tell()
    if dtype.kind not in "biuf":
        raise ModelError(f"{member.filename!r} holds {dtype}, expected numbers")
    nbytes = math.prod(checked_shape(shape)) * dtype.itemsize
    if start + nbytes > member.file_size:
        raise ModelError(f"it is damaged: {member.filename!r} is too short for its shape {shape}")

    def read_into(array: Data) -> None:
        with _unzipping(), archive.open(member) as file:
            values = np.frombuffer(file.read(start + nbytes), dtype, offset=start)
            array[...] = values.reshape(shape, order="F" if is_fortran else "C")

    return StoredArray(shape, dtype.newbyteorder("="), read_into)


def _sparse(arrays: dict[str, StoredArray], name: str, form: bytes) -> StoredArray:
    """Takes the parts of a sparse array out of `arrays`."""
    sizes, values, indices = (arrays.pop(f"{name}/{part}") for part in ("shape", "data", "indices"))
    if sizes.nbytes > 8 * MOST_AXES or sizes.dtype.kind not in "iu":
        raise ModelError(f"it is damaged: sparse array {name!r} has no valid shape")
    shape = checked_shape(tuple(sizes.read().tolist()))
    if form.endswith(b"csr"):
        return compressed_rows(shape, values, arrays.pop(f"{name}/indptr"), indices)
    if form.endswith(b"row_sparse"):
        return row_sparse(shape, values, indices)
    raise ModelError(f"sparse array {name!r} is in neither of MXNet's formats")
