"""Sums, means and extremes along any axes, accurate at any length."""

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
    reduced, kept_shape = op.reduced(x.shape), op.kept_shape(x.shape)
    x = plan.dense(plan.unblocked(x))
    order = x.desc.order
    # In memory the axes form runs, by turns reduced and kept.
    long_axes = [axis for axis in order if x.shape[axis] > 1]
    runs = [
        (is_reduced, math.prod(x.shape[axis] for axis in run))
        for is_reduced, run in itertools.groupby(long_axes, reduced.__contains__)
    ]
    outer, y = 1, x
    for is_reduced, length in runs:
        if is_reduced:
            y = _along_middle(plan, op.kind, alias(y, (outer, length, y.size // outer // length)))
        else:
            outer *= length
    return y._replace(desc=packed(kept_shape, FLOAT32, order))


def _along_middle(plan: Builder, kind: str, x: Value) -> Value:
    outer, length, inner = x.shape
    segment = _LONGEST_RUN if inner == 1 else _LONGEST_COLUMN
    kind, scale = ("sum", 1 / length) if kind == "mean" else (kind, 1)
    while (length := x.shape[1]) > 1:
        y = plan.new(packed((outer, -(-length // segment), inner), FLOAT32))
        plan.add(ReduceRoutine(kind, (outer, length, inner), segment, scale), [x], [y])
        x, scale = y, 1
    return x
