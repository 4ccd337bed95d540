"""Control flow: the operators that own subgraphs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from .._ir.dim import maximum
from .._ir.fresh import size_mark
from .._ir.graph import Dynamic, Graph, Subprogram, varies
from .._ir.guards import conditionally, mismatch
from .._ir.immutable import immutable
from .._ir.node import next_serial
from .._ir.op import Data, Spec
from .._ir.symbol import Symbol, lift, placeholder, spec_of, trace
from .._ir.value_types import (
    UNRANKED,
    VARIES,
    instance_of,
    is_unranked,
    joined,
    sequence_type,
    without_sizes_since,
)
from .._ir.walk import ordered, rewrite
from .._native.array import as_array
from .._native.errors import ModelError, ParameterError, ShapeError
from .revealing import revealing
from .sizes import from_sizes

_INT64 = np.dtype(np.int64)
_FOR_EVER = 2**63 - 1


@immutable
class Declared(Dynamic):
    """A Dynamic operator that is told its results' specs when it is made."""

    results: tuple[Spec, ...]

    @property
    def output_count(self) -> int:
        return len(self.results)

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        return self.results


@immutable
class If(Declared):
    """Takes a condition, then the inputs of both its branches."""

    name = "if"

    branches: tuple[Graph, ...]
    """For true, then for false."""

    @property
    def subgraphs(self) -> tuple[Graph, ...]:
        return self.branches

    def with_subgraphs(self, subgraphs: Sequence[Graph]) -> Self:
        return replace(self, branches=tuple(subgraphs))

    def run(self, subprograms: Sequence[Subprogram], *inputs: Any) -> Sequence[Any]:
        condition, *arrays = inputs
        return subprograms[0 if only_element(condition, "the condition") else 1](arrays)


@immutable
class Loop(Declared):
    """Takes a trip count, a condition, the carried values, then what its body captures.

    The body takes the iteration's number in place of the first two. It gives the next condition if
    it `may_break`, the carried values, then the scan outputs, which are stacked.
    """

    name = "loop"

    body: Graph
    carried_count: int
    may_break: bool

    @property
    def subgraphs(self) -> tuple[Graph, ...]:
        return (self.body,)

    def with_subgraphs(self, subgraphs: Sequence[Graph]) -> Self:
        return replace(self, body=subgraphs[0])

    @cached_property
    def _reads_counter(self) -> bool:
        return self.body.inputs[0]._node in self.body.nodes

    def run(self, subprograms: Sequence[Subprogram], *inputs: Any) -> Sequence[Any]:
        (body,), count, may_break = subprograms, self.carried_count, self.may_break
        trips, goes_on = map(only_element, inputs[:2], ("the trip count", "the condition"))
        carried, captured, scanned = inputs[2 : 2 + count], inputs[2 + count :], []
        counts, scans, counter = self._reads_counter, len(self.results) > count, None
        for iteration in range(trips if goes_on else 0):
            if counts:
                counter = as_array(np.array(iteration, _INT64))
            results = body([counter, *carried, *captured])
            carried = tuple(results[may_break : may_break + count])
            if scans:
                scanned.append(results[may_break + count :])
            if may_break and not only_element(results[0], "the condition"):
                break
        stacks = enumerate(self.results[count:])
        return [*carried, *(_stacked([each[n] for each in scanned], spec) for n, spec in stacks)]


def only_element(array: Any, role: str) -> Any:
    if array.size != 1:
        raise ShapeError(f"{role} has shape {array.shape}, expected one element")
    return readable(array).item()


def readable(array: Any) -> Data:
    shared: Data | None = array._share(False)
    return np.asarray(array) if shared is None else shared


def _stacked(arrays: list[Any], spec: Spec) -> Data:
    if not arrays:
        return np.empty((0,) * max(spec.ndim, 1), None if is_unranked(spec.dtype) else spec.dtype)
    if len(shapes := {array.shape for array in arrays}) > 1:
        raise ShapeError(f"a scan output has the shapes {sorted(shapes)[:2]} in two iterations")
    return np.array(list(map(readable, arrays)))


@immutable
class Fail(Declared):
    """Raises a ShapeError when it runs."""

    name = "branch"

    message: str

    def run(self, subprograms: Sequence[Subprogram], *inputs: Any) -> NoReturn:
        raise ShapeError(self.message)


