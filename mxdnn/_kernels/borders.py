"""Numbers that differ from window to window only at the borders, such as a count of cells.

They are kept for each window at a border and for one in between, so planning costs nothing for
the length of an axis.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from .._ir.op import Data, Shape
from .._native.elementwise import ElementwiseRoutine
from .._native.layout import packed
from .._ops.elementwise import Elementwise
from .._ops.pooling import Pooling
from .._ops.window import Axis
from .._plan.assembler import single_call
from .._plan.builder import Builder
from .._plan.steps import Value


class Borders(NamedTuple):
    """Of `total` windows along an axis, those from `start` to `stop` lie wholly in the input."""

    start: int
    stop: int
    total: int

    @classmethod
    def of(cls, axis: Axis, size: int, total: int) -> Self:
        start = min(-(-axis.before // axis.stride), total)
        return cls(start, min(max(axis._replace(after=0).positions(size), start), total), total)

    def parts(self) -> list[tuple[range, range]]:
        """Each stretch of windows, with those that stand for it."""
        first, inner, last = range(self.start), range(*self[:2]), range(self.stop, self.total)
        return [part for part in ((first, first), (inner, inner[:1]), (last, last)) if part[0]]

    def samples(self) -> Data:
        return np.concatenate([np.array(kept) for _, kept in self.parts()])


def sampled(op: Pooling, x: Shape) -> tuple[list[Borders], list[Data]]:
    """For each axis its borders, and the windows that stand for all."""
    axes, shape = op.geometry(x)
    borders = list(map(Borders.of, axes, x[2:], shape[2:]))
    return borders, [border.samples() for border in borders]


class Factors(NamedTuple):
    """A factor for each window, as a table over the samples of each axis."""

    borders: Sequence[Borders]
    table: Data


def scaled(plan: Builder, x: Value, factors: Factors | None) -> Value:
    if factors is None:
        return x
    borders, table = factors
    if (table == table.flat[0]).all():
        scaled: Value = plan.lower(Elementwise("multiply"), x, plan.literal(table.flat[0]))
        return scaled
    x = plan.dense(plan.unblocked(x))
    y = plan.new(packed(*x.spec, x.desc.order))
    samples = [border.samples() for border in borders]
    multiply = single_call("multiply", x.dtype, x.dtype)
    for box in itertools.product(*(border.parts() for border in borders)):
        stretches, kept = zip(*box)
        part = plan.literal(table[np.ix_(*map(np.searchsorted, samples, kept))][None, None])
        source, target = (plan.index(v, [*map(range, x.shape[:2]), *stretches]) for v in (x, y))
        routine = ElementwiseRoutine(multiply, [source.desc, part.desc], target.desc)
        plan.add(routine, [source, part], [target])
    return y
