"""Joining, splitting, slicing, and NumPy's indexing."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...._ir.dim import Dim, minimum, where
from ...._ir.guards import mismatch
from ...._ir.op import Tensor
from ...._ir.symbol import Symbol
from ...._native.errors import ModelError, ShapeError
from ...._native.indexing import for_every_axis
from ...._ops.arguments import LARGEST, axis_of
from ...._ops.concat import Concat, Split, concat
from ...._ops.concat import split as split_along
from ...._ops.rearrange import Remap
from ...._ops.views import Gather, Index, IndexGradient, Item, Span
from ..arguments import axes_of, per_axis, sizes_of, sliced
from ..builder import END, GraphBuilder, ValueInfo, exports, fixed
from ..importers import imports
from ..size_arithmetic import INT64

_WHOLE = Span(None, None, None)


@imports("Concat")
def _concat(*arrays: Symbol, axis: int) -> Tensor:
    return concat(arrays, axis)


@exports(Concat)
def _write_concat(graph: GraphBuilder, op: Concat, *arrays: ValueInfo) -> str:
    return graph.add("Concat", *(graph.cast(x, graph.result.dtype) for x in arrays), axis=op.axis)


@imports("Split", sizes="split", outputs=None)
def _split(
    x: Symbol,
    split: Any = None,
    *,
    output_count: int,
    axis: int = 0,
    num_outputs: int | None = None,
) -> Tensor:
    size = x.shape[axis_of(x.shape, axis)]
    if num_outputs not in (None, output_count):
        raise ModelError(f"num_outputs={num_outputs}, but the node has {output_count}")
    if split is not None and (count := np.size(split)):
        if count != output_count:
            raise ShapeError(f"split has {count} sizes, but the node has {output_count} outputs")
        if mismatch(sum(sizes := sizes_of("split", split)), size):
            raise ShapeError(f"split={sizes} does not fit axis={axis} of shape {x.shape}")
        return split_along(x, list(itertools.accumulate(sizes[:-1])), axis)
    if num_outputs is None or size % num_outputs == 0:
        return split_along(x, output_count, axis)
    longest = (size + num_outputs - 1) // num_outputs
    return split_along(x, [minimum(n * longest, size) for n in range(1, num_outputs)], axis)


@exports(Split)
def _write_split(graph: GraphBuilder, op: Split, x: ValueInfo) -> list[str]:
    if isinstance(op.sections, int):
        return graph.add_several("Split", [x], op.sections, axis=op.axis)
    bounds = itertools.pairwise([0, *op.sections, END])
    return [graph.slice(x, {op.axis: (start, end, 1)}) for start, end in bounds]


@imports("Slice", static="axes steps", sizes="starts ends")
def _slice(x: Symbol, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Tensor:
    starts, ends = per_axis("starts", starts), per_axis("ends", ends)
    axes = axes_of(axes, x.ndim) or axes_of(range(len(starts)), x.ndim)
    spans = zip(axes, starts, ends, per_axis("steps", steps) or [1] * len(starts), strict=True)
    items = {}
    for axis, start, end, step in spans:
        if end in (LARGEST, END):  # ONNX Runtime reads these as "no end", even going backwards
            end = END if step > 0 else -END
        # Going backwards from before the first element, ONNX takes that one and Python none.
        start, stop, step = (
            n if isinstance(n, Dim) else max(-LARGEST, min(n, LARGEST)) for n in (start, end, step)
        )
        if step < 0 and start != -1:
            start = where(start < -x.shape[axis], 0, start)
        items[axis] = slice(start, None if stop == LARGEST * np.sign(step) else stop, step)
    return sliced(x, items)


def _spans_applied(graph: GraphBuilder, x: ValueInfo, items: Sequence[Any]) -> str:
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
    items = for_every_axis(op.items, x.shape, _WHOLE)
    y = _spans_applied(graph, x, items)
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
    items = for_every_axis(entries, x.shape, _WHOLE)
    y = _spans_applied(graph, x, items)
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
