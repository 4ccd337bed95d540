"""Reverse-mode differentiation, from one graph to another."""

from collections.abc import Sequence

import numpy as np

from .._ir import dtypes
from .._ir.composite import Composite
from .._ir.dim import is_static
from .._ir.dispatch import apply
from .._ir.graph import Graph
from .._ir.node import Node, blame_node, named
from .._ir.op import Call
from .._ir.symbol import Symbol, lift, outputs_of, placeholder, spec_of
from .._ir.walk import ordered, rewrite
from .._native.errors import Error, UnsupportedError
from .._ops.add_n import add_n
from .._ops.broadcast import Broadcast


def gradients(
    outputs: Sequence[Symbol], seeds: Sequence[Symbol], sources: Sequence[Symbol]
) -> list[Symbol]:
    """For each source, the gradient of the sum of `outputs` times `seeds`."""
    nodes, origins = ordered(outputs), {symbol._node for symbol in sources}
    affected = set(origins)
    for node in nodes:
        if any(symbol._node in affected for symbol in node.inputs):
            affected.add(node)
    parts: dict[Symbol, list[Symbol]] = {}

    def contribute(symbol: Symbol, part: Symbol | None) -> None:
        if part is not None and symbol._node in affected and dtypes.is_floating(symbol.dtype):
            parts.setdefault(symbol, []).append(part.astype(symbol.dtype))

    def total(symbol: Symbol) -> Symbol:
        found = parts.get(symbol) or [filled(symbol, 0)]
        return found[0] if len(found) == 1 else add_n(*found)

    for output, seed in zip(outputs, seeds):
        contribute(output, seed)
    for node in reversed(nodes):
        results = outputs_of(node)
        if node not in origins and any(symbol in parts for symbol in results):
            with named(node.name):
                pulled = _pull(node, results, [total(symbol) for symbol in results])
                for symbol, part in zip(node.inputs, pulled):
                    contribute(symbol, part)
    return [total(symbol) for symbol in sources]


def _pull(node: Node, results: list[Symbol], dys: list[Symbol]) -> Sequence[Symbol | None]:
    assert node.op is not None
    try:
        if not all(is_static(x.shape) for x in (*node.inputs, *results)):
            raise UnsupportedError("a size that depends on values has no gradient")
        if isinstance(node.op, Composite):
            return _pull_through(node.op.expansion(*map(spec_of, node.inputs)), node.inputs, dys)
        return node.op.gradient(Call(node.inputs, results), *dys)
    except Error as error:
        blame_node(error, node.op, node.name)
        raise


def _pull_through(graph: Graph, inputs: Sequence[Symbol], dys: list[Symbol]) -> list[Symbol]:
    seeds = [placeholder(spec_of(dy)) for dy in dys]
    given = dict(zip((*graph.inputs, *seeds), (*inputs, *dys)))
    return rewrite(gradients(graph.outputs, seeds, graph.inputs), replaced=given)


def filled(like: Symbol, value: float) -> Symbol:
    result: Symbol = apply(Broadcast(like.shape), lift(np.array(value, like.dtype)))
    return result
