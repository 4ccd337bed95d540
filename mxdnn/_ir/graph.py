"""Graphs, and the operators that own graphs or that make sizes known by running."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np

from .dim import Dim, atom_of, dim, names_in
from .fields import find
from .node import Node
from .op import Op, Shape, Spec, several
from .symbol import Symbol, trace
from .walk import ordered, rewrite

Pass: TypeAlias = Callable[[Sequence[Symbol]], Sequence[Symbol]]
"""From a graph's outputs to those of another graph on the same inputs."""
Subprogram: TypeAlias = Callable[[list[Any]], list[Any]]

_size_numbers = itertools.count()


@dataclass(frozen=True, eq=False)
class Graph:
    """The nodes that lead from some variables to some outputs. Its sizes may be expressions."""

    inputs: tuple[Symbol, ...]
    outputs: tuple[Symbol, ...]

    @property
    def nodes(self) -> list[Node]:
        return ordered(self.outputs)

    def transformed(self, transform: Pass) -> "Graph":
        """The result of a pass over this graph and over each of its subgraphs."""

        def rule(node: Node, inputs: list[Symbol]) -> list[Symbol] | None:
            if not isinstance(node.op, Dynamic) or not node.op.subgraphs:
                return None
            subgraphs = [subgraph.transformed(transform) for subgraph in node.op.subgraphs]
            return trace(node.op.with_subgraphs(subgraphs), inputs)

        is_nested = any(isinstance(node.op, Dynamic) for node in self.nodes)
        outputs = rewrite(self.outputs, rule) if is_nested else self.outputs
        return Graph(self.inputs, tuple(transform(outputs)))


@dataclass(frozen=True)
class Dynamic(Op):
    """An operator whose work depends on its inputs' values, so that it runs between two plans.

    A size of its results that only running reveals is a named size, from `fresh_size`.
    """

    promotes = False
    is_pure = False

    @property
    def subgraphs(self) -> tuple[Graph, ...]:
        return ()

    def with_subgraphs(self, subgraphs: Sequence[Graph]) -> Self:
        raise NotImplementedError

    def run(self, subprograms: Sequence[Subprogram], *inputs: Any) -> Sequence[Any]:
        """The results, given the inputs as arrays and a way to run each subgraph."""
        return several(self.reference(*map(np.array, inputs)))


def fresh_size(stem: str) -> int:
    """A named size that is no other one."""
    return dim(f"{stem}#{next(_size_numbers)}")


def named_sizes(specs: Iterable[Spec], shapes: Iterable[Shape]) -> dict[str, int]:
    """The value of each named size that is a whole axis of `specs`, from arrays' `shapes`."""
    return {
        atom.function: value
        for spec, shape in zip(specs, shapes)
        for size, value in zip(spec.shape, shape)
        if type(size) is Dim and (atom := atom_of(size)) and isinstance(atom.function, str)
    }


def sizes_used(op: Op | None) -> frozenset[str]:
    """The named sizes that an operator's parameters, or those in its subgraphs, depend on."""
    subgraphs = op.subgraphs if isinstance(op, Dynamic) else ()
    inner = (sizes_used(node.op) for subgraph in subgraphs for node in subgraph.nodes)
    return names_in(find(Dim, op)).union(*inner)
