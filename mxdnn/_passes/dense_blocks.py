"""Nests concatenations that each extend the one before, so that all can share one block."""

from collections.abc import Sequence

from .._ir.dispatch import apply
from .._ir.node import Node
from .._ir.symbol import Symbol
from .._ir.walk import ordered, rewrite
from .._ops.concat import Concat


def nest_concatenations(outputs: Sequence[Symbol]) -> list[Symbol]:
    """`concat(a, b, c)` after `concat(a, b)` becomes `concat(concat(a, b), c)`."""
    known: dict[tuple[object, ...], Node] = {}
    prefixes: dict[Node, Node] = {}
    for node in ordered(outputs):
        if isinstance(node.op, Concat) and len({x.dtype for x in node.inputs}) == 1:
            key = node.op.axis, *node.inputs
            if len(node.inputs) > 1 and key[:-1] in known:
                prefixes[node] = known[key[:-1]]
            known[key] = node
    rebuilt: dict[Node, Symbol] = {}
    nested = {*prefixes, *prefixes.values()}

    def rule(node: Node, inputs: list[Symbol]) -> list[Symbol] | None:
        if node not in nested:
            return None
        assert node.op is not None
        parts = [rebuilt[prefixes[node]], inputs[-1]] if node in prefixes else inputs
        rebuilt[node] = apply(node.op, *parts)
        return [rebuilt[node]]

    return rewrite(outputs, rule) if prefixes else list(outputs)
