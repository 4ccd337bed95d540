"""What a graph's builders took for granted about its sizes.

A *guard* is a size whose value steered a choice. The graph serves the sizes at which each guard has
that value, and other sizes get another graph. An *assumption* is what valid sizes satisfy. Nothing
that fails one can be a matter of speed, so those sizes are simply traced as integers, which also
gives the error its numbers.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from .._native.errors import Error
from .dim import Atom, Dim, Sizes, UnknownSize, evaluate, evaluate_all, oracle, unequal
from .fresh import revealed_in

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(eq=False, repr=False)
class Guards:
    example: Sizes = field(default_factory=dict)
    """The sizes at hand, by which choices are made."""
    choices: dict[Dim, int] = field(default_factory=dict)
    violations: set[Dim] = field(default_factory=set)
    """Each is assumed to be 0."""
    equalities: set[tuple[int, int]] = field(default_factory=set)
    """The pairs of sizes behind some of those."""
    is_conditional: bool = False
    """Whether they are those of a subgraph, so that nothing checks the assumptions beforehand."""
    results: dict[object, tuple[Any, set[Dim]]] = field(default_factory=dict)
    """What `cached_while_planning` has worked out under them, and the violations that it noted."""

    def choose(self, size: Dim) -> int:
        if unknown := size.names - self.example.keys():
            raise UnknownSize(f"it needs the sizes {sorted(unknown)}, which are not known yet")
        if size not in self.choices:
            self.choices[size] = evaluate(size, self.example)
        return self.choices[size]

    def admit(self, sizes: Sizes) -> bool:
        """Whether every choice would be made in the same way for `sizes`."""
        known: dict[Atom, int] = {}
        try:
            return all(evaluate(n, sizes, known) == value for n, value in self.choices.items())
        except Error:
            return False

    def assumptions_hold(self, sizes: Sizes) -> bool:
        """An assumption about a size that only running reveals is left to `infer`."""
        names = set(sizes)
        try:
            return not any(
                evaluate_all([n for n in self.violations if n.names <= names], sizes, {})
            )
        except Error:
            return False


_current: ContextVar[Guards | None] = ContextVar("mxdnn.guards", default=None)


@contextmanager
def guarding(guards: Guards) -> Iterator[Guards]:
    """Records in `guards` what the block takes for granted."""
    tokens = _current.set(guards), oracle.set(guards.choose)
    try:
        yield guards
    finally:
        guards.results.clear()
        _current.reset(tokens[0])
        oracle.reset(tokens[1])


@contextmanager
def conditionally() -> Iterator[None]:
    """For a branch that may never run, whose assumptions need not hold."""
    outer = _current.get() or Guards()
    with guarding(Guards(outer.example, outer.choices, is_conditional=True)):
        yield


@contextmanager
def unchecked_assumptions() -> Iterator[set[Dim]]:
    """Collects the block's violations that the sizes of a call's inputs cannot settle."""
    if (guards := _current.get()) is None:
        with guarding(Guards()), unchecked_assumptions() as collected:
            yield collected
        return
    unchecked: set[Dim] = set()
    earlier, guards.violations = guards.violations, set()
    try:
        yield unchecked
    finally:
        made, guards.violations = guards.violations, earlier
        if made:
            unchecked.update(filter(awaits_running, made))
            earlier |= made - unchecked


def cached_while_planning(function: _Function) -> _Function:
    """For arithmetic on shapes that layers and lowering repeat.

    While guards are recorded a result is kept with them, and what it assumed is noted on each use.
    """
    cached = functools.lru_cache(256)(function)

    @functools.wraps(function)
    def either(*arguments: Any) -> Any:
        if (guards := _current.get()) is None:
            return cached(*arguments)
        if (known := guards.results.get(key := (function, *arguments))) is None:
            earlier, guards.violations = guards.violations, set()
            try:
                known = guards.results[key] = function(*arguments), guards.violations
            finally:
                earlier |= guards.violations
                guards.violations = earlier
        guards.violations |= known[1]
        return known[0]

    return cast(_Function, either)


def estimate(size: int) -> int:
    """Its value at the sizes at hand, with 1 for those not known. Nothing may rest on it."""
    if not isinstance(size, Dim):
        return size
    example = guards.example if (guards := _current.get()) else {}
    return evaluate(size, {name: example.get(name, 1) for name in size.names})


def awaits_running(size: Dim) -> bool:
    """Whether an assumption about it cannot be checked before the graph runs."""
    guards = _current.get()
    return bool(guards and guards.is_conditional) or bool(revealed_in([size]))


def provably(condition: object) -> bool:
    """Whether it holds at every size. This takes nothing for granted."""
    return not isinstance(condition, Dim) and bool(condition)


def violated(condition: object) -> bool:
    """For checks: whether something is wrong at every size. If only at some, it assumes not."""
    if not isinstance(condition, Dim):
        return bool(condition)
    if guards := _current.get():
        guards.violations.add(condition)
    return False


def mismatch(a: int | Sequence[int], b: int | Sequence[int]) -> bool:
    """For checks: whether two sizes or shapes always differ. If not, it assumes them equal."""
    if a == b:
        return False
    if isinstance(a, Sequence) and isinstance(b, Sequence):
        return len(a) != len(b) or any(map(mismatch, a, b))
    assert not isinstance(a, Sequence)
    assert not isinstance(b, Sequence)
    if violated(unequal(a, b)):
        return True
    if guards := _current.get():
        guards.equalities.add((a, b))
    return False


def may_equal(a: Sequence[int], b: Sequence[int]) -> bool:
    """Whether two shapes could be meant as equal. A 1 beside a free axis is meant to broadcast."""
    differences = (1 in (m, n) or provably(unequal(m, n)) for m, n in zip(a, b) if m != n)
    return len(a) == len(b) and not any(differences)
