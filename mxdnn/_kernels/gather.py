"""Gathers and scatters, of any type. The array that is indexed is read where it lies."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._ir.op import FLOAT32, Shape
from .._native.errors import Declined
from .._native.gather import SCATTER_KINDS, GatherRoutine, LocateRoutine
from .._native.layout import packed
from .._ops.elementwise import Elementwise
from .._ops.gather import GatherElements, GatherND, Lookup, Scatter, Take
from .._ops.masks import INT64
from .._ops.views import Gather, GatherGradient
from .._plan.builder import Builder
from .._plan.emitter import BYTES_PER_NANOSECOND, Task, alias
from .._plan.steps import Value
from .registry import kernel

_NANOSECONDS_A_PLACE = 0.3


class _Places(NamedTuple):
    """Where each element of a row-major array of `shape` lies in the array that is indexed."""

    shape: Shape
    along: tuple[int | None, ...]
    """For each axis, the indexed array's axis that it runs along, if any."""
    offsets: Value
    """The bytes that the indices add to that. They broadcast to `shape`."""


@kernel(Lookup)
def lookup(plan: Builder, op: Lookup, x: Value, indices: Value) -> Value:
    stored = plan.precision.source(x)
    if stored is not None and stored.qparams.is_uniform:  # only what is taken is dequantised
        return plan.precision.dequantize(lookup(plan, op, stored.value, indices), stored.qparams)
    if op == Take(None):
        op, x = Take(0), plan.reshape(x, (x.size,))
    x = plan.unblocked(x)
    return _gathered(plan, x, _places(plan, op, x, indices))


@kernel(Scatter)
def scatter(plan: Builder, op: Scatter, x: Value, indices: Value, updates: Value) -> Value:
    if not updates.size:
        return x
    y = plan.new(packed(x.shape, x.dtype))
    return _scattered(plan, op.reduction, x, updates, _places(plan, op.lookup, y, indices), y)


@kernel(Gather)
def advanced_index(plan: Builder, op: Gather, x: Value, *indices: Value) -> Value:
    basic, axes, start = op.in_two_steps(x.shape)
    x = plan.unblocked(plan.lower(basic, x))
    return _gathered(plan, x, _advanced_places(plan, x, axes, start, indices))


@kernel(GatherGradient)
def advanced_index_gradient(plan: Builder, op: GatherGradient, dy: Value, *indices: Value) -> Value:
    basic, axes, start = op.forward.in_two_steps(op.shape)
    if not dy.size or basic.selectors(op.shape) != list(map(range, op.shape)):
        raise Declined("the index is empty, or has slices or integers beside its arrays")
    dx = plan.new(packed(op.shape, dy.dtype))
    zeros = plan.broadcast(plan.literal(0, dy.dtype), op.shape)
    return _scattered(plan, "add", zeros, dy, _advanced_places(plan, dx, axes, start, indices), dx)


def _gathered(plan: Builder, x: Value, places: _Places) -> Value:
    y = plan.new(packed(places.shape, x.dtype))
    routine = GatherRoutine(x.desc, places.shape, places.along, places.offsets.shape)
    plan.add(routine, [x, places.offsets], [y], _task(plan, y, places.offsets))
    return y


def _scattered(
    plan: Builder, reduction: str, x: Value, updates: Value, places: _Places, y: Value
) -> Value:
    """Writes `y`, in which `places` lie."""
    if reduction not in SCATTER_KINDS or (reduction != "none" and x.dtype != FLOAT32):
        raise Declined(f"no kernel scatters {x.dtype} with reduction={reduction!r}")
    updates = plan.default(updates)
    plan.copy(x, y, plan.task)
    routine = GatherRoutine(y.desc, places.shape, places.along, places.offsets.shape, reduction)
    plan.add(routine, [updates, places.offsets], [y])
    return y


def _task(plan: Builder, moved: Value, offsets: Value) -> Task:
    """The work follows what is taken, however large the table is."""
    nanoseconds = 2 * moved.desc.nbytes / BYTES_PER_NANOSECOND + offsets.size * _NANOSECONDS_A_PLACE
    return replace(plan.task, nanoseconds=nanoseconds)


def _advanced_places(
    plan: Builder, x: Value, axes: list[int], start: int, indices: Sequence[Value]
) -> _Places:
    parts = [_offsets(plan, each, x, [axis], each.shape) for each, axis in zip(indices, axes)]
    offsets = functools.reduce(functools.partial(plan.apply, Elementwise("add")), parts)
    others = [axis for axis in range(x.ndim) if axis not in axes]
    return _between(x, others[:start], plan.default(offsets), others[start:])


def _places(plan: Builder, op: Lookup, x: Value, indices: Value) -> _Places:
    axes = range(x.ndim)
    if isinstance(op, GatherND):
        batch, end = op.batch_dims, op.batch_dims + indices.shape[-1]
        offsets = _offsets(plan, indices, x, axes[batch:end], indices.shape[:-1])
        places = _between(x, (), offsets, axes[end:])
        return places._replace(along=(*axes[:batch], *places.along[batch:]))
    assert isinstance(op, Take | GatherElements)
    axis = (op.axis or 0) % x.ndim
    offsets = _offsets(plan, indices, x, [axis], indices.shape)
    if isinstance(op, Take):
        return _between(x, axes[:axis], offsets, axes[axis + 1 :])
    return _Places(indices.shape, (*axes[:axis], None, *axes[axis + 1 :]), offsets)


def _between(x: Value, before: Sequence[int], offsets: Value, after: Sequence[int]) -> _Places:
    """The offsets' own axes, between some of those of `x`."""
    leading, trailing = (tuple(x.shape[axis] for axis in axes) for axes in (before, after))
    along = (*before, *[None] * offsets.ndim, *after)
    spread = alias(offsets, (1,) * len(before) + offsets.shape + (1,) * len(after))
    return _Places(leading + offsets.shape + trailing, along, spread)


def _offsets(plan: Builder, indices: Value, x: Value, axes: Sequence[int], shape: Shape) -> Value:
    indices = plan.default(indices if indices.dtype == np.int32 else plan.cast(indices, INT64))
    offsets = plan.new(packed(shape, INT64))
    routine = LocateRoutine(indices.desc, x.desc, tuple(axes))
    plan.add(routine, [indices], [offsets], _task(plan, indices, offsets))
    return offsets
