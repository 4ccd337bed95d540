"""Masks that follow from positions. They are made of other operators, on symbols."""

import numpy as np

from .._ir.op import DType, Tensor
from .._ir.symbol import trace
from .arguments import axis_of
from .elementwise import elementwise
from .sizes import Arange

INT64: DType = np.dtype(np.int64)


def positions(count: int, axis: int, ndim: int) -> Tensor:
    """The integers below `count`, along one of `ndim` axes."""
    (numbers,) = trace(Arange(count, INT64), [])
    return numbers.reshape([count if n == axis % ndim else 1 for n in range(ndim)])


def one_hot(indices: Tensor, depth: int, axis: int = -1) -> Tensor:
    """True at each index along a new axis, and nowhere for one that is negative or too large."""
    axis = axis_of((*indices.shape, depth), axis)
    column = indices.reshape((*indices.shape[:axis], 1, *indices.shape[axis:]))
    return elementwise("equal", column.astype(INT64), positions(depth, axis, column.ndim))


def diagonals(rows: int, columns: int) -> Tensor:
    """The diagonal that each cell of a matrix lies on: 0 for the main one, and more above it."""
    return positions(columns, 1, 2) - positions(rows, 0, 2)


def is_zero(x: Tensor) -> Tensor:
    return elementwise("equal", x, np.zeros((), x.dtype))


def filled_where(mask: Tensor, value: float, x: Tensor) -> Tensor:
    return elementwise("where", mask, np.array(value, x.dtype), x)
