"""A template as an ordinary graph, whose sizes are Dims."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._ir.dim import Dim, Sizes, UnknownSize, evaluate, names_in
from .._ir.fields import substitute
from .._ir.graph import Graph, named_sizes
from .._ir.guards import Guards, guarding
from .._ir.op import Shape, Spec
from .._ir.symbol import Symbol, lift, placeholder, spec_of
from .._runtime.network import Port
from .template import Template

Shapes: TypeAlias = tuple[tuple[int, ...], ...]
"""The shape of each input."""


class General(NamedTuple):
    """A template that holds at every size of the inputs' free axes."""

    template: Template
    params: Mapping[str, Any]
    inputs: dict[Port, Spec]
    """A free axis has a named size, which it shares with those that always equal it."""
    trials: list[Shapes]
    """The shapes at which it was checked. The first is what the prober started from."""

    def graph(self, inputs: Mapping[Port, Symbol]) -> Graph:
        """For inputs that have its named sizes, or in their place those of the first trial."""
        specs = list(map(spec_of, inputs.values()))
        sizes = [named_sizes(specs, shapes) for shapes in self.trials]
        with guarding(Guards(sizes[0])) as guards:
            outputs, results = self.template.build(self._values(inputs), np.asarray)
        # An operator that asks for a size's value may only check it, or may give it to its result.
        shapes = [y.shape for step in results for y in step]
        if not all(guards.admit(each) or self._has_shapes(shapes, specs, each) for each in sizes):
            raise UnknownSize(f"it needs the sizes {sorted(names_in(guards.choices))}")
        return Graph(tuple(inputs.values()), tuple(outputs))

    def _values(self, inputs: Mapping[Port, Symbol]) -> dict[str, Symbol]:
        values = {name: lift(array, name) for name, array in self.params.items()}
        return values | {port.name: x for port, x in inputs.items()}

    def _has_shapes(self, shapes: list[Shape], specs: list[Spec], sizes: Sizes) -> bool:
        def at_sizes(value: Any) -> Any:
            return substitute(Dim, value, lambda size: evaluate(size, sizes))

        inputs = {p: placeholder(at_sizes(spec), p.name) for p, spec in zip(self.inputs, specs)}
        results = self.template.build(self._values(inputs), np.asarray).results
        return list(map(at_sizes, shapes)) == [y.shape for step in results for y in step]
