"""ONNX for the operators that move elements about."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._native import indexing
from ..._ops.broadcast import Broadcast
from ..._ops.concat import Concat, Split
from ..._ops.copy import Cast, Copy
from ..._ops.rearrange import DepthToSpace, Pad, Remap, Tile
from ..._ops.views import Gather, Index, IndexGradient, Item, Reshape, Span, Transpose
from ..._tracing.sizes import Integer, Size
from .writer_graph import END, INT64, Graph, Tensor, fixed, is_fixed

_WHOLE = Span(None, None, None)


def _cast(graph: Graph, op: Cast | Copy, x: Tensor) -> str:
    return graph.cast(x, graph.result.dtype)


def _reshape(graph: Graph, op: Reshape, x: Tensor) -> str:
    return graph.reshape(x, graph.result.shape if 0 in graph.result.shape else op.shape)


def _transpose(graph: Graph, op: Transpose, x: Tensor) -> str:
    order = indexing.permutation(op.axes, x.ndim)
    return graph.add("Transpose", x, perm=order) if order else x.name


def _broadcast(graph: Graph, op: Broadcast, x: Tensor) -> str:
    return graph.add("Expand", x, graph.integers(op.shape))


def _concat(graph: Graph, op: Concat, *arrays: Tensor) -> str:
    return graph.add("Concat", *(graph.cast(x, graph.result.dtype) for x in arrays), axis=op.axis)


def _split(graph: Graph, op: Split, x: Tensor) -> list[str]:
    if isinstance(op.sections, int):
        return graph.add_several("Split", [x], op.sections, axis=op.axis)
    bounds = itertools.pairwise([0, *op.sections, END])
    return [graph.slice(x, {op.axis: (start, end, 1)}) for start, end in bounds]


def _depth_to_space(graph: Graph, op: DepthToSpace, x: Tensor) -> str:
    return graph.add("DepthToSpace", x, blocksize=op.block, mode=op.mode)


def _for_every_axis(items: Sequence[Any], ndim: int) -> list[Any]:
    """The items of an index, with slices in the place of its ellipsis."""
    rest = items.index(...) if ... in items else len(items)
    named = sum(item is not None and item is not ... for item in items)
    return [*items[:rest], *[_WHOLE] * (ndim - named), *items[rest + 1 :]]


def _sliced(graph: Graph, x: Tensor, items: Sequence[Any]) -> str:
    """Applies the slices and the new axes, so that there is an axis for each item."""
    flips: dict[int, tuple[Integer, Integer, Integer]] = {}
    spans: dict[int, tuple[Integer, Integer, Integer]] = {}
    for axis, item in enumerate(item for item in items if item is not None):
        if not isinstance(item, Span):
            continue
        start, stop, step = item
        (step,) = fixed([step or 1])
        if step < 0:  # going backwards, ONNX clamps a start that is out of range unlike NumPy
            flips[axis] = -1, -END, -1
            start, stop = (None if n is None else -1 - n for n in (start, stop))
        if (span := (start or 0, END if stop is None else stop, abs(step))) != (0, END, 1):
            spans[axis] = span
    y = graph.slice(graph.slice(x, flips), spans)
    new = [axis for axis, item in enumerate(items) if item is None]
    return graph.add("Unsqueeze", y, graph.integers(new)) if new else y


def _index(graph: Graph, op: Index, x: Tensor) -> str:
    items = _for_every_axis(op.items, x.ndim)
    y = _sliced(graph, x, items)
    for axis, item in reversed(list(enumerate(items))):
        if isinstance(item, int | Size):
            y = graph.add("Gather", y, graph.scalar(item), axis=axis)
    return y


def _index_gradient(graph: Graph, op: IndexGradient, dy: Tensor) -> str:
    steps, shape = fixed(op.steps), list(dy.shape)
    if 0 in shape:
        return graph.add("Expand", graph.constant(0), graph.integers(op.shape))
    y = graph.slice(dy, {axis: (-1, -END, -1) for axis, step in enumerate(steps) if step < 0})
    pairs: list[tuple[Integer, Integer]] = []
    for axis, (size, count, start, step) in enumerate(zip(op.shape, dy.shape, op.starts, steps)):
        if abs(step) > 1 and count != 1:  # zeros go after each cell, along a new axis
            gaps = [(0, (abs(step) - 1) * (n == axis + 1)) for n in range(dy.ndim + 1)]
            shape[axis] = count * abs(step)
            y = graph.pad(graph.add("Unsqueeze", y, graph.integers([axis + 1])), gaps)
            y = graph.slice(graph.reshape(y, shape), {axis: (0, 1 - abs(step), 1)})
            shape[axis] -= abs(step) - 1
        before = start if step > 0 else start - (shape[axis] - 1)
        pairs.append((before, size - before - shape[axis]))
    return graph.pad(y, pairs)


def _pick(graph: Graph, op: Gather, x: Tensor, *indices: Tensor) -> str:
    arrays = dict(zip(op.places, indices))
    given: list[Item | Tensor] = [arrays.get(place, item) for place, item in enumerate(op.items)]
    items = _for_every_axis(given, x.ndim)
    y = _sliced(graph, x, items)
    picks = {
        axis: graph.cast(item, INT64) if isinstance(item, Tensor) else graph.scalar(item)
        for axis, item in enumerate(items)
        if isinstance(item, Tensor | int | Size)
    }
    first = min(picks)
    if len(picks) == 1:
        return graph.add("Gather", y, picks[first], axis=first)
    shape = graph.add("Shape", graph.add("Max", *picks.values()))
    last = graph.integers([-1])
    columns = [graph.add("Unsqueeze", graph.add("Expand", p, shape), last) for p in picks.values()]
    others = [axis for axis in range(len(items)) if axis not in picks]
    y = graph.add("Transpose", y, perm=[*picks, *others])
    y = graph.add("GatherND", y, graph.add("Concat", *columns, axis=-1))
    # NumPy leaves the picked axes in front unless their indices stand side by side.
    places = [n for n, item in enumerate(given) if isinstance(item, Tensor | int | Size)]
    if places[-1] - places[0] >= len(places) or not first:
        return y
    count, axes = graph.result.ndim - len(others), range(graph.result.ndim)
    order = [*axes[count : count + first], *axes[:count], *axes[count + first :]]
    return graph.add("Transpose", y, perm=order)


def _remap(graph: Graph, op: Remap, x: Tensor) -> str:
    # One cell of padding at the end is what the position -1 then picks.
    y = graph.pad(x, [(0, int(-1 in (given or ()))) for given in op.positions])
    for axis, given in enumerate(op.positions):
        if given is not None:
            y = graph.add("Gather", y, graph.integers(given), axis=axis)
    return y


def _tile(graph: Graph, op: Tile, x: Tensor) -> str:
    return graph.add("Tile", x, graph.integers(op.repeats)) if op.repeats else x.name


def _wrap(graph: Graph, x: Tensor, pairs: Sequence[tuple[Integer, Integer]]) -> str:
    """Pad has this mode only from opset 19."""
    y = x.name
    for axis, (size, (before, after)) in enumerate(zip(x.shape, pairs)):
        if (before, after) != (0, 0):
            cells = graph.add("Range", *map(graph.scalar, (-before, size + after, 1)))
            y = graph.add("Gather", y, graph.add("Mod", cells, graph.scalar(size)), axis=axis)
    return y


def _pad(graph: Graph, op: Pad, x: Tensor) -> str:
    shape: Any = x.shape
    pairs = list(op.pairs(shape))
    if op.mode == "constant":
        return graph.pad(x, pairs, op.value)
    if op.mode == "wrap":
        return _wrap(graph, x, pairs)
    y = x.name
    for axis, (size, pair) in enumerate(zip(shape, pairs)):
        # Runtimes refuse to reflect more than once.
        if op.mode == "reflect" and is_fixed([size, *pair]) and max(pair) >= size:
            picks = np.pad(np.arange(size), pair, "reflect")
            y, pairs[axis] = graph.add("Gather", y, graph.integers(picks), axis=axis), (0, 0)
    widths = [width for side in zip(*pairs) for width in side]
    return graph.add("Pad", y, graph.integers(widths), mode=op.mode) if any(widths) else y


TRANSLATIONS = {
    Broadcast: _broadcast,
    Cast: _cast,
    Concat: _concat,
    Copy: _cast,
    DepthToSpace: _depth_to_space,
    Index: _index,
    IndexGradient: _index_gradient,
    Pad: _pad,
    Gather: _pick,
    Remap: _remap,
    Reshape: _reshape,
    Split: _split,
    Tile: _tile,
    Transpose: _transpose,
}
