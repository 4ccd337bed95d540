"""Reshaping, transposing and indexing in a graph, where they cost nothing if a layout allows."""

import functools
import math
from collections import Counter
from collections.abc import Sequence
from types import EllipsisType
from typing import Any, NamedTuple, Self

import numpy as np

from .._ir.dim import Dim, is_static, maximum, minimum, where
from .._ir.dispatch import apply
from .._ir.guards import mismatch, violated
from .._ir.immutable import immutable
from .._ir.op import Call, Data, Gradients, Op, Shape, Spec, Tensor
from .._ir.quantization import QuantParams
from .._ir.symbol import Symbol, implements
from .._native import indexing
from .._native.array import Array
from .._native.errors import BoundsError, ParameterError, ShapeError, UnsupportedError
from .._native.index_map import IndexMap, scattered
from .._native.layout import MAX_AXES
from .arguments import has_empty_axis
from .broadcast import broadcast_shape
from .rearrange import Reindex


@immutable
class View(Op):
    promotes = False
    is_plumbing = True

    def keeps(self, qparams: QuantParams) -> bool:
        return True


@immutable
class Reshape(View):
    name = "reshape"

    shape: Shape
    """One size may be -1."""

    def infer(self, x: Spec) -> Spec:
        if is_static(self.shape + x.shape):
            return Spec(indexing.complete_shape(self.shape, x.shape), x.dtype)
        stated = [size for size in self.shape if size != -1]
        # Free axes that both shapes have take no part, so that a check names only the others.
        common = Counter(stated) & Counter(size for size in x.shape if isinstance(size, Dim))
        count, known = (
            math.prod((Counter(sizes) - common).elements()) for sizes in (x.shape, stated)
        )
        unknowns = len(self.shape) - len(stated)
        if unknowns == 1:
            is_wrong = has_empty_axis(tuple(stated)) or violated(count % known)
        else:
            is_wrong = (
                unknowns > 1 or any(violated(n < 0) for n in stated) or mismatch(count, known)
            )
        if is_wrong:
            raise ShapeError(f"cannot reshape an array of shape {x.shape} into shape {self.shape}")
        return Spec(tuple(count // known if n == -1 else n for n in self.shape), x.dtype)

    def reference(self, x: Data) -> Data:
        return x.reshape(self.shape)

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        return [dy.reshape(call.inputs[0].shape)]


@immutable
class Transpose(View):
    name = "transpose"

    axes: tuple[int, ...] | None

    def infer(self, x: Spec) -> Spec:
        return Spec(tuple(x.shape[a] for a in indexing.permutation(self.axes, x.ndim)), x.dtype)

    def reference(self, x: Data) -> Data:
        return x.transpose(self.axes)

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        return [dy.transpose(np.argsort(indexing.permutation(self.axes, dy.ndim)))]


class Span(NamedTuple):
    """A slice that can be hashed."""

    start: int | None
    stop: int | None
    step: int | None

    def length(self, size: int) -> int:
        """How many cells it takes from an axis of that size."""
        step = 1 if self.step is None else int(self.step)
        low, high = (0, size) if step > 0 else (-1, size - 1)
        start, stop = (
            end if n is None else minimum(maximum(where(n < 0, n + size, n), low), high)
            for n, end in zip(self[:2], (low, high) if step > 0 else (high, low))
        )
        if step < 0:
            start, stop, step = stop, start, -step
        return maximum((stop - start + step - 1) // step, 0)


Item = int | Span | EllipsisType | None
_WHOLE = Span(None, None, None)
_ARRAY: Any = object()


def frozen(item: Any) -> Item:
    if not isinstance(item, slice):
        return item if item is None or item is Ellipsis else sizes_of("index", [item])[0]
    bounds = item.start, item.stop, item.step
    span = Span(*(None if n is None else sizes_of("index", [n])[0] for n in bounds))
    if span.step == 0:
        raise ParameterError(f"index={item} has a step of zero")
    return span


def sizes_of(name: str, sizes: Sequence[Any]) -> Shape:
    """Integers, of which some may be free."""
    fixed = iter(indexing.integers(name, [n for n in sizes if not isinstance(n, Dim)]))
    return tuple(n if isinstance(n, Dim) else next(fixed) for n in sizes)


def _selected(items: Sequence[Item], shape: Shape) -> list[int | None]:
    """For each item, with the ellipsis spelled out, the size that it leaves or None for no axis."""
    sizes: list[int | None] = []
    axes = enumerate(shape)
    for item in indexing.for_every_axis(items, shape, _WHOLE):
        if item is None:
            sizes.append(1)
            continue
        axis, size = next(axes)
        if not isinstance(item, Span) and (violated(item < -size) or violated(item >= size)):
            raise BoundsError(f"index {item} is out of bounds for axis {axis} with size {size}")
        sizes.append(item.length(size) if isinstance(item, Span) else None)
    if len(sizes) - sizes.count(None) > MAX_AXES:
        raise IndexError(f"an array has at most {MAX_AXES} axes")
    return sizes


def thawed(item: Item) -> Any:
    return slice(*item) if isinstance(item, Span) else item


@immutable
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
        return Spec(tuple(n for n in _selected(self.items, x.shape) if n is not None), x.dtype)

    def reference(self, x: Data) -> Data:
        return np.asarray(x[tuple(map(thawed, self.items))])

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        shape = call.inputs[0].shape
        selectors = (s for s in self.selectors(shape) if s is not None)
        taken = [range(s, s + 1) if isinstance(s, int) else s for s in selectors]
        starts = tuple(kept.start if kept else 0 for kept in taken)
        op = IndexGradient(shape, starts, tuple(kept.step for kept in taken))
        return [apply(op, dy.reshape([len(kept) for kept in taken]))]


@immutable
class IndexGradient(Reindex):
    """Zeros of `shape`, with the input written along each axis from a start and by a step."""

    name = "index_gradient"

    shape: Shape
    starts: tuple[int, ...]
    steps: tuple[int, ...]

    def _places(self, dy: Shape) -> list[range]:
        return [range(b, b + n * step, step) for n, b, step in zip(dy, self.starts, self.steps)]

    def index_maps(self, shape: Shape) -> list[IndexMap]:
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


@immutable
class Gather(Op):
    """NumPy's indexing by arrays of integers, which are the inputs after the first."""

    name = "gather"
    promotes = False

    items: tuple[Item, ...]
    places: tuple[int, ...]
    """Where in the index each array goes. `items` holds None there."""
    masked: tuple[int | None, ...] = ()
    """For each array that came from a mask, the size that its axis must have."""

    def index(self, arrays: Sequence[Data]) -> tuple[Any, ...]:
        by_place = dict(zip(self.places, arrays))
        return tuple(by_place.get(place, thawed(item)) for place, item in enumerate(self.items))

    def in_two_steps(self, shape: Shape) -> tuple[Index, list[int], int]:
        """The basic indexing, the axes of its result that the arrays then index, and how many of
        the other axes come before the arrays' own.
        """
        marked = [_ARRAY if n in self.places else item for n, item in enumerate(self.items)]
        items = indexing.for_every_axis(marked, shape, _WHOLE)
        remaining = [item for item in items if not isinstance(item, int | Dim)]
        axes = [axis for axis, item in enumerate(remaining) if item is _ARRAY]
        # NumPy puts the arrays' axes first unless they and the integers stand side by side.
        run = [n for n, item in enumerate(marked) if item is _ARRAY or isinstance(item, int | Dim)]
        basic = Index(tuple(_WHOLE if item is _ARRAY else item for item in items))
        return basic, axes, axes[0] if run[-1] - run[0] < len(run) else 0

    def infer(self, x: Spec, *indices: Spec) -> Spec:
        for spec in indices:
            if spec.dtype.kind not in "iu":
                raise ParameterError(f"an index has dtype {spec.dtype}, expected integers")
        if any(self.masked):  # NumPy raises if a mask does not fit
            nothing = np.empty(x.shape, np.dtype([]))  # elements without bytes
            nothing[self.index([np.arange(n) == 0 if n else np.array(0) for n in self.masked])]
        try:
            gathered = functools.reduce(broadcast_shape, (spec.shape for spec in indices))
        except ShapeError as error:
            raise BoundsError(f"shape mismatch: the indices' {error}") from None
        basic, axes, at = self.in_two_steps(x.shape)
        kept = [size for axis, size in enumerate(basic.infer(x).shape) if axis not in axes]
        return Spec((*kept[:at], *gathered, *kept[at:]), x.dtype)

    def reference(self, x: Data, *indices: Data) -> Data:
        try:
            return np.asarray(x[self.index(indices)])
        except IndexError as error:
            raise BoundsError(str(error)) from None

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        x, *indices = call.inputs
        return [apply(GatherGradient(self, x.shape), dy, *indices), *(None for _ in indices)]


@immutable
class GatherGradient(Op):
    name = "gather_gradient"
    promotes = False

    forward: Gather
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


@implements(np.reshape)
def _reshape(x: Symbol, shape: Any) -> Tensor:
    return apply(Reshape(sizes_of("shape", list(shape) if np.iterable(shape) else [shape])), x)


@implements(np.transpose)
def _transpose(x: Symbol, axes: Any = None) -> Tensor:
    return apply(Transpose(None if axes is None else indexing.integers("axes", axes)), x)


@implements(Symbol.__getitem__)
def _getitem(x: Symbol, index: Any) -> Tensor:
    entries = index if isinstance(index, tuple) else [index]
    pairs = [pair for entry in entries for pair in _unmasked(entry)]
    items = [item for item, _ in pairs]
    places = tuple(place for place, item in enumerate(items) if not _is_basic(item))
    if not places:
        return apply(Index.parse(items), x)
    template = tuple(None if place in places else frozen(item) for place, item in enumerate(items))
    masked = tuple(pairs[place][1] for place in places)
    return apply(Gather(template, places, masked), x, *(items[place] for place in places))


def _is_basic(item: object) -> bool:
    return isinstance(item, Dim) or indexing.is_basic(item)


def _unmasked(item: Any) -> Sequence[tuple[Any, int | None]]:
    """An entry of an index. A mask becomes, for each axis, its positions and the axis's size."""
    if _is_basic(item) or isinstance(item, Symbol):
        return [(item, None)]
    if isinstance(item, Array) and item.dtype != bool:
        return [(item, None)]
    array = np.asarray(item)
    if array.dtype != bool:
        return [(array if array.size else array.astype(int), None)]
    if not array.ndim:
        raise UnsupportedError("a symbol cannot be indexed by a bool; None adds an axis")
    return list(zip(array.nonzero(), array.shape))
