"""Gathers and scatters, which read and write where an array of indices says.

A negative index counts from the end, and one that is out of range raises a BoundsError.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._ir.dispatch import apply, call
from .._ir.guards import mismatch, violated
from .._ir.immutable import immutable
from .._ir.op import Call, Data, Gradients, Op, Shape, Spec, Tensor
from .._ir.symbol import implements, lift
from .._native.array import as_array
from .._native.errors import ParameterError, ShapeError
from .._native.indexing import require_in_bounds
from .arguments import axis_of, integer
from .broadcast import Broadcast
from .concat import concat
from .elementwise import elementwise
from .masks import INT64, positions
from .reduce import product_of_others

__all__ = ["take"]

REDUCTIONS: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "mean": np.add,
}
"""How a scatter may combine an element with its updates. With "none", the last update stays."""


@immutable
class Lookup(Op):
    """A gather. It takes an array and indices."""

    promotes = False

    def result_shape(self, shape: Shape, indices: Shape) -> Shape:
        raise NotImplementedError

    def index(self, shape: Shape, indices: Data) -> tuple[Any, ...]:
        """The same in NumPy's indexing, with the bounds checked."""
        raise NotImplementedError

    def infer(self, x: Spec, indices: Spec) -> Spec:
        if indices.dtype.kind not in "iu":
            raise ParameterError(f"indices has dtype {indices.dtype}, expected integers")
        return Spec(self.result_shape(x.shape, indices.shape), x.dtype)

    def reference(self, x: Data, indices: Data) -> Data:
        return np.asarray(x[self.index(x.shape, indices)])


@immutable
class Take(Lookup):
    """`np.take`, which is ONNX's Gather and an embedding's lookup."""

    name = "take"

    axis: int | None
    """None stands for the flattened array."""

    def result_shape(self, shape: Shape, indices: Shape) -> Shape:
        if self.axis is None:
            return indices
        axis = axis_of(shape, self.axis)
        return (*shape[:axis], *indices, *shape[axis + 1 :])

    def reference(self, x: Data, indices: Data) -> Data:
        x, axis = (x.reshape(-1), 0) if self.axis is None else (x, self.axis % x.ndim)
        require_in_bounds(indices, {axis: x.shape[axis]})
        return np.asarray(x.take(indices.astype(np.intp), axis))

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        x, indices = call.inputs
        shape, axis = ((x.size,), 0) if self.axis is None else (x.shape, self.axis % x.ndim)
        before, size, after = shape[:axis], shape[axis], shape[axis + 1 :]
        others = range(1, len(shape))
        rows = dy.reshape((*before, indices.size, *after))
        rows = rows.transpose(axis, *(n for n in range(len(shape)) if n != axis))
        zeros = _full((size, *before, *after), 0, dy)
        dx = apply(ScatterND("add"), zeros, indices.reshape(indices.size, 1), rows)
        return [dx.transpose(*others[:axis], 0, *others[axis:]).reshape(x.shape), None]


@immutable
class GatherElements(Lookup):
    """Each index stands for the element at its own position, but for `axis`."""

    name = "gather_elements"

    axis: int

    def result_shape(self, shape: Shape, indices: Shape) -> Shape:
        axis, pairs = axis_of(shape, self.axis), enumerate(zip(indices, shape))
        if len(indices) != len(shape) or any(violated(m > n) for a, (m, n) in pairs if a != axis):
            raise ShapeError(
                f"indices has shape {indices}, which does not fit in shape {shape} "
                f"along the axes other than axis={self.axis}"
            )
        return indices

    def index(self, shape: Shape, indices: Data) -> tuple[Any, ...]:
        axis, own = self.axis % len(shape), np.indices(indices.shape, sparse=True)
        require_in_bounds(indices, {axis: shape[axis]})
        return (*own[:axis], indices, *own[axis + 1 :])

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        x, indices = call.inputs
        return [apply(ScatterElements("add", self.axis), _full(x.shape, 0, dy), indices, dy), None]


@immutable
class GatherND(Lookup):
    """The last axis of the indices holds coordinates, for the axes after the batch's."""

    name = "gather_nd"

    batch_dims: int = 0

    def result_shape(self, shape: Shape, indices: Shape) -> Shape:
        batch = self.batch_dims
        if not 0 <= batch < len(indices) or not 1 <= int(indices[-1]) <= len(shape) - batch:
            raise ShapeError(
                f"indices has shape {indices}, whose last axis cannot hold coordinates in shape "
                f"{shape}" + f" with batch_dims={batch}" * bool(batch)
            )
        if mismatch(indices[:batch], shape[:batch]):
            raise ShapeError(f"shapes {shape} and {indices} differ within batch_dims={batch}")
        return (*indices[:-1], *shape[batch + int(indices[-1]) :])

    def index(self, shape: Shape, indices: Data) -> tuple[Any, ...]:
        batch, count = self.batch_dims, indices.shape[-1]
        require_in_bounds(indices, dict(list(enumerate(shape))[batch : batch + count]))
        own = np.indices(indices.shape[:-1], sparse=True)[:batch]
        return (*own, *np.moveaxis(indices, -1, 0))

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        x, indices = call.inputs
        coordinates = with_batch_coordinates(indices, self.batch_dims)
        return [apply(ScatterND("add"), _full(x.shape, 0, dy), coordinates, dy), None]


