"""Operators that select elements by value."""

import numpy as np

from ...._ir.fresh import fresh_size
from ...._ir.op import Tensor
from ...._ir.symbol import Symbol, trace
from ...._native.errors import ShapeError
from ...._ops.arguments import axis_of
from ...._ops.selection import NonZero, Unique, nonzero
from ..arguments import ConstantSymbol, sliced
from ..builder import GraphBuilder, ValueInfo, exports
from ..importers import imports


@imports("NonZero")
def _non_zero(x: Symbol) -> Tensor:
    if isinstance(x, ConstantSymbol):
        return ConstantSymbol(NonZero(0).reference(x.value))
    return nonzero(x)


@exports(NonZero)
def _write_non_zero(graph: GraphBuilder, op: NonZero, x: ValueInfo) -> str:
    mask = graph.cast(x, np.dtype(bool))
    return graph.add("NonZero", mask if x.ndim else graph.reshape(mask, [1]))


@imports("Compress")
def _compress(x: Symbol, condition: Symbol, *, axis: int | None = None) -> Tensor:
    """What lies beyond the shorter of the axis and the condition is dropped."""
    if condition.ndim != 1:
        raise ShapeError(f"the condition has shape {condition.shape}, expected one axis")
    x, axis = _along(x, axis)
    if condition.shape[0] != x.shape[axis]:
        condition = condition[: x.shape[axis]]
    return sliced(x, {axis: _non_zero(condition)[0]})


@imports("Unique", outputs=4)
def _unique(x: Symbol, *, axis: int | None = None, sorted: int = 1) -> Tensor:
    x, axis = _along(x, axis)
    return trace(Unique(fresh_size("unique"), axis, bool(sorted)), [x])


@exports(Unique)
def _write_unique(graph: GraphBuilder, op: Unique, x: ValueInfo) -> list[str]:
    along = {"axis": op.axis} if x.ndim > 1 else {}
    return graph.add_several("Unique", [x], 4, sorted=int(op.is_sorted), **along)


def _along(x: Symbol, axis: int | None) -> tuple[Symbol, int]:
    return (x.reshape(x.size), 0) if axis is None else (x, axis_of(x.shape, axis))
