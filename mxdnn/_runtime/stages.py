"""A stage is a stretch of a graph that runs as one plan, which is made when its sizes are known."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._ir.dim import Atom, Dim, Sizes, evaluate
from .._ir.fields import substitute
from .._ir.graph import sizes_used
from .._ir.node import Node, blame_node
from .._ir.symbol import Symbol, outputs_of
from .._ir.walk import ordered
from .._kernels.registry import select
from .._native.array import Array, as_array
from .._native.errors import Error, ParameterError, UnsupportedError
from .._native.layout import Desc
from .._native.plan import Plan
from .._plan.builder import Builder
from .._plan.steps import Value
from .arrays import held

_LARGEST_LITERAL = 4096


@dataclass(frozen=True, slots=True)
class Bound:
    """A stage at one set of sizes."""

    plan: Plan
    weights: list[Any]

    def __call__(self, arrays: list[Any]) -> list[Any]:
        return self.plan.run(arrays + self.weights)


class Stage:
    def __init__(self, inputs: Sequence[Symbol], outputs: Sequence[Symbol]) -> None:
        self.inputs, self.outputs = tuple(inputs), tuple(outputs)
        nodes = ordered(outputs, until=set(inputs).__contains__)
        leaves = {node: _kept_array(node) for node in nodes if node.op is None}
        self._weights = {node: array for node, array in leaves.items() if array is not None}
        self._nodes = [node for node in nodes if node not in self._weights]
        self._sized = {node: names for node in nodes if (names := sizes_used(node.op))}
        self.names = sorted(frozenset().union(*self._sized.values()))
        """The named sizes that its plans depend on, besides their inputs' descriptors."""

    def bind(self, descs: Sequence[Desc], sizes: Sizes) -> Bound:
        if unknown := [name for name in self.names if name not in sizes]:
            raise UnsupportedError(f"the graph needs the sizes {unknown}, which nothing reveals")
        plan = Builder(select, flushes_denormals=True)
        given = [*zip(self.inputs, descs)]
        given += [(Symbol(leaf), array._operand_desc()) for leaf, array in self._weights.items()]
        values = {x: plan.input(desc, is_constant=x._node.is_parameter) for x, desc in given}
        size_of = partial(evaluate, sizes=sizes, known=dict[Atom, int]())
        for node in self._nodes:
            inputs = [values[x] for x in node.inputs]
            values.update(zip(outputs_of(node), self._lower(plan, node, inputs, size_of)))
        return Bound(plan.finish([values[y] for y in self.outputs]), [*self._weights.values()])

    def _lower(
        self, plan: Builder, node: Node, inputs: list[Value], size_of: Callable[[Dim], int]
    ) -> list[Value]:
        if node.op is None:
            # A literal is known by its contents, so plans share whatever it is folded into.
            array = as_array(node.data)
            return [plan.literal(array, array.dtype)]
        try:
            op = substitute(Dim, node.op, size_of) if node in self._sized else node.op
            return plan.apply_all(op, inputs, node.name)
        except Error as error:
            blame_node(error, node.op, node.name)
            raise


def _kept_array(leaf: Node) -> Any:
    """The array that a stage keeps for a leaf, or None if that is small enough to be a literal."""
    if leaf.data is None:
        raise ParameterError(f"the graph uses variable {leaf.name!r}, which has no value here")
    if leaf.is_variable:
        return as_array(leaf.data)
    # What is folded from borrowed memory would be folded again on every call.
    is_kept = isinstance(leaf.data, Array) or np.size(leaf.data) > _LARGEST_LITERAL
    return held(leaf.data) if is_kept else None
