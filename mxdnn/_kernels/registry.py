"""Kernels register for operators, each with its cost. The cheapest that takes a case runs it."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from .._ir.op import Op
from .._plan.builder import Builder
from .._plan.emitter import first_accepted
from .._plan.steps import Value

_Lowering = TypeVar("_Lowering", bound=Callable[..., Any])


class _Candidate(NamedTuple):
    lower: Callable[..., Any]
    cost: Callable[..., float]


_candidates: dict[type[Op], list[_Candidate]] = defaultdict(list)


def kernel(
    *ops: type[Op], cost: Callable[..., float] = lambda *_, **__: 1
) -> Callable[[_Lowering], _Lowering]:
    """Registers `lower(plan, op, *inputs)`, which adds steps to the plan or raises Declined.

    `cost` takes the same arguments. It gives the time relative to the operator's general kernel, or
    infinity for a case that the kernel does not support.
    """

    def register(lower: _Lowering) -> _Lowering:
        for op in ops:
            _candidates[op].append(_Candidate(lower, cost))
        return lower

    return register


def select(plan: Builder, op: Op, *inputs: Value, **options: Any) -> Any:
    known = [each for kind in type(op).__mro__ for each in _candidates.get(kind, ())]
    if not known:
        return op.lower(plan, *inputs, **options)
    costs = {each: each.cost(plan, op, *inputs, **options) for each in known}
    ranked = sorted((each for each in known if costs[each] < math.inf), key=costs.__getitem__)
    return first_accepted(ranked, lambda each: each.lower(plan, op, *inputs, **options))
