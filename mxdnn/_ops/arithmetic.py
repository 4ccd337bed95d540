"""Public arithmetic and selection on arrays, any of which may be a Python number."""

import functools
import math
from typing import Any

import numpy as np

from .._ir import dtypes
from .._ir.dispatch import apply, call
from .._ir.op import DType, Tensor
from .._ir.symbol import implements
from .._native.array import as_array
from .._native.dispatch import Traced
from .._native.errors import ParameterError, UnsupportedError
from .elementwise import Elementwise, elementwise
from .functions import FUNCTIONS

__all__ = ["add", "clip", "divide", "maximum", "minimum", "multiply", "power", "subtract", "where"]

_PYTHON_NUMBERS = (bool, int, float, complex)


def _weak(scalar: complex, other: Any) -> Any:
    """A Python number takes the type of the array that it meets."""
    if isinstance(other, Traced):
        return other._weak(scalar)
    return _scalar_array(as_array(other).dtype, scalar, scalar or str(scalar))


@functools.lru_cache(256, typed=True)
def _scalar_array(partner: DType, scalar: complex, _sign_of_zero: object) -> Any:
    try:
        return as_array(np.array(scalar, dtypes.with_scalar(partner, scalar)))
    except OverflowError as error:
        raise ParameterError(str(error)) from None


def _binary(kind: str, a: Any, b: Any, out: Any = None, req: str = "write") -> Tensor:
    if type(b) in _PYTHON_NUMBERS:
        b = _weak(b, a)
    elif type(a) in _PYTHON_NUMBERS:
        a = _weak(a, b)
    return call(kind, Elementwise, (a, b), (kind,), out, req)


@implements(np.add)
def add(a: Any, b: Any, *, out: Any = None, req: str = "write") -> Tensor:
    """`a + b`, with NumPy's broadcasting."""
    return _binary("add", a, b, out, req)


@implements(np.subtract)
def subtract(a: Any, b: Any, *, out: Any = None, req: str = "write") -> Tensor:
    """`a - b`, with NumPy's broadcasting."""
    return _binary("subtract", a, b, out, req)


@implements(np.multiply)
def multiply(a: Any, b: Any, *, out: Any = None, req: str = "write") -> Tensor:
    """`a * b`, with NumPy's broadcasting."""
    return _binary("multiply", a, b, out, req)


@implements(np.divide)
def divide(a: Any, b: Any, *, out: Any = None, req: str = "write") -> Tensor:
    """`a / b`, with NumPy's broadcasting."""
    return _binary("divide", a, b, out, req)


@implements(np.maximum)
def maximum(a: Any, b: Any, *, out: Any = None, req: str = "write") -> Tensor:
    """The larger of each pair, with NumPy's broadcasting."""
    return _binary("maximum", a, b, out, req)


@implements(np.minimum)
def minimum(a: Any, b: Any, *, out: Any = None, req: str = "write") -> Tensor:
    """The smaller of each pair, with NumPy's broadcasting."""
    return _binary("minimum", a, b, out, req)


@implements(np.power)
def power(a: Any, b: Any, *, out: Any = None, req: str = "write") -> Tensor:
    """`a ** b`, with NumPy's broadcasting."""
    if type(b) is int and b == 2 and isinstance(a, Traced):  # for its cheaper gradient
        return apply(Elementwise("square"), a, out=out, req=req)
    return _binary("power", a, b, out, req)


def where(condition: Any, a: Any, b: Any, *, out: Any = None, req: str = "write") -> Tensor:
    """`a` where `condition` is not zero and `b` elsewhere, with NumPy's broadcasting."""
    if type(b) in _PYTHON_NUMBERS:
        b = _weak(b, a)
    elif type(a) in _PYTHON_NUMBERS:
        a = _weak(a, b)
    return call("where", Elementwise, (condition, a, b), ("where",), out, req)


def clip(x: Any, low: Any, high: Any, *, out: Any = None, req: str = "write") -> Tensor:
    """`minimum(maximum(x, low), high)`. A bound is a number, an array, or None for no bound."""
    x = x if isinstance(x, Traced) or hasattr(x, "dtype") else as_array(x)
    dtype = x.dtype if getattr(x, "_spec", True) else None  # a variable has none yet
    if dtype is not None and dtype.kind in "iu":  # the type need not hold a bound beyond its range
        low = None if type(low) is int and low <= np.iinfo(dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(dtype).max else high
    limits = -math.inf if low is None else low, math.inf if high is None else high
    are_fixed = all(type(limit) in (int, float) for limit in limits) and limits[0] <= limits[1]
    if are_fixed and dtype is not None and dtypes.is_floating(dtype):
        return call("clip", Elementwise, (x,), ("clip", tuple(map(float, limits))), out, req)
    bounds = [
        _weak(b, x) if type(b) in _PYTHON_NUMBERS else b for b in (low, high) if b is not None
    ]
    kind = "clamp" if len(bounds) == 2 else "minimum" if low is None else "maximum"
    return call("clip", Elementwise, (x, *(bounds or [x])), (kind,), out, req)


@implements(np.where)
def _numpy_where(condition: Any, *choices: Any) -> Tensor:
    if len(choices) != 2:
        raise UnsupportedError("np.where can be traced only with a condition and two choices")
    return where(condition, *choices)


@implements(np.clip)
def _numpy_clip(
    a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Tensor:
    return clip(a, min if a_min is None else a_min, max if a_max is None else a_max)


implements(np.negative)(functools.partial(multiply, b=-1))
for _kind, _function in FUNCTIONS.items():
    if isinstance(_ufunc := _function.value, np.ufunc) and _function.dtype is None:
        implements(_ufunc)(functools.partial(_binary if _ufunc.nin == 2 else elementwise, _kind))
