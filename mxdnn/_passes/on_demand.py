"""Rewrites that few graphs need, whose modules are imported when one does."""

import functools
import itertools
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from .._ir.node import Node
from .._ir.patterns import Rule, Rules
from .._ir.symbol import Symbol
from .._ir.walk import between
from .._native.on_demand import importing


class OnDemand:
    """Something in a module here, which has work only in a graph with one of some operators.

    Those are given by the names of their classes, since importing them takes time too.
    """

    def __init__(self, module: str, name: str, operators: str) -> None:
        self._module, self._name, self.operators = module, name, frozenset(operators.split())

    def load(self) -> Any:
        with importing():
            return getattr(import_module(f".{self._module}", __package__), self._name)

    def is_needed(self, classes: set[str]) -> bool:
        return not self.operators.isdisjoint(classes)


class RuleSets:
    """Like `Rules`, from sequences of them, of which some may come on demand."""

    def __init__(self, *sets: Sequence[Rule] | OnDemand) -> None:
        self._sets = sets
        self._rules = functools.cache(self._joined)

    def __call__(self, outputs: Sequence[Symbol], inputs: Sequence[Symbol] = ()) -> list[Symbol]:
        classes = classes_in(nodes := between(inputs, outputs))
        needed = [not isinstance(each, OnDemand) or each.is_needed(classes) for each in self._sets]
        return self._rules(*needed).on(nodes, outputs, inputs) if any(needed) else list(outputs)

    def _joined(self, *needed: bool) -> Rules:
        sets = itertools.compress(self._sets, needed)
        return Rules(*itertools.chain(*(s.load() if isinstance(s, OnDemand) else s for s in sets)))


def classes_in(nodes: Sequence[Node]) -> set[str]:
    """The names of their operators' classes, and of the bases of those."""
    return {base.__name__ for kind in {type(node.op) for node in nodes} for base in kind.__mro__}
