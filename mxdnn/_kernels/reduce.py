"""Sums, means, variances and extremes along any axes, accurate at any length."""

import itertools
import math

from .._ir.op import FLOAT32
from .._native.layout import packed
from .._native.routines import ReduceRoutine
from .._ops.reduce import Reduce
from .._plan.builder import Builder
from .._plan.emitter import alias
from .._plan.steps import Value
from .registry import kernel

# How many floats are summed in one go, along the last axis and along any other.
_LONGEST_RUN, _LONGEST_COLUMN = 8192, 256


@kernel(Reduce)
def reduce(plan: Builder, op: Reduce, x: Value) -> Value:
    """The reduced axes are kept, as axes of one."""
    return _along_axes(plan, op.kind, op.reduced(x.shape), x)


def moments(plan: Builder, x: Value, axes: tuple[int, ...]) -> tuple[Value, Value]:
    """The mean and the biased variance of several values, with `axes` kept as axes of one."""
    mean = _along_axes(plan, "mean", axes, x)
    return mean, _along_axes(plan, "mean", axes, x, mean)


def _along_axes(
    plan: Builder, kind: str, axes: tuple[int, ...], x: Value, mean: Value | None = None
) -> Value:
    """With `mean`, it reduces the squared distances from that."""
    x = plan.dense(plan.unblocked(x))
    order, shape, outer = x.desc.order, list(x.shape), 1
    # In memory the axes form runs, by turns reduced and kept.
    long_axes = [axis for axis in order if shape[axis] > 1]
    for is_reduced, group in itertools.groupby(long_axes, axes.__contains__):
        run = list(group)
        length = math.prod(shape[axis] for axis in run)
        if not is_reduced:
            outer *= length
            continue
        shape = [1 if axis in run else size for axis, size in enumerate(shape)]
        desc = packed(tuple(shape), FLOAT32, order)
        means = [] if mean is None else [plan.convert(plan.broadcast(mean, desc.shape), desc)]
        rows = alias(x, (outer, length, x.size // outer // length))
        x, mean = _along_middle(plan, kind, rows, *means), None
    return x._replace(desc=packed(tuple(shape), FLOAT32, order))


def _along_middle(plan: Builder, kind: str, x: Value, *means: Value) -> Value:
    outer, length, inner = x.shape
    segment = _LONGEST_RUN if inner == 1 else _LONGEST_COLUMN
    kind, scale = ("sum", 1 / length) if kind == "mean" else (kind, 1)
    while (length := x.shape[1]) > 1:
        y = plan.new(packed((outer, -(-length // segment), inner), FLOAT32))
        rows = outer, length, inner
        routine = ReduceRoutine("variance" if means else kind, rows, segment, scale)
        plan.add(routine, [x, *means], [y])
        x, scale, means = y, 1, ()
    return x
