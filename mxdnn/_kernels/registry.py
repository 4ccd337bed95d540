"""Kernels register with what they support and a cost. The cheapest that takes a case runs it."""

import functools
import math
from collections.abc import Callable, Container
from typing import Any, NamedTuple, Protocol, TypeVar

from .._ir.op import FLOAT32, DType
from .._native import context
from .._native.errors import Declined
from .._plan.builder import Builder
from .._plan.emitter import first_accepted
from .._plan.steps import Value
from . import INDEX

# Costs are times relative to the operator's general kernel. These are for kernels with no estimate.
GENERAL = 1.0
PREFERRED = 0.99
"""Faster than the general kernel wherever it is supported."""
FALLBACK = 2.0
"""For the cases that the general kernel declines."""

_Lowering = TypeVar("_Lowering", bound=Callable[..., Any])


class Problem(Protocol):
    """What kernels register for: an `Op`, or a case of one that a kernel has worked out further."""

    @property
    def name(self) -> str: ...


class Candidate(NamedTuple):
    name: str
    lower: Callable[..., Any]
    supports: Callable[..., object] | None
    cost: float | Callable[..., float]
    dtypes: Container[DType]
    own: bool


_registered: dict[type[Problem], list[Candidate]] = {}


def kernel(
    *kinds: type[Problem],
    supports: Callable[..., object] | None = None,
    cost: float | Callable[..., float] = GENERAL,
    dtypes: Container[DType] = (FLOAT32,),
    own: bool = False,
) -> Callable[[_Lowering], _Lowering]:
    """Registers `lower(plan, op, *inputs)`, which adds steps to the plan or raises Declined.

    `supports` and `cost` take `(op, *inputs)`. They run for each new size, so they must be quick.
    An operator that `promotes` gets its inputs in one of `dtypes`, and any other as they are.
    `own` marks a rival of a oneDNN primitive, which comes last under `own_kernels=False`.
    """

    def register(lower: _Lowering) -> _Lowering:
        module = lower.__module__.removeprefix(f"{__package__}.")
        for kind in kinds:
            candidate = Candidate(f"{module}.{lower.__name__}", lower, supports, cost, dtypes, own)
            _registered.setdefault(kind, []).append(candidate)
        _candidates.cache_clear()
        return lower

    return register


@functools.cache
def _candidates(kind: type) -> list[Candidate]:
    """By name, so that the order of imports never breaks a tie."""
    for base in kind.__mro__:
        INDEX.load(base.__name__)
    inherited = (each for base in kind.__mro__ for each in _registered.get(base, ()))
    return sorted(inherited, key=lambda each: each.name)


def ranked(op: Problem, *inputs: Value, dtype: DType = FLOAT32) -> list[Candidate]:
    """The kernels that support the case, the cheapest first."""
    costs = [
        (each.cost(op, *inputs) if callable(each.cost) else each.cost, position, each)
        for position, each in enumerate(_candidates(op.__class__))
        if dtype in each.dtypes and (each.supports is None or each.supports(op, *inputs))
    ]
    kernels = [each for cost, _, each in sorted(costs) if cost < math.inf]
    if not context.settings.get().own_kernels:
        kernels.sort(key=lambda each: each.own)
    return kernels


def select(
    plan: Builder, op: Problem, *inputs: Value, dtype: DType = FLOAT32, **options: Any
) -> Any:
    """Adds the steps of the best kernel. If all decline, the last one's reason is raised."""
    if kernels := ranked(op, *inputs, dtype=dtype):
        return first_accepted(kernels, lambda each: each.lower(plan, op, *inputs, **options))
    if dtype != FLOAT32:
        raise Declined(f"no kernel computes this in {dtype}")
    if names := ", ".join(each.name for each in _candidates(op.__class__)):
        raise Declined(f"no kernel supports this case of {op.name} (there are only {names})")
    raise Declined(f"neither oneDNN nor mxdnn has a kernel for {op.name}")