def if_else(condition: Symbol, *branches: Callable[[], Sequence[Symbol]]) -> list[Symbol]:
    """A branch that does not fit the inputs raises its error only if it is taken."""
    _require_one(condition, "the condition")
    start, mark = next_serial(), size_mark()
    graphs: dict[int, Graph] = {}
    errors: dict[int, Exception] = {}
    for position, branch in enumerate(branches):
        try:
            graphs[position] = _traced(branch, [])
        except (ShapeError, ParameterError) as error:
            errors[position] = error
    if not graphs:
        raise errors[0]
    pairs = zip(graphs[min(graphs)].outputs, graphs[max(graphs)].outputs, strict=True)
    specs = [without_sizes_since(mark, joined(spec_of(a), spec_of(b))) for a, b in pairs]
    results = tuple(instance_of(spec, "if") for spec in specs)
    for position, cause in errors.items():
        graphs[position] = Graph((), tuple(trace(Fail(results, str(cause)), [])))
    closed, captured = _closed([graphs[0], graphs[1]], start)
    return trace(If(results, closed), [condition, *captured])


class Iteration(NamedTuple):
    carried: Sequence[Symbol]
    scanned: Sequence[Symbol]
    condition: Symbol | None = None
    """Whether to go on. With None the loop ends by its trip count alone."""


def loop(
    step: Callable[..., Iteration],
    initial: Sequence[Symbol],
    trips: Symbol | int | None,
    condition: Symbol | None = None,
) -> list[Symbol]:
    """The last carried values, then the scan outputs, of `step(iteration, *carried)`.

    The body is traced until it gives the specs that it takes, so a size stays known unless an
    iteration changes it.
    """
    count, may_break = len(initial), False

    def flattened(*inputs: Symbol) -> list[Symbol]:
        nonlocal may_break
        carried, scanned, goes_on = step(*inputs)
        may_break = goes_on is not None
        if goes_on is not None and not is_unranked(goes_on.dtype):
            _require_one(goes_on, "the body's condition")
        return [*([] if goes_on is None else [goes_on]), *carried, *scanned]

    limit = trips if isinstance(trips, Symbol) else _scalar(_FOR_EVER if trips is None else trips)
    first = lift(np.array(True)) if condition is None else condition
    _require_one(limit, "the trip count")
    _require_one(first, "the condition")
    start, mark, specs = next_serial(), size_mark(), list(map(spec_of, initial))
    while True:
        body = _traced(flattened, [Spec((), _INT64), *(instance_of(s, "carried") for s in specs)])
        ends = [without_sizes_since(mark, spec_of(y)) for y in body.outputs[may_break:]]
        if specs == (widened := list(map(joined, specs, ends))):
            break
        specs = widened

    if any(sequence_type(spec.dtype) for spec in ends[count:]):
        raise ModelError("a scan output is a sequence, expected a tensor")
    stacks = [
        UNRANKED if is_unranked(spec.dtype) else Spec((VARIES,) * (spec.ndim + 1), spec.dtype)
        for spec in ends[count:]
    ]
    (body,), captured = _closed([body], start)
    op = Loop(tuple(instance_of(s, "loop") for s in (*specs, *stacks)), body, count, may_break)
    results = trace(op, [limit, first, *initial, *captured])
    is_counted = not (may_break or condition is not None or isinstance(trips, Symbol | None))
    length = maximum(trips, 0) if is_counted else VARIES  # type: ignore[arg-type]
    # After no iteration a stack has no sizes to tell, so it is given those that are known.
    for position, spec in enumerate(ends[count:], count):
        if (y := results[position]).ndim:
            sizes = zip((length, *spec.shape), y.shape)
            results[position] = y.reshape([own if n == VARIES else n for n, own in sizes])
    return results


def _scalar(size: int) -> Symbol:
    return from_sizes([size], (), _INT64)


def _require_one(x: Symbol, role: str) -> None:
    if x.dtype.kind not in "biu":
        raise ModelError(f"{role} has type {x.dtype}")
    if mismatch(x.size, 1):
        raise ShapeError(f"{role} has shape {x.shape}, expected one element")


def _traced(build: Callable[..., Sequence[Symbol]], specs: Sequence[Spec]) -> Graph:
    """A subgraph that still reads the values around it directly."""
    inputs = tuple(map(placeholder, specs))
    with conditionally(), revealing() as scope:
        return Graph(inputs, tuple(scope.with_sources(build(*inputs))))


def _closed(graphs: Sequence[Graph], start: int) -> tuple[tuple[Graph, ...], list[Symbol]]:
    """The subgraphs with further inputs for what they read from before `start`, and those values.

    What depends on no input stays within, where it is still a constant.
    """

    def is_outside(x: Symbol) -> bool:
        return x._node.serial < start and varies(x)

    ends = [y for graph in graphs for y in graph.outputs]
    reads = [x for node in ordered(ends, until=is_outside) for x in node.inputs]
    captured = filter(is_outside, dict.fromkeys([*reads, *ends]))
    inputs = {x: placeholder(spec_of(x), x._node.name) for x in captured}
    closed = (
        Graph((*graph.inputs, *inputs.values()), tuple(rewrite(graph.outputs, replaced=inputs)))
        for graph in graphs
    )
    return tuple(closed), list(inputs)
