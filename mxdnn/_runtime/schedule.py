"""Runs a graph that has Dynamic nodes, as a sequence of plans with those nodes between them."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from time import perf_counter
from typing import Any

from .._ir.dim import Atom, Dim, Sizes, evaluate
from .._ir.fields import find, substitute
from .._ir.fresh import holds_values
from .._ir.graph import Dynamic, Graph, named_axes
from .._ir.node import Node, blame_node
from .._ir.op import Op
from .._ir.symbol import Symbol, outputs_of, spec_of
from .._ir.value_types import Items
from .._ir.walk import ordered
from .._native import context
from .._native.array import as_array
from .._native.errors import Error
from .._native.layout import Desc
from .._native.plan import Cache
from .._native.runtime import conditions
from .._ops.revealing import Reveal
from .._ops.views import Index, Span
from .stages import Bound, Stage

_PLAN_LIMIT = 1024


class Schedule:
    def __init__(self, graph: Graph) -> None:
        parts = list(map(_runnable, _parts(graph)))
        values = dict.fromkeys([*graph.inputs, *(y for part in parts for y in part.outputs)])
        slots = {x: slot for slot, x in enumerate(values)}
        last_use = {x: part for part in parts for x in (*part.inputs, *part.outputs)}
        done = defaultdict(list)
        for x in last_use.keys() - graph.outputs:
            done[last_use[x]].append(slots[x])
        self._steps = [
            (
                part.run,
                [slots[x] for x in part.inputs],
                [slots[y] for y in part.outputs],
                done[part],
            )
            for part in parts
        ]
        self._blanks = [None] * (len(slots) - len(graph.inputs))
        self._outputs = [slots[y] for y in graph.outputs]
        self._named_axes = named_axes(map(spec_of, graph.inputs))
        planned = {y for part in parts if isinstance(part, _Planned) for y in part.outputs}
        planned -= {x for part in parts if not isinstance(part, _Planned) for x in part.inputs}
        self._shared = [
            n for n, y in enumerate(graph.outputs) if y not in planned or y in graph.outputs[:n]
        ]

    def run(self, sizes: Sizes, arrays: list[Any]) -> list[Any]:
        """`sizes` are those that the graph around it has revealed. A result may be an input."""
        values, sizes = arrays + self._blanks, dict(sizes)
        for name, position, axis in self._named_axes:
            sizes[name] = arrays[position].shape[axis]
        for run, reads, writes, done in self._steps:
            for slot, result in zip(writes, run(sizes, [values[slot] for slot in reads])):
                values[slot] = result
            for slot in done:
                values[slot] = None
        return [values[slot] for slot in self._outputs]

    def __call__(self, arrays: list[Any]) -> list[Any]:
        """For a whole program, each of whose results has its memory to itself."""
        results = self.run({}, arrays)
        for position in self._shared:
            if not isinstance(results[position], Items):
                results[position] = results[position].copy()
        return results


class _Planned:
    """A stage, with a plan for each set of sizes that it meets."""

    def __init__(self, stage: Stage) -> None:
        self.inputs, self.outputs = stage.inputs, stage.outputs
        self._stage, self._plans = stage, Cache(_PLAN_LIMIT)

    def run(self, sizes: dict[str, int], arrays: list[Any]) -> list[Any]:
        descs = [array._operand_desc() for array in arrays]
        key = conditions(), *descs, *map(sizes.get, self._stage.names)
        bound: Bound = self._plans.get(key) or self._plans.put(key, self._bound(descs, sizes))
        return bound(arrays)

    def _bound(self, descs: list[Desc], sizes: Sizes) -> Bound:
        """Other numbers often give the same sizes, as do the ends of a moving window."""
        stage, known = self._stage, dict[Atom, int]()
        if not stage.names or not sizes.keys() >= set(stage.names):
            return stage.bind(descs, sizes)
        key = conditions(), *descs, tuple(evaluate(size, sizes, known) for size in stage.sizes)
        bound: Bound = self._plans.get(key) or self._plans.put(key, stage.bind(descs, sizes))
        return bound


class _Cut:
    """A Dynamic node, which adds the sizes that it reveals to those that it is given."""

    def __init__(self, node: Node) -> None:
        assert isinstance(node.op, Dynamic)
        self.inputs, self.outputs = node.inputs, outputs_of(node)
        self._op, self._name = node.op, node.name
        self._subgraphs = list(map(Schedule, node.op.subgraphs))
        self._named_axes = named_axes(map(spec_of, self.outputs))
        self._is_profiled = not (node.op.is_plumbing or self._subgraphs)  # whose own steps are

    def run(self, sizes: dict[str, int], arrays: list[Any]) -> list[Any]:
        profiles = context.recorders.get() if self._is_profiled else ()
        op, firsts, start = self._op, list(map(len, profiles)), perf_counter()
        try:
            made = op.run([partial(each.run, sizes) for each in self._subgraphs], *arrays)
        except Error as error:
            if not op.names_its_errors:
                blame_node(error, op, self._name)
            raise
        results = [y if type(y) is Items else as_array(y) for y in made]
        for steps, first in zip(profiles, firsts):  # which list any kernels that it has called
            seconds = perf_counter() - start - sum(step.seconds for step in steps[first:])
            reason = "its result's size depends on values"
            steps.append(context.ProfileStep(op.name, "numpy", reason, seconds, self._name))
        for name, position, axis in self._named_axes:
            sizes[name] = results[position].shape[axis]
        if type(op) is Reveal:
            sizes |= op.sizes_from(*results)
        return results


class _Sliced:
    """A slice at positions from the data is a view, or each position would need its own plan."""

    def __init__(self, node: Node) -> None:
        assert isinstance(node.op, Index)
        self.inputs, self.outputs, self._op = node.inputs, outputs_of(node), node.op

    def run(self, sizes: dict[str, int], arrays: list[Any]) -> list[Any]:
        op = substitute(Dim, self._op, partial(evaluate, sizes=sizes))
        return [x._index(op.selectors(x.shape)) for x in arrays]

    @staticmethod
    def takes(op: Op | None) -> bool:
        is_slice = isinstance(op, Index) and all(isinstance(item, Span) for item in op.items)
        return is_slice and any(map(holds_values, find(Dim, op)))


def _runnable(part: Stage | Node) -> _Planned | _Cut | _Sliced:
    if isinstance(part, Stage):
        return _Planned(part)
    return _Cut(part) if isinstance(part.op, Dynamic) else _Sliced(part)


def _parts(graph: Graph) -> list[Stage | Node]:
    """Each Dynamic node after a stage for what comes before it, then a stage for the rest.

    What depends on no variable is left to each stage that reads it, for which it stays a constant.
    """
    homes, cuts = dict.fromkeys((x._node for x in graph.inputs), -1), list[Node]()
    for node in graph.nodes:
        is_at_hand = all(homes.get(x._node, len(cuts)) < len(cuts) for x in node.inputs)
        if isinstance(node.op, Dynamic) or (is_at_hand and _Sliced.takes(node.op)):
            cuts.append(node)
            homes[node] = -1
        elif node.op and (not node.op.is_pure or any(x._node in homes for x in node.inputs)):
            homes[node] = len(cuts)

    parts: list[Stage | Node] = []
    wanted: dict[int, dict[Symbol, None]] = defaultdict(dict)

    def want(symbols: Sequence[Symbol], reader: int) -> None:
        for x in symbols:
            wanted[homes.get(x._node, reader)][x] = None

    def stage(number: int, outputs: Sequence[Symbol]) -> Stage:
        def is_input(x: Symbol) -> bool:
            return homes.get(x._node, number) != number

        reads = [x for node in ordered(outputs, until=is_input) for x in node.inputs]
        return Stage(list(dict.fromkeys(filter(is_input, reads))), outputs)

    want(graph.outputs, len(cuts))
    for number in reversed(range(len(cuts) + 1)):
        if number < len(cuts):
            parts.append(cuts[number])
            want(cuts[number].inputs, number)
        if wanted[number]:
            parts.append(planned := stage(number, list(wanted[number])))
            want(planned.inputs, number)
    return parts[::-1]
