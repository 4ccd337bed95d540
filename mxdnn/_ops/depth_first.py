"""Depth-first fusion: convolutions in a row as one operator, so that they may run in tiles."""

import itertools
from collections.abc import Iterator, Sequence
from typing import TypeVar

from .._ir.guards import cached_while_planning
from .._ir.immutable import immutable
from .._ir.op import Data, Op, Spec
from .fused import Fused

_Array = TypeVar("_Array")


@immutable
class DepthFirst(Op):
    """Each link takes the result of the one before, then its own `counts` of the inputs."""

    name = "convolution"
    is_approximate = True

    links: tuple[Fused, ...]
    counts: tuple[int, ...]
    names: tuple[str, ...]

    def parts(self, others: Sequence[_Array]) -> Iterator[tuple[Fused, Sequence[_Array]]]:
        ends = itertools.accumulate(self.counts)
        return ((op, others[end - n : end]) for op, n, end in zip(self.links, self.counts, ends))

    @cached_while_planning
    def specs(self, x: Spec, others: tuple[Spec, ...]) -> list[Spec]:
        """The input, and each link's result."""
        specs = [x]
        for op, own in self.parts(others):
            specs.append(op.infer(specs[-1], *own))
        return specs

    def infer(self, x: Spec, *others: Spec) -> Spec:
        return self.specs(x, others)[-1]

    def terms(self, x: Spec, *others: Spec) -> int:
        specs = self.specs(x, others)
        each = zip(self.parts(others), specs, specs[1:])
        return sum(op.terms(x, *own) * y.size for (op, own), x, y in each) // specs[-1].size

    def reference(self, x: Data, *others: Data) -> Data:
        for op, own in self.parts(others):
            x = op.reference(x, *own)
        return x
