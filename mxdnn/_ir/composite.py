"""Operators that are defined by other operators, and yet stay one node for a kernel to take."""

from typing import Any

from .evaluation import values_of
from .graph import Graph
from .op import Data, Op, Spec, several
from .symbol import placeholder, spec_of


class Composite(Op):
    """`decompose` gives it a shape, a reference, a gradient, an export and a fallback kernel."""

    def expansion(self, *specs: Spec) -> Graph:
        inputs = tuple(map(placeholder, specs))
        return Graph(inputs, several(self.decompose(*inputs)))

    def infer(self, *args: Any, **kwargs: Any) -> Spec | tuple[Spec, ...]:
        return tuple(map(spec_of, self.expansion(*args).outputs))

    def reference(self, *args: Any, **kwargs: Any) -> tuple[Data, ...]:
        graph = self.expansion(*map(spec_of, args))
        return tuple(values_of(graph.outputs, dict(zip(graph.inputs, args))))
