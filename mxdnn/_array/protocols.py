"""Handing LayoutArrays to NumPy's ufuncs and functions, and bringing their writes back."""

import inspect
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from .._ir.op import FLOAT32, Data
from .._native.array import Array, as_array
from .._native.dispatch import Traced
from .._ops import arithmetic, matmul

# The ufuncs whose native results equal NumPy's, NaN and all, or differ in rounding only.
_NATIVE: dict[np.ufunc, Callable[..., Any]] = {
    np.add: arithmetic.add,
    np.subtract: arithmetic.subtract,
    np.multiply: arithmetic.multiply,
    np.divide: arithmetic.divide,
    np.matmul: matmul.matmul,
}
# Whatever their type, these give LayoutArrays, so that `a + b` is always one.
_ARITHMETIC = {*_NATIVE, np.negative, np.positive, np.power}
_WRITE_THEIR_FIRST = {
    np.copyto: "dst",
    np.fill_diagonal: "a",
    np.place: "arr",
    np.put: "a",
    np.put_along_axis: "arr",
    np.putmask: "a",
}
# NumPy writes these with an array's methods alone, so they make views of any layout.
_NEED_NO_MEMORY = {
    *(np.shape, np.ndim, np.size, np.reshape, np.transpose, np.swapaxes, np.moveaxis),
    *(np.rollaxis, np.squeeze, np.flip, np.split, np.array_split),
}
_lookups = threading.local()


def readable(array: Any) -> Data:
    """The values, shared where they can be. Unlike `np.asarray` it keeps packed weights valid."""
    shared: Data | None = array._share(False)
    return array.to_numpy() if shared is None else shared


def decline_struct(array: Any) -> Any:
    """`__array_struct__`, which NumPy asks for just before `__array_interface__`."""
    _lookups.latest = _lookup_of(array)
    raise AttributeError("__array_struct__")


def interface(array: Any) -> dict[str, Any]:
    """A read-only description, for libraries that know no other way to take an array.

    NumPy is sent on to `__array__`, which alone can track writes and honour `copy`.
    """
    if vars(_lookups).pop("latest", None) == _lookup_of(array):
        raise AttributeError("__array_interface__")
    values = readable(array)
    # With no strides, Pillow would ask for a buffer, and not for `tobytes`.
    described = {**values.__array_interface__, "strides": values.strides}
    if values.base is None:  # a copy, which only this dict keeps alive
        described["data"] = values.reshape(-1).view(np.uint8).data.toreadonly()
    return described


def _lookup_of(array: Any) -> tuple[int, int, int]:
    """The array, and the instruction that asks for a property of it."""
    caller: Any = inspect.currentframe()
    caller = caller.f_back.f_back
    return id(array), id(caller), caller.f_lasti if caller else 0


def are_known(types: Iterable[type], *others: type) -> bool:
    """Whether `__array_function__` should answer, and not leave that to another library."""
    return all(issubclass(kind, (Array, np.ndarray, *others)) for kind in types)


def outline(array: Any) -> Data:
    """A NumPy array of the same shape that takes no memory."""
    return np.broadcast_to(False, array.shape)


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
        # Any other array among the arguments may be an `out`.
        convert = np.asarray if any(isinstance(item, Array) for item in args) else readable
        return _run(getattr(np.ndarray, name), (self, *args), kwargs, [kwargs.get("out")], convert)

    method.__name__, method.__doc__ = name, f"As `numpy.ndarray.{name}`."
    return method


def run_ufunc(
    ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    if any(isinstance(item, Traced) for item in inputs):
        return NotImplemented
    outs = options.get("out", ())
    plain = method == "__call__" and ufunc in _NATIVE and options.keys() <= {"out"}
    if (
        plain
        and all(map(_is_float32, (*inputs, *outs)))
        and not _broadcasts_to_out(ufunc, inputs, outs)
    ):
        return _NATIVE[ufunc](*inputs, out=outs[0] if outs else None)
    written = [inputs[0]] if method == "at" else list(outs)
    result = _run(getattr(ufunc, method), inputs, options, written, readable)
    is_arithmetic = method == "__call__" and ufunc in _ARITHMETIC and not outs
    return as_array(result) if is_arithmetic and _is_numeric(result) else result


def run_function(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    implementation = getattr(function, "_implementation", function)
    if function in _NEED_NO_MEMORY:
        return implementation(*args, **kwargs)
    if function is np.ravel and len(args) == 1 and not kwargs:
        return args[0].ravel()
    if function is np.expand_dims and args:
        return args[0].reshape(implementation(outline(args[0]), *args[1:], **kwargs).shape)
    written = [kwargs.get("out")]
    if function in _WRITE_THEIR_FIRST:
        written.append(args[0] if args else kwargs.get(_WRITE_THEIR_FIRST[function]))
    # The result may be a view that the caller writes through, so the arguments are exported.
    return _run(implementation, args, kwargs, written, np.asarray)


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

        lent: dict[int, tuple[Any, Data]] = dict(targets)

        def lend(array: Any) -> Data:
            if id(array) not in lent:
                lent[id(array)] = array, convert(array)
            return lent[id(array)][1]

        result = function(
            *unwrapped(args, lend), **{k: unwrapped(v, lend) for k, v in kwargs.items()}
        )

    def restore(part: Any) -> Any:
        for key, (array, values) in lent.items():
            if part is values:
                # NumPy returns what it writes to, such as an `out` that was given by position.
                is_stray_copy = key not in targets and values.flags.owndata
                if is_stray_copy and values.tobytes() != array.tobytes():
                    array.copy_from(values)
                return array
        return part

    return tuple(map(restore, result)) if type(result) is tuple else restore(result)


def _is_numeric(item: Any) -> bool:
    return type(item) is np.ndarray and item.dtype.kind in "biufcV"


def _is_float32(item: Any) -> bool:
    if isinstance(item, Array | np.float32) or type(item) is np.ndarray:
        return bool(item.dtype == FLOAT32)
    return type(item) in (int, float)


def _broadcasts_to_out(ufunc: np.ufunc, inputs: tuple[Any, ...], outs: tuple[Any, ...]) -> bool:
    """Whether the result must be broadcast to fill `out`, which only NumPy does."""
    if not outs or ufunc is np.matmul:
        return False
    return all(getattr(item, "shape", ()) != outs[0].shape for item in inputs)
