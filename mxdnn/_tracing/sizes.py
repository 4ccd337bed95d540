"""Integers that depend on the sizes of a graph's arrays, and how to find one from its values."""

import itertools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._ir.dim import maximum, minimum
from .._ir.immutable import immutable
from .._ir.op import Data

Integer: TypeAlias = "int | Size"

_FUNCTIONS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "multiply": operator.mul,
    "divide": operator.floordiv,
    "remainder": operator.mod,
    "maximum": maximum,
    "minimum": minimum,
}
_NEUTRAL = {"add": 0, "multiply": 1, "divide": 1}
_PERIODS = (2, 3, 4, 8, 16, 32, 64, 128)
_DIVISORS = (*range(1, 17), 20, 32, 64, 100, 128)


@immutable
class Size:
    """A function of two operands, or the "axis" that (step, output, axis) names in a template."""

    kind: str
    operands: tuple[Any, ...]

    def value(self, axis_size: Callable[[int, int, int], int]) -> int:
        """A Dim, where the axes are free."""
        if self.kind == "axis":
            return axis_size(*self.operands)
        values = (n.value(axis_size) if isinstance(n, Size) else n for n in self.operands)
        return _FUNCTIONS[self.kind](*values)

    def __add__(self, other: Integer) -> Integer:
        return _applied("add", self, other)

    def __mul__(self, other: Integer) -> Integer:
        return _applied("multiply", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Integer) -> Integer:
        return self + other * -1

    def __floordiv__(self, other: Integer) -> Integer:
        return _applied("divide", self, other)

    def __mod__(self, other: Integer) -> Integer:
        return _applied("remainder", self, other)


def _applied(kind: str, a: Integer, b: Integer) -> Integer:
    """A plain integer wherever that can be known."""
    if not isinstance(a, Size) and not isinstance(b, Size):
        return _FUNCTIONS[kind](a, b)
    return a if b == _NEUTRAL.get(kind) else Size(kind, (a, b))


def fit(values: Sequence[int], axes: Mapping[tuple[int, ...], Size]) -> "Integer | None":
    """The simplest expression that gives `values`, from axes with their sizes on the same trials.

    Of equally simple ones, that of the earlier axes wins.
    """
    if tuple(values) in axes:
        return axes[tuple(values)]
    if max(map(abs, values)) >= 2**40:
        return None
    target = np.array(values)
    terms: _Terms = [(size, np.array(trials)) for trials, size in axes.items()]
    for family, divisors in itertools.product((_simple, _periodic), (_DIVISORS[:2], _DIVISORS[2:])):
        for term, trials in family(terms):
            if (affine := _affine(trials, target, divisors)) is not None:
                slope, offset, divisor = affine
                return _applied("divide", term * slope + offset, divisor)
    return None


_Terms: TypeAlias = Sequence[tuple[Size, Data]]


def _simple(terms: _Terms) -> Iterator[tuple[Integer, Data]]:
    yield from terms
    for (a, m), (b, n) in itertools.combinations_with_replacement(terms, 2):
        yield from ((a * b, m * n), (a - b, m - n), (a + b, m + n))
        yield _applied("minimum", a, b), np.minimum(m, n)
        yield _applied("maximum", a, b), np.maximum(m, n)
    for (a, m), (b, n), (c, k) in itertools.combinations(terms[:8], 3):
        yield a * b * c, m * n * k


def _periodic(terms: _Terms) -> Iterator[tuple[Integer, Data]]:
    for period, (a, m), shift in itertools.product(_PERIODS, terms, (0, -1)):
        yield (a + shift) % period, (m + shift) % period
        yield (a + shift) // period, (m + shift) // period


def _affine(x: Data, y: Data, divisors: Sequence[int]) -> tuple[int, int, int] | None:
    """Integers for which `y == (x * slope + offset) // divisor`."""
    low, high = x.argmin(), x.argmax()
    if x[low] == x[high]:
        return None
    gradient = (y[high] - y[low]) / (x[high] - x[low])
    for divisor in divisors:
        slope = round(gradient * divisor)
        residues = y * divisor - x * slope
        least, most = int(residues.max()), int(residues.min()) + divisor - 1
        if least <= most:
            return slope, min(max(0, least), most), divisor
    return None
