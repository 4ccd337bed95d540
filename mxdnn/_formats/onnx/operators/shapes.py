"""Operators that measure an array, make one from sizes, or give one another shape."""

import math
from typing import Any, cast

import numpy as np

from ...._ir.dim import Dim, bounds, is_static, maximum, unequal, where
from ...._ir.dispatch import apply
from ...._ir.fresh import holds_values
from ...._ir.guards import awaits_running, mismatch, violated
from ...._ir.op import Data, Tensor
from ...._ir.symbol import Symbol, trace
from ...._native import indexing
from ...._native.errors import ShapeError, UnsupportedError
from ...._ops.arguments import axis_of
from ...._ops.broadcast import Broadcast
from ...._ops.elementwise import elementwise
from ...._ops.sizes import Arange, FromSizes
from ...._ops.views import Reshape, Transpose
from ...._passes.size_folding import sizes_in
from ..arguments import (
    ConstantSymbol,
    axes_of,
    holding,
    in_working_type,
    per_axis,
    positive_axes,
    shape_of,
)
from ..builder import GraphBuilder, ValueInfo, exports
from ..importers import imports
from ..size_arithmetic import INT64

_LONGEST_RANGE = 2**27


@imports("Shape")
def _shape(x: Symbol, *, start: int = 0, end: int | None = None) -> Tensor:
    return holding(x.shape[start:end])


@imports("Size")
def _size(x: Symbol) -> Tensor:
    return holding(x.size)


@exports(FromSizes)
def _write_from_sizes(graph: GraphBuilder, op: FromSizes) -> str:
    count = (len(op.values),)
    if all(isinstance(value, int | Dim) for value in op.values):
        vector = graph.cast(ValueInfo(graph.integers(op.values), count, INT64), op.dtype)
    else:
        entries = (graph.reshape(graph.constant(value), [1]) for value in op.values)
        vector = graph.add("Concat", *entries, axis=0)
    return graph.reshape(ValueInfo(vector, count, op.dtype), op.shape)


@imports("Range")
def _range(start: Symbol, limit: Symbol, delta: Symbol, *, stash_type: int = 1) -> Tensor:
    dtype, known = start.dtype, [sizes_in(x) for x in (start, limit, delta)]
    numbers = [None if values is None else values.item() for values in known]
    if None not in numbers and is_static(numbers):
        first, last, step = cast(list[Any], numbers)
        count = max(math.ceil((last - first) / step), 0)
        if count > _LONGEST_RANGE:
            raise UnsupportedError(f"a range of {count} numbers is too long")
        return ConstantSymbol((first + np.arange(count) * step).astype(dtype))
    if all(isinstance(n, Dim) or (n is not None and n == int(n)) for n in numbers):
        first, last, step = (n if isinstance(n, Dim) else int(n) for n in cast(list[Any], numbers))
        count = -((first - last) // step)
    else:
        # In float32 the difference may round up, and the range would then reach its limit.
        steps = (limit.astype(np.float64) - start.astype(np.float64)) / delta.astype(np.float64)
        count = cast(Data, sizes_in(elementwise("ceil", steps).astype(INT64))).item()
    (y,) = trace(Arange(maximum(count, 0), dtype), [])
    y = y if numbers[2] == 1 else y * delta.reshape(())
    return y if numbers[0] == 0 else y + start.reshape(())


@exports(Arange)
def _write_arange(graph: GraphBuilder, op: Arange) -> str:
    y = graph.add("Range", *map(graph.scalar, (0, op.count, 1)))
    return graph.cast(ValueInfo(y, (op.count,), INT64), op.dtype)


@imports("ConstantOfShape", sizes="shape")
def _constant_of_shape(shape: Data, *, value: Data | None = None) -> Tensor:
    filling = np.zeros((), np.float32) if value is None else in_working_type(value.reshape(()))
    return _expand(ConstantSymbol(filling), shape)


@imports("Expand", sizes="shape")
def _expand(x: Symbol, shape: Data) -> Tensor:
    sizes = (maximum(n, 0) if holds_values(n) else n for n in shape_of("shape", shape))
    return apply(Broadcast(tuple(sizes)), x)


@exports(Broadcast)
def _write_broadcast(graph: GraphBuilder, op: Broadcast, x: ValueInfo) -> str:
    return graph.add("Expand", x, graph.integers(op.shape))


@imports("Reshape", sizes="shape")
def _reshape(x: Symbol, shape: Data, *, allowzero: int = 0) -> Tensor:
    """0 stands for the input's size, and -1 for the rest."""

    def copying(axis: int, size: int) -> int:
        if not isinstance(size, Dim):
            return x.shape[axis] if size == 0 and not allowzero else size
        if x.shape[axis : axis + 1] == (size,):
            return size
        if not awaits_running(size):
            violated(size < (0 if allowzero else 1))
        # If a factor of the input's size is 0, the result is empty either way.
        elif not allowzero and axis < x.ndim and x.size % size != 0:
            return _unless_zero(size, x.shape[axis])
        return size

    sizes = [copying(*each) for each in enumerate(per_axis("shape", shape))]
    unsure = [n for n in sizes if _may_be_negative(n) and x.size % n != 0]
    if unsure:
        rest = 0 if -1 in sizes else x.size // maximum(math.prod(map(abs, sizes)), 1)
        sizes = [maximum(where(unequal(n, -1), n, rest), 0) if n in unsure else n for n in sizes]
    return x.reshape(sizes)


def _may_be_negative(size: int) -> bool:
    return isinstance(size, Dim) and size.bounds[0] < 0 and awaits_running(size)


def _unless_zero(size: int, otherwise: int) -> int:
    replacement = otherwise * (1 - unequal(size, 0))
    return maximum(size, replacement) if bounds(size)[0] >= 0 else size + replacement


@imports("Flatten")
def _flatten(x: Symbol, *, axis: int = 1) -> Tensor:
    axis = axis if axis == x.ndim else axis_of(x.shape, axis)
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@imports("Squeeze", static="axes")
def _squeeze(x: Symbol, axes: Any = None) -> Tensor:
    dropped = axes_of(axes, x.ndim) or [a for a, size in enumerate(x.shape) if not unequal(size, 1)]
    if any(mismatch(x.shape[axis], 1) for axis in dropped):
        raise ShapeError(f"axes={dropped} of shape {x.shape} do not all have size 1")
    return x.reshape([size for axis, size in enumerate(x.shape) if axis not in dropped])


@imports("Unsqueeze", static="axes")
def _unsqueeze(x: Symbol, axes: Any) -> Tensor:
    ndim = x.ndim + len(per_axis("axes", axes))
    added, sizes = positive_axes(axes, ndim), iter(x.shape)
    return x.reshape([1 if axis in added else next(sizes) for axis in range(ndim)])


@exports(Reshape)
def _write_reshape(graph: GraphBuilder, op: Reshape, x: ValueInfo) -> str:
    return graph.reshape(x, graph.result.shape if 0 in graph.result.shape else op.shape)


@imports("Transpose")
def _transpose(x: Symbol, *, perm: list[int] | None = None) -> Tensor:
    return x.transpose(perm)


@exports(Transpose)
def _write_transpose(graph: GraphBuilder, op: Transpose, x: ValueInfo) -> str:
    order = indexing.permutation(op.axes, x.ndim)
    return graph.add("Transpose", x, perm=order) if order else x.name
