"""What importers share for reading a node's inputs and attributes."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..._array.creation import asarray, empty
from ..._ir import dtypes
from ..._ir.dim import Dim, is_static
from ..._ir.guards import violated
from ..._ir.op import Data, DType, Tensor
from ..._ir.symbol import Symbol, lift
from ..._native.errors import ParameterError, UnsupportedError
from ..._native.layout import MAX_AXES
from ..._ops.arguments import LARGEST
from ..._ops.sizes import from_sizes
from .package import messages

FLOAT, FLOAT16, INT64 = 1, 10, 7
"""ONNX's codes for these types."""


_TYPE_NAMES = "- float32 uint8 int8 uint16 int16 int32 int64 - bool float16 float64 uint32 uint64"


_TYPES = {code: np.dtype(name) for code, name in enumerate(_TYPE_NAMES.split()) if name != "-"}


class ConstantSymbol(Symbol):
    """A leaf that is no parameter, so that an importer may rely on its value."""

    __slots__ = ("value",)

    def __init__(self, value: Data, name: str | None = None, *, is_half: bool = False) -> None:
        """`is_half` tells that it has only the digits of a float16, whatever its type here."""
        # mxdnn caches what it derives from an array only if it owns that array.
        owned = empty(np.shape(value), asarray(value).dtype)
        np.asarray(owned)[...] = value  # `array` would make a plan for each shape
        leaf = lift(owned, name)._node
        leaf.is_literal, leaf.is_half = True, is_half
        super().__init__(leaf)
        self.value = value


def holding(values: ArrayLike, dtype: DTypeLike = np.int64, *, is_half: bool = False) -> Symbol:
    """A symbol for an array of numbers, of which some may be Dims."""
    items = np.array(values, object)
    if is_static(items.flat):
        return ConstantSymbol(items.astype(dtype), is_half=is_half)
    return from_sizes(list(items.flat), items.shape, np.dtype(dtype))


def scalar(symbol: Symbol | None) -> Any:
    """A constant's one number. Anything else gives None."""
    return symbol.value.item() if isinstance(symbol, ConstantSymbol) and symbol.size == 1 else None


def listed(value: Any) -> list[Any]:
    """An attribute, or the input that replaced it, as Python numbers."""
    return [] if value is None else list(np.ravel(value).tolist())


def element_type(code: int, owner: str) -> DType:
    if code not in _TYPES:
        names = {number: name for name, number in messages().TensorProto.DataType.items()}
        raise UnsupportedError(
            f"{owner} has ONNX's element type {names.get(code, code)}, which is not supported"
        )
    return _TYPES[code]


def in_working_type(value: Data) -> Data:
    return value.astype(dtypes.working(value.dtype), copy=False)


def one_of(attribute: str, value: Any, *supported: Any) -> None:
    if value not in supported:
        raise UnsupportedError(f"{attribute}={value!r} is not supported")


def positive_axes(axes: Any, ndim: int) -> list[int]:
    numbers = listed(axes)
    are_in_range = all(-ndim <= axis < ndim for axis in numbers)
    if not are_in_range or len({axis % ndim for axis in numbers}) < len(numbers):
        raise ParameterError(f"axes={numbers}, expected different axes among {ndim}")
    return [axis % ndim for axis in numbers]


def per_axis(name: str, value: Any, each: int = 1) -> list[Any]:
    """The length is checked first, as a few bytes of a file can compute a list of any length."""
    if (count := np.size(value)) > each * MAX_AXES:
        raise ParameterError(f"{name} has {count} entries, but arrays have up to {MAX_AXES} axes")
    return listed(value)


def axes_of(value: Any, ndim: int) -> list[int]:
    return positive_axes(per_axis("axes", value), ndim)


def shape_of(name: str, value: Any) -> tuple[int, ...]:
    return sizes_of(name, per_axis(name, value))


def sizes_of(name: str, value: Any) -> tuple[int, ...]:
    sizes = tuple(listed(value))
    if not all(isinstance(n, int | Dim) and not violated((n < 0) + (n > LARGEST)) for n in sizes):
        raise ParameterError(f"{name}={list(sizes)}, expected sizes from 0 to {LARGEST}")
    return sizes


def sliced(x: Symbol, items: dict[int, Any]) -> Tensor:
    return x[tuple(items.get(axis, slice(None)) for axis in range(max(items) + 1))] if items else x
