"""The public arithmetic on two arrays, either of which may be a Python number."""

import functools
from typing import Any

import numpy as np

from .._ir import dtypes
from .._ir.dispatch import apply, call
from .._ir.op import DType, Tensor
from .._ir.symbol import implements
from .._native.array import as_array
from .._native.dispatch import Traced
from .._native.errors import ParameterError
from .elementwise import Elementwise

__all__ = ["add", "divide", "maximum", "minimum", "multiply", "power", "subtract"]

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


def _binary(kind: str, a: Any, b: Any, out: Any, req: str) -> Tensor:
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


implements(np.negative)(functools.partial(multiply, b=-1))
