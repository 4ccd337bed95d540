"""The arrays that an executor or a model holds by name."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any
from weakref import WeakValueDictionary

from .._array.creation import array, asarray
from .._array.layout_array import LayoutArray
from .._native.array import Array
from .._native.errors import ParameterError, ShapeError


def held(value: Any) -> LayoutArray:
    """A LayoutArray as it is, so that writes to it are followed, and a copy of anything else."""
    return value if isinstance(value, LayoutArray) else array(value)


def root_of(array: Array) -> int:
    return id(array if array._root is None else array._root)


def identity(array: Array) -> Hashable:
    """The same for an array and for each view that has its elements in its order."""
    return root_of(array), array.shape, array._view


class _RowMajor:
    """Pickles as a row-major copy of an array."""

    def __init__(self, source: LayoutArray) -> None:
        self._source = source

    def __reduce__(self) -> tuple[Any, ...]:
        return self._source.to_default().__reduce__()


_being_pickled: WeakValueDictionary[int, _RowMajor] = WeakValueDictionary()


def for_pickling(param: LayoutArray) -> object:
    """One object for each array, so that the models and optimisers in a pickle share it.

    A view goes with its base: a function may use `w.T` while an optimiser holds `w`.
    """
    if (base := param.base) is not None and param.size and base._storage.shape == base.shape:
        return {"base": for_pickling(base), "view": (param.shape, *param._view)}
    if param.layout.is_default:
        return param
    return _being_pickled.setdefault(id(param), _RowMajor(param))


def unpickled(stored: Any) -> LayoutArray:
    """The inverse of `for_pickling`."""
    if isinstance(stored, dict):
        return held(stored["base"])._strided(*stored["view"])
    return held(stored)


class NamedArrays(Mapping[str, LayoutArray]):
    """A dict whose keys and shapes are fixed. Assigning to a key writes into its array."""

    def __init__(self, arrays: dict[str, LayoutArray]) -> None:
        self._arrays = arrays

    def __getitem__(self, name: str) -> LayoutArray:
        return self._arrays[name]

    def __setitem__(self, name: str, value: Any) -> None:
        if name not in self._arrays:
            raise ParameterError(f"there is no array named {name!r}")
        target, source = self._arrays[name], asarray(value)
        if source.shape != target.shape:
            raise ShapeError(f"{name!r} has shape {target.shape}, and the value has {source.shape}")
        if source is not target:
            target.copy_from(source)

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __repr__(self) -> str:
        entries = (f"{name!r}: {a.dtype}{list(a.shape)}" for name, a in self._arrays.items())
        return f"{{{', '.join(entries)}}}"