@immutable
class Scatter(Op):
    """A copy of an array, with updates in the places that `lookup` would read."""

    promotes = False

    reduction: str

    @property
    def lookup(self) -> Lookup:
        raise NotImplementedError

    def infer(self, x: Spec, indices: Spec, updates: Spec) -> Spec:
        expected = self.lookup.infer(x, indices).shape
        if mismatch(updates.shape, expected):
            raise ShapeError(
                f"updates has shape {updates.shape}, expected {expected} for indices of shape "
                f"{indices.shape} into shape {x.shape}"
            )
        if updates.dtype != x.dtype:
            raise ParameterError(f"updates has dtype {updates.dtype}, expected {x.dtype}")
        if self.reduction == "mean" and x.dtype.kind == "b":
            raise ParameterError("reduction='mean' is not defined for dtype bool")
        return x

    def reference(self, x: Data, indices: Data, updates: Data) -> Data:
        index = self.lookup.index(x.shape, indices)
        # A mean may fit a type that the sum does not.
        wide = np.dtype(object if x.dtype.kind in "iu" else np.float64)
        y = x.astype(wide if self.reduction == "mean" else x.dtype)
        if self.reduction == "none":
            y[index] = updates
            return y
        REDUCTIONS[self.reduction].at(y, index, updates.astype(y.dtype, copy=False))
        if self.reduction != "mean":
            return y
        counts = np.ones(x.shape, wide)
        np.add.at(counts, index, 1)
        return np.asarray(y // counts if x.dtype.kind in "iu" else y / counts).astype(x.dtype)

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        (x, indices, updates), (y,) = call

        def gathered(array: Tensor) -> Tensor:
            return apply(self.lookup, array, indices)

        def combined(reduction: str) -> Callable[[Sequence[Tensor]], list[Tensor]]:
            """Gives the array's elements and the updates each the reduction of their group."""

            def over_groups(parts: Sequence[Tensor]) -> list[Tensor]:
                total = apply(replace(self, reduction=reduction), parts[0], indices, parts[1])
                return [total, gathered(total)]

            return over_groups

        if self.reduction == "none":
            return [apply(self, dy, indices, _full(updates.shape, 0, dy)), None, gathered(dy)]
        if self.reduction == "add":
            return [dy, None, gathered(dy)]
        if self.reduction == "mul":
            slopes = product_of_others([x, updates], combined("mul"), combined("add"))
        else:  # a mean is shared by all of its group, and an extreme by those that tie for it
            shares = [
                _full(part.shape, 1, dy)
                if self.reduction == "mean"
                else elementwise("equal", part, result).astype(dy.dtype)
                for part, result in [(x, y), (updates, gathered(y))]
            ]
            slopes = [share / count for share, count in zip(shares, combined("add")(shares))]
        return [dy * slopes[0], None, gathered(dy) * slopes[1]]


@immutable
class ScatterElements(Scatter):
    name = "scatter_elements"

    axis: int

    @property
    def lookup(self) -> Lookup:
        return GatherElements(self.axis)


@immutable
class ScatterND(Scatter):
    name = "scatter_nd"

    @property
    def lookup(self) -> Lookup:
        return GatherND()


def with_batch_coordinates(indices: Tensor, batch_dims: int) -> Tensor:
    """Puts each row's own position along the first axes before the coordinates that it holds."""
    column = Broadcast((*indices.shape[:-1], 1))
    own = [positions(indices.shape[axis], axis, indices.ndim) for axis in range(batch_dims)]
    return concat([*(apply(column, p) for p in own), indices.astype(INT64)], -1) if own else indices


def _full(shape: Shape, value: float, like: Tensor) -> Tensor:
    return apply(Broadcast(shape), lift(np.array(value, like.dtype)))


def _parse_take(axis: object) -> Take:
    return Take(None if axis is None else integer("axis", axis))


@implements(np.take)
def take(
    x: Any, indices: Any, axis: int | None = None, *, out: Any = None, req: str = "write"
) -> Tensor:
    """`np.take`: the entries of `axis`, or of the flattened array, that `indices` lists."""
    if isinstance(indices, list | tuple | range):
        listed = np.asarray(as_array(indices))
        indices = listed if listed.size else listed.astype(INT64)  # NumPy makes floats of nothing
    return call("take", _parse_take, (x, indices), (axis,), out, req)
