"""Element-wise operators that feed each other, as one that a kernel runs in one pass."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from .._ir.evaluation import compute
from .._ir.immutable import immutable
from .._ir.op import Data, Op, Spec, several
from .._ir.symbol import Symbol, trace

_Array = TypeVar("_Array")


@immutable
class Chain(Op):
    """Each link reads values by number: the inputs first, then the results of the links before."""

    name = "elementwise"
    promotes = False
    is_approximate = True
    is_fusion = True

    links: tuple[Op, ...]
    sources: tuple[tuple[int, ...], ...]

    def through(self, inputs: Sequence[_Array], step: Callable[[Op, list[_Array]], Any]) -> _Array:
        """The last link's result, where `step(link, its inputs)` gives each one's."""
        values = list(inputs)
        for link, sources in zip(self.links, self.sources):
            values.append(step(link, [values[source] for source in sources]))
        return values[-1]

    def infer(self, *inputs: Spec) -> Spec:
        return self.through(inputs, lambda link, specs: several(link.infer(*specs))[0])

    def reference(self, *inputs: Data) -> Data:
        return self.through(inputs, lambda link, arrays: compute(link, arrays)[0])

    def decompose(self, *inputs: Symbol) -> Symbol:
        return self.through(inputs, lambda link, symbols: trace(link, symbols)[0])

    def terms(self, *inputs: Spec) -> int:
        each = zip(self.links, self.sources)
        return sum(link.terms(*inputs[:1] * len(sources)) for link, sources in each)
