"""The arguments of indexing, reshape and transpose, checked against a shape as NumPy does."""

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import BoundsError, ParameterError, ShapeError
from .layout import MAX_AXES

Selector = int | range | None
"""One position of an axis, some of its positions, or a new axis."""


def is_basic(item: object) -> bool:
    if isinstance(item, int | np.integer):
        return not isinstance(item, bool)
    return item is None or item is Ellipsis or isinstance(item, slice)


def for_every_axis(items: Sequence[Any], shape: Sequence[int], whole: object) -> list[Any]:
    """The items of an index, with `whole` for each axis that its ellipsis or its end stands for."""
    ellipses = items.count(Ellipsis)
    indexed = len(items) - ellipses - items.count(None)
    if ellipses > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if indexed > len(shape):
        raise IndexError(f"too many indices: {indexed} for an array of shape {tuple(shape)}")
    rest = items.index(Ellipsis) if ellipses else len(items)
    return [*items[:rest], *[whole] * (len(shape) - indexed), *items[rest + 1 :]]


def basic_selectors(index: object, shape: Sequence[int]) -> list[Selector] | None:
    """A selector for every axis, or None if `index` needs NumPy's advanced indexing."""
    items: list[Any] = list(index) if isinstance(index, tuple) else [index]
    if not all(map(is_basic, items)):
        return None
    selectors: list[Selector] = []
    axes = enumerate(shape)
    for item in for_every_axis(items, shape, slice(None)):
        if item is None:
            selectors.append(None)
            continue
        axis, size = next(axes)
        if not isinstance(item, slice) and not -size <= item < size:
            raise IndexError(f"index {item} is out of bounds for axis {axis} with size {size}")
        selectors.append(range(size)[item])
    if len(selected_shape(selectors)) > MAX_AXES:
        raise IndexError(f"an array has at most {MAX_AXES} axes")
    return selectors


def require_in_bounds(indices: NDArray[Any], sizes: Mapping[int, int]) -> None:
    """`sizes` has the size of each axis that the indices take turns to address."""
    for turn, (axis, size) in enumerate(sizes.items()):
        column = indices.reshape(-1)[turn :: len(sizes)]
        if (outside := column[(column < -size) | (column >= size)]).size:
            raise BoundsError(
                f"index {outside[0]} is out of bounds for axis {axis} with size {size}"
            )


def selected_shape(selectors: Iterable[Selector]) -> tuple[int, ...]:
    return tuple(1 if s is None else len(s) for s in selectors if not isinstance(s, int))


def integers(name: str, value: Any) -> tuple[int, ...]:
    """An integer or a sequence of them, as a tuple."""
    try:
        return tuple(map(operator.index, value if np.iterable(value) else [value]))
    except TypeError:
        raise ParameterError(f"{name}={value!r}, expected integers") from None


def unpacked(name: str, arguments: tuple[Any, ...]) -> tuple[int, ...]:
    """The integers of `f(2, 3)` or of `f((2, 3))`."""
    return integers(name, arguments[0] if len(arguments) == 1 else arguments)


def complete_shape(request: tuple[int, ...], shape: tuple[int, ...]) -> tuple[int, ...]:
    """`request` with its -1 worked out, so that it holds as many elements as `shape`."""
    count, known = math.prod(shape), math.prod(size for size in request if size != -1)
    result = request
    if request.count(-1) == 1 and known > 0:
        result = tuple(count // known if size == -1 else size for size in request)
    if math.prod(result) != count or any(size < 0 for size in result):
        raise ShapeError(f"cannot reshape an array of shape {shape} into shape {request}")
    return result


def permutation(axes: tuple[int, ...] | None, ndim: int) -> tuple[int, ...]:
    if axes is None:
        return tuple(reversed(range(ndim)))
    result = tuple(axis + ndim if axis < 0 else axis for axis in axes)
    if sorted(result) != list(range(ndim)):
        raise ShapeError(f"axes={axes} must name each of the {ndim} axes once")
    return result
