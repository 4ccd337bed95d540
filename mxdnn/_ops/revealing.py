"""Sizes that only running reveals: numbers from the data, and the nodes that they come from."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._ir.dim import LARGEST_SIZE, names_in
from .._ir.fresh import fresh_size, revealed_in
from .._ir.graph import Dynamic, Subprogram, sizes_used
from .._ir.guards import violated
from .._ir.immutable import immutable
from .._ir.node import Node
from .._ir.op import Call, Data, Gradients, Spec, Tensor
from .._ir.symbol import Symbol, trace
from .._ir.walk import ordered
from .._native.errors import ShapeError
from .views import View


@immutable
class Reveal(Dynamic):
    """Its input, an array of integers, whose elements become the values of named sizes."""

    name = "reveal"
    is_plumbing = True

    sizes: tuple[int, ...]

    def infer(self, x: Spec) -> Spec:
        return x

    def run(self, subprograms: Sequence[Subprogram], *inputs: Any) -> Sequence[Any]:
        return inputs

    def sizes_from(self, x: Any) -> dict[str, int]:
        values = np.asarray(x).ravel().tolist()
        return {
            str(size): max(-LARGEST_SIZE, min(int(value), LARGEST_SIZE))
            for size, value in zip(self.sizes, values, strict=True)
        }


@immutable
class After(Dynamic):
    """Its first input. The others are there so that they run, as it needs the sizes they reveal."""

    name = "identity"
    is_plumbing = True

    def infer(self, x: Spec, *others: Spec) -> Spec:
        return x

    def run(self, subprograms: Sequence[Subprogram], *inputs: Any) -> Sequence[Any]:
        return inputs[:1]

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        return [dy, *(None for _ in call.inputs[1:])]


@immutable
class Checked(View):
    """Its input, unless sizes break what an importer took for granted and could not check."""

    name = "check"

    violations: tuple[int, ...]
    message: str
    shown: tuple[Any, ...]
    """The sizes that the message is formatted with."""

    def infer(self, x: Spec) -> Spec:
        if any(list(map(violated, self.violations))):
            raise ShapeError(self.message.format(*self.shown))
        return x

    def reference(self, x: Data) -> Data:
        return x

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        return [dy]


@dataclass(eq=False, repr=False)
class Scope:
    """The sizes that one graph or subgraph reveals."""

    revealed: dict[Symbol, Data] = field(default_factory=dict)
    """Those of the graphs around it too."""
    sources: dict[str, Node] = field(default_factory=dict)

    def reveal(self, x: Symbol) -> Data:
        """A named size for each element of `x`, which has a fixed shape."""
        if x not in self.revealed:
            bounds = -LARGEST_SIZE * (x.dtype.kind == "i"), LARGEST_SIZE
            within = (0, 1) if x.dtype.kind == "b" else bounds
            sizes = tuple(fresh_size("value", within) for _ in range(x.size))
            self.revealed[x] = np.array(sizes, object).reshape(x.shape)
            (y,) = trace(Reveal(sizes), [x])
            self.sources |= dict.fromkeys(names_in(sizes), y._node)
        return self.revealed[x]

    def note(self, nodes: Iterable[Node], mark: int) -> None:
        """A size that was named since that `size_mark` comes from the first node that has it."""
        for node in nodes:
            if isinstance(node.op, Dynamic):
                for name in revealed_in((n for spec in node.specs or () for n in spec.shape), mark):
                    self.sources.setdefault(name, node)

    def with_sources(self, outputs: Sequence[Symbol]) -> list[Symbol]:
        """An operator may use a size without reading the result of the node that reveals it."""
        if not self.sources:
            return list(outputs)
        needed, seen, pending = dict[Node, None](), set[Node](), list(outputs)
        while nodes := ordered(pending, until=lambda x: x._node in seen):
            seen.update(nodes)
            used = sorted(frozenset().union(*(sizes_used(node.op) for node in nodes)))
            needed |= dict.fromkeys(self.sources[name] for name in used if name in self.sources)
            pending = list(map(Symbol, needed))
        results = []
        for y in outputs:
            reached = set(ordered([y])) if needed else ()
            missing = [Symbol(node) for node in needed if node not in reached]
            results += trace(After(), [y, *missing]) if missing else [y]
        return results


_current: ContextVar[Scope | None] = ContextVar("mxdnn.scope", default=None)


def current_scope() -> Scope:
    scope = _current.get()
    assert scope is not None
    return scope


@contextmanager
def revealing() -> Iterator[Scope]:
    """For the building of one graph or subgraph, whose outputs must pass `with_sources`."""
    outer = _current.get()
    token = _current.set(scope := Scope(dict(outer.revealed) if outer else {}))
    try:
        yield scope
    finally:
        _current.reset(token)
