"""Operators that select elements by value, so that only running tells how many they give."""

import numpy as np

from .._ir.fresh import fresh_size
from .._ir.graph import Dynamic
from .._ir.immutable import immutable
from .._ir.op import Data, Spec
from .._ir.symbol import Symbol, trace
from .arguments import axis_of
from .concat import with_size

_INT64 = np.dtype(np.int64)


@immutable
class NonZero(Dynamic):
    """A row for each axis, with the positions of the elements that are not zero."""

    name = "nonzero"

    count: int

    def infer(self, x: Spec) -> Spec:
        return Spec((max(x.ndim, 1), self.count), _INT64)

    def reference(self, x: Data) -> Data:
        return np.array(np.atleast_1d(x).nonzero(), _INT64)


def nonzero(x: Symbol) -> Symbol:
    return trace(NonZero(fresh_size("nonzero")), [x])[0]


@immutable
class Unique(Dynamic):
    """The different slices along `axis`, where each first is, which each slice is, and how many."""

    name = "unique"

    count: int
    axis: int
    is_sorted: bool
    """If not, they are in the order in which they first occur."""

    @property
    def output_count(self) -> int:
        return 4

    def infer(self, x: Spec) -> tuple[Spec, ...]:
        axis, per_slice = axis_of(x.shape, self.axis), Spec((self.count,), _INT64)
        values = Spec(with_size(x.shape, axis, self.count), x.dtype)
        return values, per_slice, Spec((x.shape[axis],), _INT64), per_slice

    def reference(self, x: Data) -> tuple[Data, ...]:
        _, firsts, inverse, counts = np.unique(x, True, True, True, self.axis)
        if not self.is_sorted:
            order = np.argsort(firsts)
            firsts, inverse, counts = firsts[order], np.argsort(order)[inverse], counts[order]
        return x.take(firsts, self.axis), firsts, inverse.ravel(), counts
