"""A graph that is optimised once, and bound to each set of sizes that it meets."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

from .._ir.graph import Dynamic, Graph, Pass, named_sizes
from .._ir.node import Node, named
from .._ir.op import Call
from .._ir.symbol import Symbol, lift, outputs_of, placeholder, trace
from .._ir.walk import labels, ordered, rewrite
from .._native.array import as_array
from .._native.errors import ParameterError
from .._native.layout import Desc
from .._native.on_demand import importing
from .._passes.pipeline import optimize
from .stages import Stage

Executable: TypeAlias = Callable[[list[Any]], list[Any]]
"""From an array for each of a graph's inputs to one for each of its outputs."""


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


class Program:
    """Any number of threads may bind it, and run what they get."""

    def __init__(
        self,
        graph: Graph,
        *,
        parameters: Collection[Node] = (),
        changes: Mapping[Node, Symbol] | None = None,
        lower_precision: Pass | None = None,
    ) -> None:
        """`parameters` are the inputs that seldom change, and `changes` what `updates` gives."""
        changes = changes or {}
        leaves = [x._node for x in graph.inputs]
        # A leaf that changes on every call is no constant, so it becomes one more input.
        state = [leaf for leaf in changes if leaf not in leaves]
        self._state = [as_array(leaf.data) for leaf in state]
        self._changed = [[*leaves, *state].index(leaf) for leaf in changes]
        inputs = {
            (x := Symbol(leaf)): placeholder(
                x._known_spec, leaf.name, is_parameter=leaf in parameters and leaf not in changes
            )
            for leaf in (*leaves, *state)
        }
        outputs = rewrite([*graph.outputs, *changes.values()], replaced=inputs)
        graph = optimize(Graph(tuple(inputs.values()), tuple(outputs)), lower_precision)
        self._specs = [x._known_spec for x in graph.inputs]
        self._body: Executable | Stage
        if any(isinstance(node.op, Dynamic) for node in graph.nodes):
            with importing():
                from .schedule import Schedule

            self._body = Schedule(graph)
        else:
            self._body = Stage(graph.inputs, graph.outputs)

    def bind(self, descs: Sequence[Desc]) -> Executable:
        """For inputs with these descriptors, whose shapes give the named sizes their values."""
        descs = [*descs, *(array._operand_desc() for array in self._state)]
        run: Executable
        if isinstance(body := self._body, Stage):
            run = body.bind(descs, named_sizes(self._specs, [desc.shape for desc in descs]))
        else:
            run = body
        return partial(_updating, run, self._state, self._changed) if self._changed else run


def _updating(run: Executable, state: list[Any], slots: list[int], arrays: list[Any]) -> list[Any]:
    arrays = arrays + state
    results = run(arrays)
    for slot in reversed(slots):
        arrays[slot][...] = results.pop()
    return results
