"""Runs a graph that has Dynamic nodes, as a sequence of plans with those nodes between them."""

from collections.abc import Sequence
from functools import partial
from time import perf_counter
from typing import Any

from .._ir.dim import Sizes
from .._ir.graph import Dynamic, Graph, named_sizes
from .._ir.node import Node, blame_node
from .._ir.symbol import Symbol, outputs_of
from .._ir.walk import ordered
from .._native import context
from .._native.array import as_array
from .._native.errors import Error
from .._native.plan import Cache
from .._native.runtime import conditions
from .stages import Bound, Stage

_PLAN_LIMIT = 1024


class Schedule:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._parts = [
            _Planned(part) if isinstance(part, Stage) else _Cut(part) for part in _parts(graph)
        ]
        self._last_reader = {x: part for part in self._parts for x in part.inputs}

    def run(self, sizes: Sizes, arrays: list[Any]) -> list[Any]:
        """`sizes` are those that the graph's inputs, or the graph around it, have revealed."""
        values, sizes = dict(zip(self._graph.inputs, arrays)), dict(sizes)
        for part in self._parts:
            results = part.run(sizes, [values[x] for x in part.inputs])
            values.update(zip(part.outputs, results))
            for x in (*part.inputs, *part.outputs):
                if self._last_reader.get(x, part) is part:
                    values.pop(x, None)
        return results


class _Planned:
    """A stage, with a plan for each set of sizes that it meets."""

    def __init__(self, stage: Stage) -> None:
        self.inputs, self.outputs = stage.inputs, stage.outputs
        self._stage, self._plans = stage, Cache(_PLAN_LIMIT)

    def run(self, sizes: dict[str, int], arrays: list[Any]) -> list[Any]:
        descs = [array._operand_desc() for array in arrays]
        key = conditions(), *descs, *map(sizes.get, self._stage.names)
        bound: Bound = self._plans.get(key) or self._plans.put(key, self._stage.bind(descs, sizes))
        return bound(arrays)


class _Cut:
    """A Dynamic node, which adds the sizes that it reveals to those that it is given."""

    def __init__(self, node: Node) -> None:
        assert isinstance(node.op, Dynamic)
        self.inputs, self.outputs = node.inputs, outputs_of(node)
        self._op, self._name = node.op, node.name
        self._subgraphs = list(map(Schedule, node.op.subgraphs))

    def run(self, sizes: dict[str, int], arrays: list[Any]) -> list[Any]:
        subprograms, start = [partial(each.run, sizes) for each in self._subgraphs], perf_counter()
        try:
            results = list(map(as_array, self._op.run(subprograms, *arrays)))
        except Error as error:
            blame_node(error, self._op, self._name)
            raise
        if not self._subgraphs:  # whose own steps are in the profile
            reason = "its result's size depends on values"
            step = context.ProfileStep(
                self._op.name, "numpy", reason, perf_counter() - start, self._name
            )
            for steps in context.recorders.get():
                steps.append(step)
        sizes |= named_sizes([y._known_spec for y in self.outputs], [y.shape for y in results])
        return results


def _parts(graph: Graph) -> list[Stage | Node]:
    """Each Dynamic node after a stage for what comes before it, then a stage for the outputs.

    What depends on no variable is left to each stage that reads it, for which it stays a constant.
    """
    nodes, homes, cuts = graph.nodes, dict.fromkeys((x._node for x in graph.inputs), -1), []
    for node in nodes:
        if isinstance(node.op, Dynamic):
            cuts.append(node)
            homes[node] = -1
        elif node.op and (not node.op.is_pure or any(x._node in homes for x in node.inputs)):
            homes[node] = len(cuts)

    def stage(number: int, outputs: Sequence[Symbol]) -> Stage:
        def is_input(x: Symbol) -> bool:
            return homes.get(x._node, number) != number

        reads = [x for node in ordered(outputs, until=is_input) for x in node.inputs]
        return Stage(list(dict.fromkeys(filter(is_input, [*reads, *outputs]))), outputs)

    parts: list[Stage | Node] = [stage(len(cuts), graph.outputs)]
    for number, cut in reversed(list(enumerate(cuts))):
        wanted = [x for x in cut.inputs if x._node not in homes]
        wanted += [x for part in (cut, *parts) for x in part.inputs if homes.get(x._node) == number]
        parts[:0] = [stage(number, list(dict.fromkeys(wanted))), cut] if wanted else [cut]
    return parts
