"""Reductions: sums, means, products, extremes and their positions."""

import builtins
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from .._ir import dtypes
from .._ir.dispatch import apply, call
from .._ir.immutable import immutable
from .._ir.op import FLOAT32, Call, Data, Gradients, Op, Shape, Spec, Tensor
from .._ir.symbol import implements
from .._native.errors import ShapeError
from .arguments import axis_of, flag, has_empty_axis, integer, is_sequence
from .broadcast import Broadcast
from .elementwise import elementwise
from .masks import INT64, filled_where, is_zero

__all__ = ["argmax", "argmin", "max", "mean", "min", "sum"]


@immutable
class Reduce(Op):
    kind: str
    axes: tuple[int, ...] | None = None
    keepdims: bool = False
    if_empty: float | None = None
    """The result for no elements, if it is not to be NumPy's."""

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.kind

    def reduced(self, shape: Shape) -> tuple[int, ...]:
        if self.axes is None:
            return tuple(range(len(shape)))
        axes = tuple(axis_of(shape, axis) for axis in self.axes)
        if len(set(axes)) < len(axes):
            raise ShapeError(f"axis={self.axes} names an axis of shape {shape} twice")
        return axes

    def kept_shape(self, shape: Shape) -> Shape:
        return _without(shape, self.reduced(shape), keepdims=True)

    def infer(self, x: Spec) -> Spec:
        axes = self.reduced(x.shape)
        dtype = dtypes.quotient(x.dtype) if self.kind == "mean" else x.dtype
        if self.kind == "sum" and dtype.kind in "biu":
            dtype = np.zeros(0, dtype).sum().dtype
        must_choose = self.kind in ("max", "min") and self.if_empty is None
        if must_choose and has_empty_axis(tuple(x.shape[a] for a in axes)):
            raise ShapeError(f"axis={self.axes} of shape {x.shape} has no element to choose")
        return Spec(_without(x.shape, axes, self.keepdims), dtype)

    def terms(self, x: Spec) -> int:
        return math.prod(x.shape[axis] for axis in self.reduced(x.shape))

    def reference(self, x: Data) -> Data:
        axes = self.reduced(x.shape)
        if not x.size and self.if_empty is not None:
            return np.full(_without(x.shape, axes, self.keepdims), self.if_empty, x.dtype)
        if self.kind in ("max", "min"):
            return np.asarray(getattr(x, self.kind)(axes, keepdims=self.keepdims))
        # NumPy sums pairwise along the last axis only, so float32 would drift along the others.
        total = x.sum(axes, np.float64 if x.dtype == FLOAT32 else None, keepdims=self.keepdims)  # type: ignore[call-overload, unused-ignore]
        return np.asarray(
            total / self.terms(Spec(x.shape, x.dtype)) if self.kind == "mean" else total
        )

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        (x,), (y,) = call
        dy = dy.reshape(self.kept_shape(x.shape))
        if self.kind in ("max", "min"):
            y = y.reshape(dy.shape)
            ties = elementwise("share", *((x, y) if self.kind == "max" else (y, x)))
            return [ties * (dy / sum(ties, self.reduced(x.shape), keepdims=True))]
        if self.kind == "mean":
            dy = dy / builtins.max(self.terms(Spec(x.shape, x.dtype)), 1)
        return [apply(Broadcast(x.shape), dy)]


@immutable
class ArgExtreme(Op):
    """The position of the first "max" or "min" along an axis."""

    promotes = False

    kind: str
    axis: int | None
    """None stands for the flattened array."""
    keepdims: bool = False

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"arg{self.kind}"

    def infer(self, x: Spec) -> Spec:
        axes = range(x.ndim) if self.axis is None else [axis_of(x.shape, self.axis)]
        if has_empty_axis(tuple(x.shape[axis] for axis in axes)):
            raise ShapeError(f"axis={self.axis} of shape {x.shape} has no element to choose")
        return Spec(_without(x.shape, axes, self.keepdims), INT64)

    def reference(self, x: Data) -> Data:
        return np.asarray(getattr(np, self.name)(x, self.axis, keepdims=self.keepdims))


