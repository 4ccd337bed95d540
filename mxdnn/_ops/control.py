"""Control flow, and the operators whose results' sizes depend on values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self

import numpy as np

from .._ir.dim import UnknownSize, names_in
from .._ir.graph import Dynamic, Graph, Subprogram, fresh_size, sizes_used
from .._ir.guards import mismatch
from .._ir.node import Node
from .._ir.op import Call, Data, Gradients, Op, Spec, Tensor
from .._ir.symbol import Symbol, outputs_of, placeholder, trace
from .._ir.walk import ordered, rewrite
from .._native.errors import Error, ShapeError


@dataclass(frozen=True)
class If(Dynamic):
    """Takes a condition, then the inputs of both its branches."""

    name = "if"

    branches: tuple[Graph, ...]
    """For true, then for false."""
    results: tuple[Spec, ...]

    @property
    def output_count(self) -> int:
        return len(self.results)

    @property
    def subgraphs(self) -> tuple[Graph, ...]:
        return self.branches

    def with_subgraphs(self, subgraphs: Sequence[Graph]) -> Self:
        return replace(self, branches=tuple(subgraphs))

    def infer(self, condition: Spec, *inputs: Spec) -> tuple[Spec, ...]:
        if mismatch(condition.size, 1):
            raise ShapeError(f"the condition has shape {condition.shape}, expected one element")
        return self.results

    def run(self, subprograms: Sequence[Subprogram], *inputs: Any) -> Sequence[Any]:
        condition, *arrays = inputs
        self.infer(Spec(condition.shape, condition.dtype))
        return subprograms[0 if condition.item() else 1](arrays)


def if_else(
    condition: Symbol,
    branches: Sequence[Sequence[Symbol] | Error],
    is_outside: Callable[[Symbol], bool],
) -> list[Symbol]:
    """An If of what leads to each branch's outputs from the values that are outside it.

    A branch that the inputs do not fit is given as its error, which is raised only if it is taken.
    """
    sound = [outputs for outputs in branches if not isinstance(outputs, Error)]
    if not sound:
        raise next(error for error in branches if isinstance(error, Error))
    ends = [y for outputs in sound for y in outputs]
    inner = ordered(ends, until=is_outside)
    captured = filter(is_outside, (*(x for node in inner for x in node.inputs), *ends))
    inputs = {x: placeholder(x._known_spec, x._node.name) for x in dict.fromkeys(captured)}
    local = frozenset().union(*map(_sizes_defined, inner))
    results = tuple(_either(a, b, local) for a, b in zip(sound[0], sound[-1], strict=True))

    def subgraph(outputs: Sequence[Symbol] | Error) -> Graph:
        if isinstance(outputs, Error):
            empty = tuple(Spec((0,) * spec.ndim, spec.dtype) for spec in results)
            outputs = trace(Fail(str(outputs), empty), [])
        return Graph(tuple(inputs.values()), tuple(rewrite(outputs, replaced=inputs)))

    return trace(If(tuple(map(subgraph, branches)), results), [condition, *inputs])


def _either(a: Symbol, b: Symbol, local: frozenset[str]) -> Spec:
    if (a.ndim, a.dtype) != (b.ndim, b.dtype):
        raise UnknownSize(
            f"its branches give {a.dtype}{list(a.shape)} and {b.dtype}{list(b.shape)}. With "
            "another type or number of axes, the condition must follow from the inputs' sizes"
        )
    pairs = zip(a.shape, b.shape)
    sizes = (m if m == n and not names_in([m]) & local else fresh_size("if") for m, n in pairs)
    return Spec(tuple(sizes), a.dtype)


@dataclass(frozen=True)
class Fail(Op):
    """Raises a ShapeError when it runs."""

    name = "branch"
    promotes = False
    is_pure = False

    message: str
    results: tuple[Spec, ...]

    @property
    def output_count(self) -> int:
        return len(self.results)

    def infer(self) -> tuple[Spec, ...]:
        return self.results

    def reference(self) -> NoReturn:
        raise ShapeError(self.message)


@dataclass(frozen=True)
class NonZero(Dynamic):
    """A row for each axis, with the positions of the elements that are not zero."""

    name = "nonzero"

    count: int

    def infer(self, x: Spec) -> Spec:
        return Spec((max(x.ndim, 1), self.count), np.dtype(np.int64))

    def reference(self, x: Data) -> Data:
        return np.array(np.atleast_1d(x).nonzero(), np.int64)


def nonzero(x: Symbol) -> Symbol:
    return trace(NonZero(fresh_size("nonzero")), [x])[0]


@dataclass(frozen=True)
class After(Op):
    """Its first input. The others are there so that they run, as it needs the sizes they reveal."""

    name = "identity"
    promotes = False
    is_plumbing = True

    def infer(self, x: Spec, *others: Spec) -> Spec:
        return x

    def reference(self, x: Data, *others: Data) -> Data:
        return x

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        return [dy, *(None for _ in call.inputs[1:])]


def keeping_size_sources(outputs: Sequence[Symbol], sources: Sequence[Node]) -> list[Symbol]:
    """An operator may use a size without reading the result of the Dynamic node that reveals it."""
    if not sources:
        return list(outputs)
    nodes = ordered([*outputs, *map(Symbol, sources)])
    used = frozenset().union(*(sizes_used(node.op) - _sizes_defined(node) for node in nodes))
    needed = [node for node in sources if _sizes_defined(node) & used]
    results = []
    for y in outputs:
        reached = set(ordered([y]))
        missing = [outputs_of(node)[0] for node in needed if node not in reached]
        results += trace(After(), [y, *missing]) if missing else [y]
    return results


def _sizes_defined(node: Node) -> frozenset[str]:
    """Those of a Dynamic node's results that its inputs do not have."""
    if not isinstance(node.op, Dynamic):
        return frozenset()
    known = names_in(size for x in node.inputs for size in x.shape)
    return names_in(size for y in outputs_of(node) for size in y.shape) - known
