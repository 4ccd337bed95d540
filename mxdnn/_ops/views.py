"""Reshaping, transposing and indexing in a graph, where they cost nothing if a layout allows."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, NamedTuple, Self

import numpy as np

from .._compile.builder import Builder
from .._compile.eager import apply
from .._compile.grid import Grid
from .._compile.op import Call, Data, Gradients, Op, Shape, Spec, Tensor
from .._compile.steps import Value
from .._native import indexing
from .._native.errors import BoundsError, ParameterError, ShapeError
from .._native.picks import Picks, scattered
from .rearrange import Remapping


@dataclass(frozen=True)
class View(Op):
    promotes = False
    is_plumbing = True

    def keeps(self, grid: Grid) -> bool:
        return True


@dataclass(frozen=True)
class Reshape(View):
    name = "reshape"

    shape: Shape
    """One size may be -1."""

    def infer(self, x: Spec) -> Spec:
        return Spec(indexing.complete_shape(self.shape, x.shape), x.dtype)

    def reference(self, x: Data) -> Data:
        return x.reshape(self.shape)

    def lower(self, plan: Builder, x: Value) -> Value:
        return plan.reshape(x, self.infer(x.spec).shape)

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        return [dy.reshape(call.inputs[0].shape)]


@dataclass(frozen=True)
class Transpose(View):
    name = "transpose"

    axes: tuple[int, ...] | None

    def infer(self, x: Spec) -> Spec:
        return Spec(tuple(x.shape[a] for a in indexing.permutation(self.axes, x.ndim)), x.dtype)

    def reference(self, x: Data) -> Data:
        return x.transpose(self.axes)

    def lower(self, plan: Builder, x: Value) -> Value:
        return plan.transpose(x, indexing.permutation(self.axes, x.ndim))

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        return [dy.transpose(np.argsort(indexing.permutation(self.axes, dy.ndim)))]


class Span(NamedTuple):
    """A slice that can be hashed."""

    start: int | None
    stop: int | None
    step: int | None


Item = int | Span | EllipsisType | None


def frozen(item: Any) -> Item:
    if not isinstance(item, slice):
        return item if item is None or item is Ellipsis else int(item)
    bounds = item.start, item.stop, item.step
    span = Span(*(None if n is None else indexing.integers("index", [n])[0] for n in bounds))
    if span.step == 0:
        raise ParameterError(f"index={item} has a step of zero")
    return span


def thawed(item: Item) -> Any:
    return slice(*item) if isinstance(item, Span) else item


@dataclass(frozen=True)
class Index(View):
    """NumPy's basic indexing."""

    name = "index"

    items: tuple[Item, ...]

    @classmethod
    def parse(cls, items: Sequence[Any]) -> Self:
        return cls(tuple(map(frozen, items)))

    def selectors(self, shape: Shape) -> list[indexing.Selector]:
        return indexing.basic_selectors(tuple(map(thawed, self.items)), shape) or []

    def infer(self, x: Spec) -> Spec:
        return Spec(indexing.selected_shape(self.selectors(x.shape)), x.dtype)

    def reference(self, x: Data) -> Data:
        return np.asarray(x[tuple(map(thawed, self.items))])

    def lower(self, plan: Builder, x: Value) -> Value:
        return plan.index(x, self.selectors(x.shape))

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        shape = call.inputs[0].shape
        selectors = (s for s in self.selectors(shape) if s is not None)
        taken = [range(s, s + 1) if isinstance(s, int) else s for s in selectors]
        starts = tuple(kept.start if kept else 0 for kept in taken)
        op = IndexGradient(shape, starts, tuple(kept.step for kept in taken))
        return [apply(op, dy.reshape([len(kept) for kept in taken]))]


@dataclass(frozen=True)
class IndexGradient(Remapping):
    """Zeros of `shape`, with the input written along each axis from a start and by a step."""

    name = "index_gradient"

    shape: Shape
    starts: tuple[int, ...]
    steps: tuple[int, ...]

    def _places(self, dy: Shape) -> list[range]:
        return [range(b, b + n * step, step) for n, b, step in zip(dy, self.starts, self.steps)]

    def picks(self, shape: Shape) -> list[Picks]:
        return list(map(scattered, self.shape, self._places(shape)))

    def infer(self, dy: Spec) -> Spec:
        axes = zip(self.shape, dy.shape, self.starts, self.steps)
        fits = (not m or (0 <= b < n and 0 <= b + (m - 1) * step < n) for n, m, b, step in axes)
        if dy.ndim != len(self.shape) or not all(fits):
            raise ShapeError(f"a slice of shape {dy.shape} does not fit in shape {self.shape}")
        return Spec(self.shape, dy.dtype)

    def _index(self, dy: Shape) -> tuple[slice, ...]:
        return tuple(
            slice(p.start, None if p.stop < 0 else p.stop, p.step) for p in self._places(dy)
        )

    def reference(self, x: Data) -> Data:
        result = np.zeros(self.shape, x.dtype)
        result[self._index(x.shape)] = x
        return result

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        return [dy[self._index(call.inputs[0].shape)]]


@dataclass(frozen=True)
class Pick(Op):
    """NumPy's indexing by arrays of integers, which are the inputs after the first."""

    name = "pick"
    promotes = False

    items: tuple[Item, ...]
    places: tuple[int, ...]
    """Where in the index each array goes. `items` holds None there."""
    masked: tuple[int | None, ...] = ()
    """For each array that came from a mask, the size that its axis must have."""

    def index(self, arrays: Sequence[Data]) -> tuple[Any, ...]:
        given = dict(zip(self.places, arrays))
        return tuple(given.get(place, thawed(item)) for place, item in enumerate(self.items))

    def infer(self, x: Spec, *indices: Spec) -> Spec:
        for spec in indices:
            if spec.dtype.kind not in "iu":
                raise ParameterError(f"an index has dtype {spec.dtype}, expected integers")
        nothing = np.empty(x.shape, np.dtype([]))  # elements without bytes
        zeros = [np.broadcast_to(0, spec.shape) for spec in indices]
        if any(self.masked):  # NumPy raises if a mask does not fit
            nothing[self.index([np.arange(n) == 0 if n else np.array(0) for n in self.masked])]
        return Spec(np.shape(nothing[self.index(zeros)]), x.dtype)

    def reference(self, x: Data, *indices: Data) -> Data:
        try:
            return np.asarray(x[self.index(indices)])
        except IndexError as error:
            raise BoundsError(str(error)) from None

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        x, *indices = call.inputs
        return [apply(PickGradient(self, x.shape), dy, *indices), *(None for _ in indices)]


@dataclass(frozen=True)
class PickGradient(Op):
    name = "pick_gradient"
    promotes = False

    forward: Pick
    shape: Shape

    def infer(self, dy: Spec, *indices: Spec) -> Spec:
        return Spec(self.shape, dy.dtype)

    def reference(self, dy: Data, *indices: Data) -> Data:
        dx = np.zeros(self.shape, dy.dtype)
        try:
            np.add.at(dx, self.forward.index(indices), dy)
        except IndexError as error:
            raise BoundsError(str(error)) from None
        return dx
