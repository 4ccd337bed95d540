"""Counting the n-grams of a vocabulary in rows of tokens."""

import numpy as np

from .._ir.immutable import immutable
from .._ir.op import FLOAT32, Data, Op, Spec
from .._native.errors import ShapeError


@immutable
class NgramCounts(Op):
    name = "ngram_counts"
    promotes = False

    ngrams: tuple[tuple[int, ...], ...]
    columns: tuple[int, ...]
    """Where in a row of the result each one is counted."""
    width: int
    most_skipped: int = 0
    """An n-gram may leave out up to this many tokens after each of its own, as many each time."""

    def infer(self, x: Spec) -> Spec:
        if x.ndim not in (1, 2) or x.dtype.kind not in "iu":
            raise ShapeError(f"x is {x.dtype} of shape {x.shape}, expected rows of integers")
        return Spec((*x.shape[:-1], self.width), FLOAT32)

    def reference(self, x: Data) -> Data:
        y, count = np.zeros((*x.shape[:-1], self.width), FLOAT32), x.shape[-1]
        column_of = dict(zip(self.ngrams, self.columns))
        for length in set(map(len, column_of)):
            longest_step = min(self.most_skipped + 1, count // (length - 1)) if length > 1 else 1
            for tokens, counts in zip(np.atleast_2d(x).tolist(), np.atleast_2d(y)):
                for step in range(1, longest_step + 1):
                    found = zip(*(tokens[n * step :] for n in range(length)))
                    np.add.at(counts, [column_of[each] for each in found if each in column_of], 1)
        return y
