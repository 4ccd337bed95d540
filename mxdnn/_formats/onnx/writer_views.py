"""ONNX for the operators that move elements about."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._ir.dim import Dim, is_static
from ..._native import indexing
from ..._ops.broadcast import Broadcast
from ..._ops.concat import Concat, Split
from ..._ops.copy import Cast, Copy
from ..._ops.rearrange import DepthToSpace, Pad, Remap, Tile
from ..._ops.views import Gather, Index, IndexGradient, Item, Reshape, Span, Transpose
from .builder import END, GraphBuilder, ValueInfo, exports, fixed
from .size_arithmetic import INT64

_WHOLE = Span(None, None, None)


@exports(Cast, Copy)
def _write_cast(graph: GraphBuilder, op: Cast | Copy, x: ValueInfo) -> str:
    return graph.cast(x, graph.result.dtype)


@exports(Reshape)
def _write_reshape(graph: GraphBuilder, op: Reshape, x: ValueInfo) -> str:
    return graph.reshape(x, graph.result.shape if 0 in graph.result.shape else op.shape)


@exports(Transpose)
def _write_transpose(graph: GraphBuilder, op: Transpose, x: ValueInfo) -> str:
    order = indexing.permutation(op.axes, x.ndim)
    return graph.add("Transpose", x, perm=order) if order else x.name


@exports(Broadcast)
def _write_broadcast(graph: GraphBuilder, op: Broadcast, x: ValueInfo) -> str:
    return graph.add("Expand", x, graph.integers(op.shape))


@exports(Concat)
def _write_concat(graph: GraphBuilder, op: Concat, *arrays: ValueInfo) -> str:
    return graph.add("Concat", *(graph.cast(x, graph.result.dtype) for x in arrays), axis=op.axis)


@exports(Split)
def _write_split(graph: GraphBuilder, op: Split, x: ValueInfo) -> list[str]:
    if isinstance(op.sections, int):
        return graph.add_several("Split", [x], op.sections, axis=op.axis)
    bounds = itertools.pairwise([0, *op.sections, END])
    return [graph.slice(x, {op.axis: (start, end, 1)}) for start, end in bounds]


@exports(DepthToSpace)
def _write_depth_to_space(graph: GraphBuilder, op: DepthToSpace, x: ValueInfo) -> str:
    return graph.add("DepthToSpace", x, blocksize=op.block, mode=op.mode)


def _for_every_axis(items: Sequence[Any], ndim: int) -> list[Any]:
    """The items of an index, with slices in the place of its ellipsis."""
    rest = items.index(...) if ... in items else len(items)
    named = sum(item is not None and item is not ... for item in items)
    return [*items[:rest], *[_WHOLE] * (ndim - named), *items[rest + 1 :]]


def _sliced(graph: GraphBuilder, x: ValueInfo, items: Sequence[Any]) -> str:
    """Applies the slices and the new axes, so that there is an axis for each item."""
    flips: dict[int, tuple[int, int, int]] = {}
    spans: dict[int, tuple[int, int, int]] = {}
    for axis, item in enumerate(item for item in items if item is not None):
        if not isinstance(item, Span):
            continue
        start, stop, step = item
        step = 1 if step is None else int(step)
        if step < 0:  # going backwards, ONNX clamps a start that is out of range unlike NumPy
            flips[axis] = -1, -END, -1
            start, stop = (None if n is None else -1 - n for n in (start, stop))
        span = 0 if start is None else start, END if stop is None else stop, abs(step)
        if span != (0, END, 1):
            spans[axis] = span
    y = graph.slice(graph.slice(x, flips), spans)
    new = [axis for axis, item in enumerate(items) if item is None]
    return graph.add("Unsqueeze", y, graph.integers(new)) if new else y


@exports(Index)
def _write_index(graph: GraphBuilder, op: Index, x: ValueInfo) -> str:
    items = _for_every_axis(op.items, x.ndim)
    y = _sliced(graph, x, items)
    for axis, item in reversed(list(enumerate(items))):
        if isinstance(item, int | Dim):
            y = graph.add("Gather", y, graph.scalar(item), axis=axis)
    return y


@exports(IndexGradient)
def _write_index_gradient(graph: GraphBuilder, op: IndexGradient, dy: ValueInfo) -> str:
    steps, shape = fixed(op.steps), list(dy.shape)
    if 0 in shape:
        return graph.add("Expand", graph.constant(0), graph.integers(op.shape))
    y = graph.slice(dy, {axis: (-1, -END, -1) for axis, step in enumerate(steps) if step < 0})
    pairs: list[tuple[int, int]] = []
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


@exports(Gather)
def _write_gather(graph: GraphBuilder, op: Gather, x: ValueInfo, *indices: ValueInfo) -> str:
    arrays = dict(zip(op.places, indices))
    entries: list[Item | ValueInfo] = [
        arrays.get(place, item) for place, item in enumerate(op.items)
    ]
    items = _for_every_axis(entries, x.ndim)
    y = _sliced(graph, x, items)
    selected = {
        axis: graph.cast(item, INT64) if isinstance(item, ValueInfo) else graph.scalar(item)
        for axis, item in enumerate(items)
        if isinstance(item, ValueInfo | int | Dim)
    }
    first = min(selected)
    if len(selected) == 1:
        return graph.add("Gather", y, selected[first], axis=first)
    shape = graph.add("Shape", graph.add("Max", *selected.values()))
    last = graph.integers([-1])
    columns = [
        graph.add("Unsqueeze", graph.add("Expand", p, shape), last) for p in selected.values()
    ]
    others = [axis for axis in range(len(items)) if axis not in selected]
    y = graph.add("Transpose", y, perm=[*selected, *others])
    y = graph.add("GatherND", y, graph.add("Concat", *columns, axis=-1))
    # NumPy leaves the indexed axes in front unless their indices stand side by side.
    places = [n for n, item in enumerate(entries) if isinstance(item, ValueInfo | int | Dim)]
    if places[-1] - places[0] >= len(places) or not first:
        return y
    count, axes = graph.result.ndim - len(others), range(graph.result.ndim)
    order = [*axes[count : count + first], *axes[:count], *axes[count + first :]]
    return graph.add("Transpose", y, perm=order)


@exports(Remap)
def _write_remap(graph: GraphBuilder, op: Remap, x: ValueInfo) -> str:
    # One cell of padding at the end is what the position -1 then selects.
    y = graph.pad(x, [(0, int(-1 in (cells or ()))) for cells in op.positions])
    for axis, cells in enumerate(op.positions):
        if cells is not None:
            y = graph.add("Gather", y, graph.integers(cells), axis=axis)
    return y


@exports(Tile)
def _write_tile(graph: GraphBuilder, op: Tile, x: ValueInfo) -> str:
    return graph.add("Tile", x, graph.integers(op.repeats)) if op.repeats else x.name


def _wrap(graph: GraphBuilder, x: ValueInfo, pairs: Sequence[tuple[int, int]]) -> str:
    """Pad has this mode only from opset 19."""
    y = x.name
    for axis, (size, (before, after)) in enumerate(zip(x.shape, pairs)):
        if (before, after) != (0, 0):
            cells = graph.add("Range", *map(graph.scalar, (-before, size + after, 1)))
            y = graph.add("Gather", y, graph.add("Mod", cells, graph.scalar(size)), axis=axis)
    return y


@exports(Pad)
def _write_pad(graph: GraphBuilder, op: Pad, x: ValueInfo) -> str:
    pairs = list(op.pairs(x.shape))
    if op.mode == "constant":
        return graph.pad(x, pairs, op.value)
    if op.mode == "wrap":
        return _wrap(graph, x, pairs)
    y = x.name
    for axis, (size, pair) in enumerate(zip(x.shape, pairs)):
        # Runtimes refuse to reflect more than once.
        if op.mode == "reflect" and is_static([size, *pair]) and max(pair) >= size:
            cells = np.pad(np.arange(size), pair, "reflect")
            y, pairs[axis] = graph.add("Gather", y, graph.integers(cells), axis=axis), (0, 0)
    widths = [width for side in zip(*pairs) for width in side]
    return y if set(widths) <= {0} else graph.add("Pad", y, graph.integers(widths), mode=op.mode)
