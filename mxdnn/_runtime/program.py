"""A graph whose shapes are known, optimised and planned as one list of steps."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from .._ir.node import Node, blame_node, named
from .._ir.op import Call
from .._ir.symbol import Symbol, lift, outputs_of, placeholder, trace
from .._ir.walk import labels, ordered, rewrite
from .._native.array import Array, as_array
from .._native.errors import Error, ParameterError
from .._native.layout import Desc
from .._native.plan import Plan
from .._passes.folding import Constants, fold_affine, simplify
from .._passes.fusion import fuse
from .._passes.qdq import settle
from .._passes.tiling import chain
from .._plan.builder import Builder
from .._plan.steps import Value
from .arrays import held

_LARGEST_LITERAL = 4096


def canonical(outputs: Sequence[Symbol], *, training: bool = True) -> list[Symbol]:
    """The graph with a name for every node, and one leaf for each array."""
    leaves: dict[int, list[Symbol]] = {}

    def rule(node: Node, inputs: list[Symbol]) -> list[Symbol] | None:
        if node.op is not None:
            return None if training else trace(node.op.for_inference(), inputs)
        return None if node.is_variable else leaves.setdefault(id(node.data), outputs_of(node))

    return rewrite(outputs, rule, labels(ordered(outputs)))


def with_arrays(outputs: Sequence[Symbol], convert: Callable[[Node], Any]) -> list[Symbol]:
    """The graph with `convert(leaf)` as the array of each leaf that is not a variable."""

    def rule(node: Node, _: list[Symbol]) -> list[Symbol] | None:
        is_array = node.op is None and not node.is_variable
        return [lift(convert(node), node.name)] if is_array else None

    return rewrite(outputs, rule)


def updates(outputs: Sequence[Symbol]) -> dict[Node, Symbol]:
    """The leaves that the graph changes, such as running statistics, and their new values."""
    latest: dict[Node, Symbol] = {}
    for node in ordered(outputs):
        if node.op is None:
            continue
        current = [latest.get(symbol._node, symbol) for symbol in node.inputs]
        with named(node.name):
            for position, value in node.op.updates(Call(current, outputs_of(node))).items():
                if (leaf := node.inputs[position]._node).op is not None:
                    raise ParameterError(
                        f"node {node.name!r}: {node.op.name} updates input {position} in place, "
                        "so that must be an array or a variable, not a computed value"
                    )
                latest[leaf] = value
    return latest


def optimize(outputs: Sequence[Symbol], constants: Collection[Node]) -> list[Symbol]:
    return fold_affine(simplify(outputs), Constants(constants))


class Program:
    """Runs a graph on arrays for its `variables`, and makes the graph's updates to them."""

    def __init__(
        self,
        outputs: Sequence[Symbol],
        variables: Sequence[Symbol],
        descs: Sequence[Desc],
        *,
        constants: Collection[Node] = (),
        changes: dict[Node, Symbol] | None = None,
        finish: Callable[[list[Symbol]], list[Symbol]] = list,
    ) -> None:
        """`constants` are the variables that seldom change. `finish` is one more pass."""
        changes = changes or {}
        # A leaf that changes on every call is no constant, so it stands in the graph as a variable.
        stand_ins = {
            leaf: placeholder(leaf.specs[0], leaf.name, leaf.data)
            for leaf in changes
            if leaf.specs and not leaf.is_variable
        }
        results = rewrite(
            [*outputs, *changes.values()],
            lambda node, _: [stand_ins[node]] if node in stand_ins else None,
        )
        constants = {leaf for leaf in constants if leaf not in changes}
        results = fuse(settle(finish(optimize(results, constants))))
        results = chain(results, Constants(constants))

        given = [symbol._node for symbol in variables]
        own = _own_arrays(results, set(given))
        self._held = list(own.values())
        slots = {leaf: slot for slot, leaf in enumerate([*given, *own])}
        self._changed = [
            slots[stand_ins[leaf]._node if leaf in stand_ins else leaf] for leaf in changes
        ]
        descs = [*descs, *(array._operand_desc() for array in self._held)]
        self.plan = _plan(results, dict(zip(slots, descs)), constants)

    def run(self, arrays: list[Any]) -> list[Any]:
        arrays = arrays + self._held
        results = self.plan.run(arrays)
        for slot in reversed(self._changed):
            arrays[slot][...] = results.pop()
        return results


def _own_arrays(outputs: Sequence[Symbol], given: Collection[Node]) -> dict[Node, Any]:
    """The arrays that a program keeps, for the leaves that are neither given nor literals."""
    arrays = {}
    for node in ordered(outputs):
        if node.op is not None or node in given:
            continue
        if node.data is None:
            raise ParameterError(f"the graph uses variable {node.name!r}, which has no value here")
        if node.is_variable:
            arrays[node] = as_array(node.data)
        elif isinstance(node.data, Array) or np.size(node.data) > _LARGEST_LITERAL:
            # What is folded from borrowed memory would be folded again on every call.
            arrays[node] = held(node.data)
    return arrays


def _plan(outputs: Sequence[Symbol], leaves: dict[Node, Desc], constants: Collection[Node]) -> Plan:
    plan = Builder(flushes_denormals=True)
    values: dict[Node, Sequence[Value]] = {
        leaf: [plan.input(desc, is_constant=leaf in constants or not leaf.is_variable)]
        for leaf, desc in leaves.items()
    }
    for node in ordered(outputs):
        if node.op is not None:
            inputs = [values[symbol._node][symbol._output or 0] for symbol in node.inputs]
            try:
                values[node] = plan.apply_all(node.op, inputs, node.name)
            except Error as error:
                blame_node(error, node.op, node.name)
                raise
        elif node not in leaves:
            # A literal is known by its contents, so plans share whatever it is folded into.
            array = as_array(node.data)
            values[node] = [plan.literal(array, array.dtype)]
    return plan.finish([values[symbol._node][symbol._output or 0] for symbol in outputs])
