"""The one parser of `kernel`, `stride`, `dilate`, `pad` and `adj`, and the geometry they give."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar

from .._ir.dim import maximum
from .._ir.guards import mismatch, violated
from .._ir.immutable import immutable
from .._ir.op import Shape
from .._native.errors import ParameterError, ShapeError
from .arguments import choice, has_empty_axis, integer, is_sequence

PerAxis: TypeAlias = int | tuple[int, ...]
Padding: TypeAlias = int | str | tuple[int | tuple[int, int], ...]
Sizes: TypeAlias = int | Sequence[int]
PadArgument: TypeAlias = int | str | Sequence[int | Sequence[int]]

_Entry = TypeVar("_Entry")


class Axis(NamedTuple):
    """How a window slides along one axis."""

    kernel: int
    stride: int = 1
    dilate: int = 1
    before: int = 0
    after: int = 0

    @property
    def reach(self) -> int:
        return (self.kernel - 1) * self.dilate + 1

    def positions(self, size: int) -> int:
        """How many windows fit in `size` cells with their padding."""
        return (self.before + size + self.after - self.reach) // self.stride + 1

    def extent(self, positions: int) -> int:
        """How many cells that many windows cover, leaving out the padding."""
        return (positions - 1) * self.stride + self.reach - self.before - self.after


Axes: TypeAlias = tuple[Axis, ...]


@immutable
class Window:
    kernel: PerAxis | None = None
    stride: PerAxis = 1
    dilate: PerAxis = 1
    pad: Padding = 0

    @classmethod
    def parse(cls, kernel: object, stride: object, dilate: object, pad: object) -> Self:
        return cls(
            None if kernel is None else per_axis("kernel", kernel, 1),
            per_axis("stride", stride, 1),
            per_axis("dilate", dilate, 1),
            _padding(pad),
        )

    @classmethod
    def of(cls, axes: Axes) -> Self:
        kernel, stride, dilate, before, after = zip(*axes)
        return cls(kernel, stride, dilate, tuple(zip(before, after)))

    @property
    def is_solid(self) -> bool:
        """Whether no axis is dilated."""
        return self.dilate == 1 or (isinstance(self.dilate, tuple) and set(self.dilate) == {1})

    def axes(self, x: Shape, weight: Shape | None = None) -> Axes:
        """The window of each spatial axis of `x`. With "same" it is left to the caller to pad."""
        require_spatial(x)
        kernel = None if self.kernel is None else spread("kernel", self.kernel, x)
        if weight is not None:
            if len(weight) != len(x) or has_empty_axis(weight[2:]):
                raise ShapeError(
                    f"weight has shape {weight}, expected {len(x)} axes like x of shape "
                    f"{x}, with a kernel of at least 1"
                )
            if kernel is not None and mismatch(kernel, weight[2:]):
                raise ShapeError(
                    f"kernel={self.kernel} disagrees with weight of shape {weight}, "
                    f"whose kernel is {weight[2:]}"
                )
            kernel = weight[2:]
        if kernel is None:
            raise ParameterError("kernel=None, expected the size of the window")
        pads: tuple[Any, ...] = spread("pad", 0 if isinstance(self.pad, str) else self.pad, x)
        strides, dilations = spread("stride", self.stride, x), spread("dilate", self.dilate, x)
        return _axes(kernel, strides, dilations, pads)

    def over(self, x: Shape, weight: Shape | None = None, *, overhang: bool = False) -> Axes:
        """The window sliding over `x`, where it must fit unless it may `overhang` the end."""
        axes = self.axes(x, weight)
        if self.pad == "same":
            axes = tuple(map(_pad_to_same, axes, x[2:]))
        for axis, size in zip(axes, x[2:]):
            if violated(self.positions(axis, size + overhang * (axis.stride - 1)) < 1):
                raise ShapeError(
                    f"kernel={tuple(a.kernel for a in axes)} with dilate={self.dilate} spans "
                    f"{axis.reach} cells, but x of shape {x} with pad={self.pad!r} has "
                    f"{axis.before + size + axis.after}"
                )
        return axes

    def positions(self, axis: Axis, size: int) -> int:
        """`axis.positions`, in the form that stays simple for a free axis."""
        return (
            (size + axis.stride - 1) // axis.stride if self.pad == "same" else axis.positions(size)
        )


@functools.lru_cache(256)
def _axes(kernel: Shape, strides: Shape, dilations: Shape, pads: tuple[Any, ...]) -> Axes:
    pairs = [pad if isinstance(pad, tuple) else (pad, pad) for pad in pads]
    return tuple(Axis(k, s, d, *pair) for k, s, d, pair in zip(kernel, strides, dilations, pairs))


def _pad_to_same(axis: Axis, size: int) -> Axis:
    total = maximum(axis.extent(-(-size // axis.stride)) - size, 0)
    return axis._replace(before=total // 2, after=total - total // 2)


def per_axis(name: str, value: object, least: int) -> PerAxis:
    if is_sequence(value):
        return tuple(integer(name, item, least, within=value) for item in value)
    return integer(name, value, least)


def _padding(pad: object) -> Padding:
    if isinstance(pad, str):
        return "same" if choice("pad", pad, ("same", "valid")) == "same" else 0
    if not is_sequence(pad):
        return integer("pad", pad, 0)

    def entry(item: object) -> int | tuple[int, int]:
        if not is_sequence(item):
            return integer("pad", item, 0, within=pad)
        if len(item) != 2:
            raise ParameterError(f"pad={pad!r}, expected integers or (before, after) pairs")
        return integer("pad", item[0], 0, within=pad), integer("pad", item[1], 0, within=pad)

    return tuple(map(entry, pad))


def require_spatial(x: Shape) -> None:
    if not 3 <= len(x) <= 5:
        raise ShapeError(f"x has shape {x}, expected batch, channels and 1 to 3 spatial axes")


def spread(name: str, value: _Entry | tuple[_Entry, ...], x: Shape) -> tuple[_Entry, ...]:
    """One entry for each spatial axis of `x`."""
    count = len(x) - 2
    if not isinstance(value, tuple):
        return (value,) * count
    if len(value) != count:
        raise ParameterError(
            f"{name}={value} has {len(value)} {'entry' if len(value) == 1 else 'entries'}, "
            f"expected {count}: one for each spatial axis of x, whose shape is {x}"
        )
    return value


class Tap(NamedTuple):
    """One cell of the kernel, as indices of arrays whose last axes are spatial."""

    weight: tuple[Any, ...]
    cells: tuple[Any, ...]
    """The cells of the input that it meets, leaving out the padding."""
    windows: tuple[Any, ...]
    """The windows in which it meets them."""


def taps(axes: Axes, sizes: Shape, positions: Shape) -> Iterator[Tap]:
    """Working tap by tap needs no padded copy and no unfolded one."""
    for parts in itertools.product(*map(_taps_along, axes, sizes, positions)):
        yield Tap(*((..., *index) for index in zip(*parts)))


def _taps_along(axis: Axis, size: int, positions: int) -> Iterator[tuple[int, slice, slice]]:
    earliest = max((axis.before - (positions - 1) * axis.stride) // axis.dilate, 0)
    for tap in range(earliest, min(axis.kernel, (axis.before + size) // axis.dilate + 1)):
        shift = tap * axis.dilate - axis.before
        first = max(-(shift // axis.stride), 0)
        last = min((size - 1 - shift) // axis.stride, positions - 1)
        if first <= last:
            cells = slice(first * axis.stride + shift, last * axis.stride + shift + 1, axis.stride)
            yield tap, cells, slice(first, last + 1)
