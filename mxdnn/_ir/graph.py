"""Graphs, and the operators that own graphs or that make sizes known by running."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np

from .dim import Dim, atom_of, names_in
from .fields import find
from .immutable import immutable_by_identity
from .node import Node
from .op import Op, Shape, Spec, several
from .symbol import Symbol, trace
from .walk import ordered, rewrite

Pass: TypeAlias = Callable[[Sequence[Symbol]], Sequence[Symbol]]
"""From a graph's outputs to those of another graph on the same inputs."""
Subprogram: TypeAlias = Callable[[list[Any]], list[Any]]


@immutable_by_identity
class Graph:
    """The nodes that lead from some variables to some outputs. Its sizes may be expressions."""

    inputs: tuple[Symbol, ...]
    outputs: tuple[Symbol, ...]

    @property
    def nodes(self) -> list[Node]:
        return ordered(self.outputs)

    def transformed(self, *passes: Pass) -> "Graph":
        """The result of each pass in turn, over this graph and over each of its subgraphs."""
        outputs: Sequence[Symbol] = self.outputs
        is_nested = any(isinstance(node.op, Dynamic) for node in self.nodes)  # no pass makes it so
        for transform in passes:
            if is_nested:
                outputs = rewrite(outputs, partial(_transform_subgraphs, transform))
            outputs = transform(outputs)
        return Graph(self.inputs, tuple(outputs))


def _transform_subgraphs(transform: Pass, node: Node, inputs: list[Symbol]) -> list[Symbol] | None:
    if not isinstance(node.op, Dynamic) or not node.op.subgraphs:
        return None
    subgraphs = [subgraph.transformed(transform) for subgraph in node.op.subgraphs]
    return trace(node.op.with_subgraphs(subgraphs), inputs)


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


def named_axes(specs: Iterable[Spec]) -> list[tuple[str, int, int]]:
    """Each named size that is a whole axis, with its spec's position and that axis."""
    return [
        (atom.function, position, axis)
        for position, spec in enumerate(specs)
        for axis, size in enumerate(spec.shape)
        if type(size) is Dim and (atom := atom_of(size)) and isinstance(atom.function, str)
    ]


def named_sizes(specs: Iterable[Spec], shapes: Sequence[Shape]) -> dict[str, int]:
    """The value of each named size that is a whole axis of `specs`, from arrays' `shapes`."""
    return {name: shapes[position][axis] for name, position, axis in named_axes(specs)}


def varies(x: Symbol) -> bool:
    """Whether only running gives its elements, which then follow from more than sizes."""
    pending, seen = [x._node], {x._node}
    while pending:
        if (node := pending.pop()).is_variable or (node.op and not node.op.is_pure):
            return True
        fresh = [source._node for source in node.inputs[::-1] if source._node not in seen]
        pending += fresh
        seen.update(fresh)
    return False


def sizes_used(op: Op | None) -> frozenset[str]:
    """The named sizes that an operator's parameters, or those in its subgraphs, depend on."""
    own = names_in(find(Dim, op))
    if not isinstance(op, Dynamic):
        return own
    return own.union(*(sizes_used(node.op) for subgraph in op.subgraphs for node in subgraph.nodes))