@immutable
class Product(Op):
    name = "prod"
    promotes = False

    axes: tuple[int, ...]
    keepdims: bool = False

    def infer(self, x: Spec) -> Spec:
        axes = {axis_of(x.shape, axis) for axis in self.axes}
        return Spec(_without(x.shape, axes, self.keepdims), x.dtype)

    def reference(self, x: Data) -> Data:
        return np.asarray(x.prod(self.axes, x.dtype, keepdims=self.keepdims))  # type: ignore[call-overload, unused-ignore]

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        (x,) = call.inputs
        (slope,) = product_of_others(
            [x],
            lambda parts: [apply(Product(self.axes, keepdims=True), *parts)],
            lambda parts: [sum(parts[0], self.axes, keepdims=True)],
        )
        return [slope * dy.reshape(Reduce("prod", self.axes).kept_shape(x.shape))]


_OverGroups = Callable[[Sequence[Tensor]], Sequence[Tensor]]


def product_of_others(
    factors: Sequence[Tensor], products: _OverGroups, sums: _OverGroups
) -> list[Tensor]:
    """A product's slope by each factor, zeros included.

    `products` and `sums` take arrays like `factors`, and give each element its group's result.
    """
    zeros = [is_zero(x).astype(x.dtype) for x in factors]
    nonzero = [x + zero for x, zero in zip(factors, zeros)]
    return [
        filled_where(elementwise("greater", count, zero), 0, product / own)
        for product, own, count, zero in zip(products(nonzero), nonzero, sums(zeros), zeros)
    ]


def _without(shape: Shape, axes: Collection[int], keepdims: bool) -> Shape:
    kept = (axis for axis in range(len(shape)) if keepdims or axis not in axes)
    return tuple(1 if axis in axes else shape[axis] for axis in kept)


def _parse(kind: str, axis: object, keepdims: object) -> Reduce:
    axes: tuple[int, ...] | None = None
    if is_sequence(axis):
        axes = tuple(integer("axis", item, within=axis) for item in axis)
    elif axis is not None:
        axes = (integer("axis", axis),)
    return Reduce(kind, axes, flag("keepdims", keepdims))


def _parse_position(kind: str, axis: object, keepdims: object) -> ArgExtreme:
    chosen = None if axis is None else integer("axis", axis)
    return ArgExtreme(kind, chosen, flag("keepdims", keepdims))


_Axis = int | Sequence[int] | None


@implements(np.sum)
def sum(
    x: Any, axis: _Axis = None, *, keepdims: bool = False, out: Any = None, req: str = "write"
) -> Tensor:
    """The sum over one axis, several, or all."""
    return call("sum", _parse, (x,), ("sum", axis, keepdims), out, req)


@implements(np.mean)
def mean(
    x: Any, axis: _Axis = None, *, keepdims: bool = False, out: Any = None, req: str = "write"
) -> Tensor:
    """The mean over one axis, several, or all."""
    return call("mean", _parse, (x,), ("mean", axis, keepdims), out, req)


@implements(np.max)
def max(
    x: Any, axis: _Axis = None, *, keepdims: bool = False, out: Any = None, req: str = "write"
) -> Tensor:
    """The largest element along one axis, several, or all."""
    return call("max", _parse, (x,), ("max", axis, keepdims), out, req)


@implements(np.min)
def min(
    x: Any, axis: _Axis = None, *, keepdims: bool = False, out: Any = None, req: str = "write"
) -> Tensor:
    """The smallest element along one axis, several, or all."""
    return call("min", _parse, (x,), ("min", axis, keepdims), out, req)


@implements(np.argmax)
def argmax(
    x: Any, axis: int | None = None, *, keepdims: bool = False, out: Any = None, req: str = "write"
) -> Tensor:
    """The index of the first largest element along `axis`, or in the flattened array."""
    return call("argmax", _parse_position, (x,), ("max", axis, keepdims), out, req)


@implements(np.argmin)
def argmin(
    x: Any, axis: int | None = None, *, keepdims: bool = False, out: Any = None, req: str = "write"
) -> Tensor:
    """The index of the first smallest element along `axis`, or in the flattened array."""
    return call("argmin", _parse_position, (x,), ("min", axis, keepdims), out, req)
