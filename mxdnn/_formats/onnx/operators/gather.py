"""Gathers and scatters, and the operators that select elements by their positions."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ...._ir import dtypes
from ...._ir.dim import Dim, maximum
from ...._ir.dispatch import apply
from ...._ir.guards import mismatch, violated
from ...._ir.op import Data, Tensor
from ...._ir.symbol import Symbol
from ...._native.errors import ParameterError, ShapeError
from ...._ops.arguments import axis_of, integer, require_axes, require_shape
from ...._ops.broadcast import Broadcast
from ...._ops.elementwise import elementwise
from ...._ops.gather import (
    REDUCTIONS,
    GatherElements,
    GatherND,
    Lookup,
    Scatter,
    ScatterElements,
    ScatterND,
    Take,
    take,
    with_batch_coordinates,
)
from ...._ops.masks import INT64, diagonals, one_hot, positions
from ...._ops.rearrange import Remap
from ..arguments import ConstantSymbol, holding, listed, one_of, sliced
from ..builder import GraphBuilder, Operand, ValueInfo, exports
from ..importers import imports

_MOST_LISTED_INDICES = 2**16
"""More than these stay an array, since an operator holds them as Python numbers."""


def only(name: str, value: Any) -> Any:
    """The one number of an attribute, or of the input that replaced it."""
    if (count := np.size(value)) != 1:
        raise ShapeError(f"{name} has {count} elements, expected one")
    return listed(value)[0]


@imports("Gather")
def _gather(x: Symbol, indices: Symbol, *, axis: int = 0) -> Tensor:
    axis = axis_of(x.shape, axis)
    if not isinstance(indices, ConstantSymbol):
        return take(x, indices, axis)
    size, chosen = x.shape[axis], indices.value
    if chosen.size and violated(maximum(-chosen.min().item(), chosen.max().item() + 1) > size):
        shown = listed(chosen.flat[:20])
        raise ShapeError(f"the indices {shown!s:.60} do not fit axis={axis} of shape {x.shape}")
    if not indices.ndim:
        return sliced(x, {axis: chosen.item()})
    if indices.size > _MOST_LISTED_INDICES or (isinstance(size, Dim) and (chosen < 0).any()):
        return take(x, indices, axis)
    positions = tuple(index + size * (index < 0) for index in listed(chosen))
    y = apply(Remap(tuple(positions if a == axis else None for a in range(x.ndim))), x)
    shape = x.shape[:axis] + indices.shape + x.shape[axis + 1 :]
    return y if indices.ndim == 1 else y.reshape(shape)


@exports(Take)
def _write_take(graph: GraphBuilder, op: Take, x: ValueInfo, indices: ValueInfo) -> str:
    table = graph.reshape(x, [-1]) if op.axis is None else x
    return graph.add("Gather", table, graph.cast(indices, INT64), axis=op.axis or 0)


@imports("GatherElements")
def _gather_elements(x: Symbol, indices: Symbol, *, axis: int = 0) -> Tensor:
    return apply(GatherElements(axis), x, indices)


@exports(GatherElements)
def _write_gather_elements(
    graph: GraphBuilder, op: GatherElements, x: ValueInfo, indices: ValueInfo
) -> str:
    return graph.add("GatherElements", x, graph.cast(indices, INT64), axis=op.axis)


@imports("GatherND")
def _gather_nd(x: Symbol, indices: Symbol, *, batch_dims: int = 0) -> Tensor:
    return apply(GatherND(batch_dims), x, indices)


@exports(GatherND)
def _write_gather_nd(graph: GraphBuilder, op: GatherND, x: ValueInfo, indices: ValueInfo) -> str:
    return graph.add("GatherND", x, graph.cast(indices, INT64), batch_dims=op.batch_dims)


@imports("Scatter")
@imports("ScatterElements")
def _scatter_elements(
    x: Symbol, indices: Symbol, updates: Symbol, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    one_of("reduction", reduction, "none", *REDUCTIONS)
    return apply(ScatterElements(reduction, axis), x, indices, updates)


@imports("ScatterND")
def _scatter_nd(x: Symbol, indices: Symbol, updates: Symbol, *, reduction: str = "none") -> Tensor:
    one_of("reduction", reduction, "none", *REDUCTIONS)
    if indices.shape[-1:] == (0,):  # with no coordinates, each update is to the whole array
        firsts = apply(Broadcast((*indices.shape[:-1], 1)), holding(0))
        return apply(ScatterND(reduction), x[None], firsts, updates)[0]
    return apply(ScatterND(reduction), x, indices, updates)


@exports(ScatterElements, ScatterND)
def _write_scatter(
    graph: GraphBuilder, op: Scatter, x: ValueInfo, indices: ValueInfo, updates: ValueInfo
) -> str:
    """The opset that is written has no mean, maximum or minimum, so those are spelled out."""
    places = graph.cast(indices, INT64)

    def written(op: Lookup | Scatter, array: Operand, *updates: Operand) -> str:
        return graph.add(type(op).__name__, array, places, *updates, **vars(op))

    if op.reduction in ("max", "min"):
        numbers = graph.add("Range", *map(graph.scalar, (0, math.prod(x.shape), 1)))
        targets = written(op.lookup, graph.reshape(numbers, x.shape))
        return _extreme_updates(graph, op.reduction, x, targets, updates)
    if op.reduction != "mean":
        return written(op, x, updates)
    adding, dtype = replace(op, reduction="add"), INT64 if x.dtype.kind in "iu" else x.dtype
    one = graph.constant(1, dtype)
    sums = written(adding, graph.cast(x, dtype), graph.cast(updates, dtype))
    counts = written(
        adding, *(graph.add("Expand", one, graph.add("Shape", a)) for a in (x, updates))
    )
    if dtype == INT64:  # Div rounds towards zero, and a mean rounds down
        sums = graph.add("Sub", sums, graph.add("Mod", sums, counts))
    return graph.cast(ValueInfo(graph.add("Div", sums, counts), x.shape, dtype), x.dtype)


def _extreme_updates(
    graph: GraphBuilder, kind: str, x: ValueInfo, targets: str, updates: ValueInfo
) -> str:
    """Once the updates are sorted, only the first for each flat position in `targets` counts."""
    x, updates = comparable(graph, x), comparable(graph, updates)
    flat, targets, values = (graph.reshape(each, [-1]) for each in (x, targets, updates))
    inputs = values, graph.add("Shape", values)
    values, order = graph.add_several("TopK", inputs, 2, largest=int(kind == "max"))
    targets, firsts = graph.add_several("Unique", [graph.add("Gather", targets, order)], 2)
    rivals = graph.add("Gather", flat, targets), graph.add("Gather", values, firsts)
    y = graph.add("ScatterElements", flat, targets, graph.add(kind.title(), *rivals))
    return graph.cast(x._replace(name=graph.reshape(y, x.shape)), graph.result.dtype)


def comparable(graph: GraphBuilder, x: ValueInfo) -> ValueInfo:
    """ONNX orders no booleans, and its runtimes few kinds of small integer."""
    dtype = INT64 if x.dtype.kind in "biu" and dtypes.holds(INT64, x.dtype) else x.dtype
    return ValueInfo(graph.cast(x, dtype), x.shape, dtype)


@imports("TensorScatter")
def _tensor_scatter(
    cache: Symbol,
    update: Symbol,
    write_indices: Symbol | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Tensor:
    one_of("mode", mode, "linear", "circular")
    if not (axis := axis_of(cache.shape, axis)):
        raise ParameterError("axis=0 is the batch's, expected the sequence's")
    require_axes("update", update._known_spec, cache.ndim, f"as many axes as {cache.shape}")
    places = positions(update.shape[axis], axis, axis + 2)
    if write_indices is not None:
        require_shape("write_indices", write_indices._known_spec, cache.shape[:1], "one a sample")
        places = places + write_indices.reshape(cache.shape[:1] + (1,) * (axis + 1))
    if mode == "circular":
        places = elementwise("mod", places, holding(cache.shape[axis]))
    places = apply(Broadcast((*cache.shape[:axis], update.shape[axis], 1)), places)
    return apply(ScatterND("none"), cache, with_batch_coordinates(places, axis), update)


@imports("ReverseSequence")
def _reverse_sequence(
    x: Symbol, sequence_lens: Symbol, *, batch_axis: int = 1, time_axis: int = 0
) -> Tensor:
    if {batch_axis, time_axis} != {0, 1}:
        raise ParameterError(f"{batch_axis=} and {time_axis=}, expected 0 and 1 in any order")
    require_axes("the input", x._known_spec, 2, "a batch axis and a time axis")
    count = x.shape[batch_axis]
    require_shape("sequence_lens", sequence_lens._known_spec, (count,), "one a sequence")
    samples, times = positions(count, batch_axis, 2), positions(x.shape[time_axis], time_axis, 2)
    lengths = sequence_lens.reshape(samples.shape)
    times = elementwise("where", elementwise("less", times, lengths), lengths - 1 - times, times)
    return x[samples, times] if time_axis else x[times, samples]


@imports("OneHot", sizes="depth")
def _one_hot(indices: Symbol, depth: Data, values: Symbol, *, axis: int = -1) -> Tensor:
    count = only("depth", depth)
    count = integer("depth", int(count) if isinstance(count, float) else count, 1)
    if mismatch(values.size, 2):
        raise ShapeError(f"values has shape {values.shape}, expected an off and an on value")
    indices, values = indices.astype(INT64), values.reshape(2)
    counts_back = elementwise("less", indices, holding(0))
    indices = elementwise("where", counts_back, indices + holding(count), indices)
    return elementwise("where", one_hot(indices, count, axis), values[1], values[0])


@imports("Trilu")
def _trilu(x: Symbol, k: Symbol | None = None, *, upper: int = 1) -> Tensor:
    require_axes("the input", x._known_spec, 2, "matrices")
    last = holding(0) if k is None else k.reshape(())
    kept = elementwise("greater_equal" if upper else "less_equal", diagonals(*x.shape[-2:]), last)
    return elementwise("where", kept, x, holding(0, x.dtype))
