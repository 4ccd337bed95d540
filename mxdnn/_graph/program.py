"""A graph whose shapes are known, optimised and planned as one list of steps."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from .._compile.builder import Builder
from .._compile.op import Call
from .._compile.steps import Value
from .._native.array import as_array
from .._native.errors import Error, ParameterError, blame
from .._native.layout import Desc
from .._native.plan import Plan
from .folding import Constants, fold_affine, simplify
from .fusion import fuse, unfuse
from .node import Node, named
from .symbol import Symbol, lift, outputs_of, placeholder, trace
from .walk import labels, ordered, rewrite


def canonical(outputs: Sequence[Symbol], *, training: bool = True) -> list[Symbol]:
    """The graph with a name for every node, one operator in each, and one leaf for each array."""
    leaves: dict[int, list[Symbol]] = {}

    def rule(node: Node, inputs: list[Symbol]) -> list[Symbol] | None:
        if node.op is not None:
            return None if training else trace(node.op.for_inference(), inputs)
        return None if node.is_variable else leaves.setdefault(id(node.data), outputs_of(node))

    outputs = unfuse(outputs)
    return rewrite(outputs, rule, labels(ordered(outputs)))


def with_arrays(outputs: Sequence[Symbol], convert: Callable[[Node], Any]) -> list[Symbol]:
    """The graph with `convert(leaf)` as the array of each leaf that is not a variable."""

    def rule(node: Node, _: list[Symbol]) -> list[Symbol] | None:
        return (
            [lift(convert(node), node.name)] if node.op is None and not node.is_variable else None
        )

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
        results = fuse(finish(optimize(results, constants)))

        given = [symbol._node for symbol in variables]
        known = set(given)
        held = [node for node in ordered(results) if node.op is None and node not in known]
        for leaf in held:
            if leaf.data is None:
                raise ParameterError(
                    f"the graph uses variable {leaf.name!r}, which has no value here"
                )
        self._held = [as_array(leaf.data) for leaf in held]
        slots = {leaf: slot for slot, leaf in enumerate([*given, *held])}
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


def _plan(outputs: Sequence[Symbol], leaves: dict[Node, Desc], constants: Collection[Node]) -> Plan:
    plan = Builder()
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
                blame(blame(error, node.op.name), f"node {node.name!r}")
                raise
    return plan.finish([values[symbol._node][symbol._output or 0] for symbol in outputs])
