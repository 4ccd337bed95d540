"""Handing LayoutArrays to NumPy's ufuncs and functions, and bringing their writes back."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from .._compile.op import FLOAT32, Data
from .._native.array import Array
from .._native.dispatch import Traced
from .._native.errors import UnsupportedError
from .._ops import arithmetic, matmul

# The ufuncs whose native results equal NumPy's, NaN and all, or differ in rounding only.
_NATIVE: dict[np.ufunc, Callable[..., Any]] = {
    np.add: arithmetic.add,
    np.subtract: arithmetic.subtract,
    np.multiply: arithmetic.multiply,
    np.divide: arithmetic.divide,
    np.matmul: matmul.matmul,
}
_WRITE_THEIR_FIRST = {
    np.copyto: "dst",
    np.fill_diagonal: "a",
    np.place: "arr",
    np.put: "a",
    np.put_along_axis: "arr",
    np.putmask: "a",
}
_MAKE_VIEWS = {np.reshape: "reshape", np.transpose: "transpose"}


def readable(array: Any) -> Data:
    """The values, shared where they can be. Unlike `np.asarray` it keeps packed weights valid."""
    shared: Data | None = array._share(False)
    return array.to_numpy() if shared is None else shared


@contextmanager
def writable(array: Any) -> Iterator[Data]:
    shared: Data | None = array._share(True)
    values = array.to_numpy() if shared is None else shared
    yield values
    if shared is None:
        array.copy_from(values)


def unwrapped(item: Any, convert: Callable[[Any], Data] = readable) -> Any:
    if isinstance(item, Array):
        return convert(item)
    if type(item) in (list, tuple):
        return type(item)(unwrapped(part, convert) for part in item)
    return item


def as_in_numpy(name: str) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return _run(getattr(np.ndarray, name), (self, *args), kwargs, [kwargs.get("out")], readable)

    method.__name__, method.__doc__ = name, f"As `numpy.ndarray.{name}`."
    return method


def run_ufunc(
    ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    if any(isinstance(item, Traced) for item in inputs):
        return NotImplemented
    outs = options.get("out", ())
    plain = method == "__call__" and ufunc in _NATIVE and options.keys() <= {"out"}
    if plain and all(map(_is_float32, (*inputs, *outs))) and not _widens(ufunc, inputs, outs):
        return _NATIVE[ufunc](*inputs, out=outs[0] if outs else None)
    written = [inputs[0]] if method == "at" else list(outs)
    return _run(getattr(ufunc, method), inputs, options, written, readable)


def run_function(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    if function in _MAKE_VIEWS and not kwargs and len(args) <= 2:
        return getattr(args[0], _MAKE_VIEWS[function])(*args[1:])
    written = [kwargs.get("out")]
    if function in _WRITE_THEIR_FIRST:
        written.append(args[0] if args else kwargs.get(_WRITE_THEIR_FIRST[function]))
    # The result may be a view that the caller writes through, so the arguments are exported.
    return _run(getattr(function, "_implementation", function), args, kwargs, written, np.asarray)


def _run(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    written: list[Any],
    convert: Callable[[Any], Data],
) -> Any:
    with ExitStack() as stack:
        targets = {
            id(a): (a, stack.enter_context(writable(a))) for a in written if isinstance(a, Array)
        }

        def lend(array: Any) -> Data:
            return targets[id(array)][1] if id(array) in targets else convert(array)

        result = function(
            *unwrapped(args, lend), **{k: unwrapped(v, lend) for k, v in kwargs.items()}
        )
    owners = {id(values): array for array, values in targets.values()}
    if type(result) is tuple:
        return tuple(owners.get(id(part), part) for part in result)
    return owners.get(id(result), result)


def _is_float32(item: Any) -> bool:
    if isinstance(item, Array | np.float32) or type(item) is np.ndarray:
        return bool(item.dtype == FLOAT32)
    return type(item) in (int, float)


def _widens(ufunc: np.ufunc, inputs: tuple[Any, ...], outs: tuple[Any, ...]) -> bool:
    """Whether the result must be broadcast to fill `out`, which only NumPy does."""
    if not outs or ufunc is np.matmul:
        return False
    return all(getattr(item, "shape", ()) != outs[0].shape for item in inputs)


def require_version(kind: str, version: int, newest: int) -> None:
    if version > newest:
        raise UnsupportedError(
            f"this {kind} was pickled in format {version}, and this mxdnn reads up to {newest}: "
            "upgrade mxdnn"
        )
