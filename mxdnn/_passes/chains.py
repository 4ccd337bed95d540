"""Joins element-wise operators that feed each other, so that they take one pass over memory.

It goes from the outputs back. An operator joins the chain that has all its readers, so a chain has
one result, and nothing is computed twice.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from .._ir.guards import may_equal
from .._ir.node import Node, named
from .._ir.symbol import Symbol
from .._ir.walk import Constants, ordered, rewrite
from .._kernels.elementwise import program_of
from .._native import context
from .._native.elementwise import MOST_INPUTS
from .._native.errors import Declined
from .._ops.chain import Chain
from .._ops.copy import Cast
from .._ops.elementwise import Elementwise

_MOST_LINKS = 16


@dataclass(eq=False, repr=False)
class _Group:
    """The nodes of one chain."""

    nodes: list[Node] = field(default_factory=list)
    """The last comes first."""
    inputs: set[Symbol] = field(default_factory=set)

    def add(self, node: Node) -> bool:
        """False if it has no room."""
        inputs = self.inputs.difference([Symbol(node)]).union(node.inputs)
        if has_room := len(inputs) <= MOST_INPUTS and len(self.nodes) < _MOST_LINKS:
            self.nodes.append(node)
            self.inputs = inputs
        return has_room


def fuse_chains(outputs: Sequence[Symbol]) -> list[Symbol]:
    settings = context.settings.get()
    if settings.check or settings.backend == "numpy" or not settings.own_kernels:
        return list(outputs)
    chains = {group.nodes[0]: group.nodes[::-1] for group in _groups(outputs) if group.nodes[1:]}
    inner = {node for nodes in chains.values() for node in nodes[:-1]}
    rebuilt: dict[Node, list[Symbol]] = {}

    def rule(node: Node, inputs: list[Symbol]) -> list[Symbol] | None:
        if node in inner or node in chains:
            rebuilt[node] = inputs
        if node not in chains:
            return [Symbol(node)] if node in inner else None
        nodes = chains[node]
        links = list(map(Symbol, nodes))
        reads = (x for each in nodes for x in rebuilt[each] if x._node not in inner)
        outer = tuple(dict.fromkeys(reads))
        numbers = {x: number for number, x in enumerate([*outer, *links])}
        sources = tuple(tuple(numbers[x] for x in rebuilt[each]) for each in nodes)
        op = Chain(tuple(each.op for each in nodes if each.op), sources)
        with named("+".join(each.name for each in nodes if each.name) or None):
            return [Symbol(Node(op, outer, node.specs))]

    return rewrite(outputs, rule) if chains else list(outputs)


def _groups(outputs: Sequence[Symbol]) -> list[_Group]:
    groups, constants = [], Constants()
    readers: dict[Node, _Group | None] = {y._node: None for y in outputs}
    """The one group that reads each node, if there is one and nothing else does."""
    for node in reversed(ordered(outputs)):
        group = None
        if _can_link(node) and Symbol(node) not in constants:
            group = readers[node]
            # A smaller result would be computed again for each element that it is broadcast to.
            joins = group and may_equal(Symbol(node).shape, Symbol(group.nodes[0]).shape)
            if not (group and joins and group.add(node)):
                groups.append(group := _Group([node], set(node.inputs)))
        for x in node.inputs:
            readers[x._node] = group if readers.get(x._node, group) is group else None
    return groups


def _can_link(node: Node) -> bool:
    if not isinstance(node.op, Elementwise | Cast) or node.specs is None:
        return False
    try:
        program_of(node.op, tuple(x.dtype for x in node.inputs))
    except Declined:
        return False
    return True
