"""A stage is a stretch of a graph that runs as one plan, which is made when its sizes are known."""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._ir.dim import Atom, Dim, Sizes, evaluate, names_in
from .._ir.fields import find, substitute
from .._ir.graph import sizes_used
from .._ir.immutable import immutable
from .._ir.node import Node, blame_node
from .._ir.op import Op
from .._ir.symbol import Symbol, outputs_of
from .._ir.walk import ordered
from .._kernels.registry import select
from .._native.array import Array, as_array
from .._native.collector import collector_paused
from .._native.errors import Error, ParameterError, UnsupportedError
from .._native.keys import exact
from .._native.layout import Desc
from .._native.plan import Cache, Plan
from .._native.runtime import conditions
from .._plan.builder import Builder, Shared
from .._plan.steps import Value
from .arrays import held

_LARGEST_LITERAL = 4096
_CONDITIONS_KEPT = 8


@immutable
class Bound:
    """A stage at one set of sizes."""

    plan: Plan
    weights: list[Any]

    def __call__(self, arrays: list[Any]) -> list[Any]:
        return self.plan.run(self.weights + arrays)


class _Instruction(NamedTuple):
    """A node, with the numbers of the values that it reads and writes."""

    node: Node
    inputs: list[int]
    outputs: list[int]


class Stage:
    def __init__(self, inputs: Sequence[Symbol], outputs: Sequence[Symbol]) -> None:
        self.inputs, self.outputs = tuple(inputs), tuple(outputs)
        nodes = ordered(outputs, until=set(inputs).__contains__)
        leaves = {node: _kept_array(node) for node in nodes if node.op is None}
        weights = {node: array for node, array in leaves.items() if array is not None}
        self._weights, self._leaves = list(weights.values()), list(weights)
        symbols = [*map(Symbol, weights), *inputs]
        symbols += [y for node in nodes if node not in weights for y in outputs_of(node)]
        numbers = {x: number for number, x in enumerate(symbols)}
        self._outputs = [numbers[y] for y in outputs]

        self._sized: dict[Hashable, list[Node]] = {}  # the nodes of each operator that holds sizes
        for node in nodes:
            if node.op is not None and sizes_used(node.op):
                self._sized.setdefault(exact(node.op), []).append(node)
        sized = {node for equal in self._sized.values() for node in equal}
        self.sizes = list({n: 0 for equal in self._sized.values() for n in find(Dim, equal[0].op)})
        """What its plans depend on, besides their inputs' descriptors."""
        self.names = sorted(names_in(self.sizes))

        # What follows from parameters alone is lowered once, and each plan goes on from there.
        self._once: list[_Instruction] = []
        self._each_time: list[_Instruction] = []
        self._starts = Cache(_CONDITIONS_KEPT)
        constants = {node for node in weights if node.is_parameter}
        for node in nodes:
            if node not in weights:
                is_fixed = node.op is None or (node.op.is_pure and node not in sized)
                if is_fixed and all(x._node in constants for x in node.inputs):
                    constants.add(node)
                reads, writes = ([numbers[x] for x in xs] for xs in (node.inputs, outputs_of(node)))
                part = self._once if node in constants else self._each_time
                part.append(_Instruction(node, reads, writes))

    @collector_paused()
    def bind(self, descs: Sequence[Desc], sizes: Sizes) -> Bound:
        if unknown := [name for name in self.names if name not in sizes]:
            raise UnsupportedError(f"the graph needs the sizes {unknown}, which nothing reveals")
        key = conditions()
        start, constants = self._starts.get(key) or self._starts.put(key, self._start())
        plan, values = start.fork(), constants.copy()
        for number, (x, desc) in enumerate(zip(self.inputs, descs), len(self._weights)):
            values[number] = plan.input(desc, is_constant=x._node.is_parameter)
        size_of = partial(evaluate, sizes=sizes, known=dict[Atom, int]())
        ops: dict[Node, Op | None] = {}
        for equal in self._sized.values():
            ops |= dict.fromkeys(equal, substitute(Dim, equal[0].op, size_of))
        _lower(plan, self._each_time, values, ops)
        return Bound(plan.finish([values[y] for y in self._outputs]), self._weights)

    def _start(self) -> tuple[Builder, dict[int, Value]]:
        plan = Builder(select, flushes_denormals=True, shared=Shared.empty())
        values = {
            number: plan.input(array._operand_desc(), is_constant=leaf.is_parameter)
            for number, (leaf, array) in enumerate(zip(self._leaves, self._weights))
        }
        _lower(plan, self._once, values, {})
        return plan, values


def _lower(
    plan: Builder,
    instructions: list[_Instruction],
    values: dict[int, Value],
    ops: Mapping[Node, Op | None],
) -> None:
    """Adds the results to `values`. `ops` stand in for the nodes' own."""
    for node, inputs, outputs in instructions:
        if (op := ops.get(node, node.op)) is None:
            # A literal is known by its contents, so plans share whatever it is folded into.
            array = as_array(node.data)
            values[outputs[0]] = plan.literal(array, array.dtype)
            continue
        try:
            values.update(zip(outputs, plan.apply_all(op, [values[x] for x in inputs], node.name)))
        except Error as error:
            blame_node(error, op, node.name)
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
