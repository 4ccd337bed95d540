"""Checks of single arguments. Each message gives the name, the value and what was expected."""

import math
from collections.abc import Collection
from typing import Any, TypeGuard

import numpy as np

from .._ir.dim import Dim
from .._ir.guards import mismatch, violated
from .._ir.op import Shape, Spec
from .._native.errors import ParameterError, ShapeError

LARGEST = 2**31 - 1


def is_sequence(value: object) -> TypeGuard[Any]:
    return isinstance(value, list | tuple | range) or (
        isinstance(value, np.ndarray) and value.ndim > 0
    )


def _scalar(value: object) -> object:
    return value[()] if isinstance(value, np.ndarray) and value.ndim == 0 else value


def integer(name: str, value: object, least: int = -LARGEST, *, within: object = None) -> int:
    """`within` is the sequence that the value came from, which the message shows instead."""
    if type(value) is int and least <= value <= LARGEST:
        return value
    item = _scalar(value)
    if isinstance(item, Dim) and not violated(item < least):
        return item
    shown = f"{name}={value if within is None else within!r}"
    noun = "an integer" if within is None else "integers"
    if isinstance(item, bool) or not isinstance(item, int | np.integer):
        raise ParameterError(f"{shown}, expected {noun}")
    if item < least:
        raise ParameterError(f"{shown}, expected {noun} of at least {least}")
    if item > LARGEST:
        raise ParameterError(f"{shown}, expected {noun} of at most {LARGEST}")
    return int(item)


def number(name: str, value: object, *, finite: bool = True) -> float:
    item = _scalar(value)
    if isinstance(item, int | float | np.integer | np.floating) and not isinstance(item, bool):
        result = float(item) if not isinstance(item, int) or abs(item) < 2**1023 else math.nan
        if math.isfinite(result) or (math.isinf(result) and not finite):
            return result
    raise ParameterError(f"{name}={value!r}, expected a {'finite ' * finite}number")


def positive(name: str, value: object, *, or_zero: bool = False) -> float:
    result = number(name, value)
    if result < 0 or (result == 0 and not or_zero):
        raise ParameterError(f"{name}={value!r}, expected {'0 or ' * or_zero}a positive number")
    return result


def fraction(name: str, value: object) -> float:
    if not 0 <= (result := number(name, value)) <= 1:
        raise ParameterError(f"{name}={value!r}, expected a number from 0 to 1")
    return result


def flag(name: str, value: object) -> bool:
    if not isinstance(value, int | np.integer | np.bool_) or value not in (0, 1):
        raise ParameterError(f"{name}={value!r}, expected True or False")
    return bool(value)


def choice(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ParameterError(f"{name}={value!r}, expected one of {', '.join(choices)}")
    return str(value)


def axis_of(shape: Shape, axis: int) -> int:
    """The axis counted from the front."""
    if not -len(shape) <= axis < len(shape):
        raise ShapeError(f"axis={axis} is out of range for an input of shape {shape}")
    return axis % len(shape)


def require_axes(name: str, array: Spec, least: int, meaning: str) -> None:
    if array.ndim < least:
        raise ShapeError(f"{name} has shape {array.shape}, expected {meaning}")


def require_shape(name: str, array: Spec | None, shape: Shape, reason: str) -> None:
    if array is not None and mismatch(array.shape, shape):
        raise ShapeError(f"{name} has shape {array.shape}, expected {shape}, {reason}")


def has_empty_axis(sizes: Shape) -> bool:
    """For checks; a free axis is assumed not to be empty."""
    return any(violated(size < 1) for size in sizes)


def along(axis: int, ndim: int) -> Shape:
    """The shape that makes a vector broadcast along `axis`."""
    return tuple(-1 if position == axis else 1 for position in range(ndim))


def all_but(axis: int, ndim: int) -> tuple[int, ...]:
    return tuple(position for position in range(ndim) if position != axis)
