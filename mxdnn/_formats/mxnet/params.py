"""Parameter files of either format, as NumPy arrays or as a model's own."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ..._array.creation import array, asarray, empty
from ..._array.layout_array import LayoutArray
from ..._array.protocols import writable
from ..._ir import dtypes
from ..._ir.op import Data
from ..._native.errors import ModelError
from ..files import Kind, kind_of, opened
from . import records
from .stored import StoredArray

# Sparse and compressed arrays are larger than their file, but a damaged size must not be believed.
_GROWTH, _ALLOWANCE = 1024, 256 << 20

_Value = TypeVar("_Value")


@contextmanager
def contents(path: Path) -> Iterator[dict[str, StoredArray] | list[StoredArray]]:
    """The file's arrays, which can be read until the block ends."""
    kind = kind_of(path)
    with opened(path) as file:
        if kind is Kind.PARAMS:
            arrays = records.index(file)
        elif kind is Kind.ARCHIVE:
            from . import archive  # zipfile is slow to import

            arrays = archive.index(file)
        else:
            raise ModelError(f"it is {kind.value}, expected {Kind.PARAMS.value}")
        total = sum(a.nbytes for a in (arrays.values() if isinstance(arrays, dict) else arrays))
        if total > _ALLOWANCE + _GROWTH * (size := path.stat().st_size):
            raise ModelError(f"its {size:,} bytes claim to hold {total:,}, which is over the limit")
        yield arrays


@contextmanager
def named_contents(path: Path) -> Iterator[dict[str, StoredArray]]:
    with contents(path) as arrays:
        if isinstance(arrays, list):
            raise ModelError("its arrays have no names; read it with load_params and pass a dict")
        yield without_prefixes(arrays)


def read(path: Path) -> dict[str, Data] | list[Data]:
    with contents(path) as arrays:
        if isinstance(arrays, list):
            return [stored.read() for stored in arrays]
        return {name: stored.read() for name, stored in arrays.items()}


def without_prefixes(arrays: Mapping[str, _Value]) -> dict[str, _Value]:
    return {
        name[4:] if name.startswith(("arg:", "aux:")) else name: value
        for name, value in arrays.items()
    }


def owned(value: Any) -> LayoutArray:
    """A model's own copy, in which 16-bit floats are float32. A file is read straight into it."""
    if isinstance(value, StoredArray):
        if value.dtype != np.float16 and value.nbytes:
            result = empty(value.shape, value.dtype)
            with writable(result) as memory:
                value.read_into(memory)
            return result
        value = value.read()
    source = asarray(value)
    return array(source, dtypes.working(source.dtype))
