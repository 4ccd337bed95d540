"""Walking and rebuilding graphs. Nothing here recurses, so depth is no limit."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter

from .._native.errors import Error
from .node import Node, blame_node, named
from .symbol import Symbol, outputs_of, trace

Rule = Callable[[Node, list[Symbol]], Sequence[Symbol] | None]
"""Given a node and its rebuilt inputs, the symbols that replace it, or None to keep it."""


def ordered(outputs: Iterable[Symbol]) -> list[Node]:
    """The nodes that `outputs` depend on, each after its inputs."""
    pending = [symbol._node for symbol in outputs]
    found = set(pending)
    while pending:
        for symbol in pending.pop().inputs:
            if symbol._node not in found:
                found.add(symbol._node)
                pending.append(symbol._node)
    return sorted(found, key=attrgetter("serial"))


def variables(outputs: Sequence[Symbol]) -> dict[str, Node]:
    uses = [*(symbol for node in ordered(outputs) for symbol in node.inputs), *outputs]
    return {node.name: node for symbol in uses if (node := symbol._node).is_variable and node.name}


def count_uses(outputs: Sequence[Symbol]) -> Counter[Symbol]:
    return Counter([*(symbol for node in ordered(outputs) for symbol in node.inputs), *outputs])


def labels(nodes: Iterable[Node]) -> dict[Node, str]:
    """A different name for each operator's node: its own, or else the operator's with a number."""
    counts = Counter[str]()
    result = {}
    for node in nodes:
        if node.op is not None:
            stem = node.name or node.op.name
            number = counts[stem]
            counts[stem] += 1
            if node.name:
                result[node] = f"{stem}#{number}" if number else stem
            else:
                result[node] = f"{stem}{number}"
    return result


def rewrite(
    outputs: Sequence[Symbol], rule: Rule, names: Mapping[Node, str] | None = None
) -> list[Symbol]:
    """Rebuilds every operator's node, so that their order survives. Leaves stay as they are."""
    rebuilt: dict[Node, Sequence[Symbol]] = {}
    for node in ordered(outputs):
        inputs = [rebuilt[symbol._node][symbol._output or 0] for symbol in node.inputs]
        name = names.get(node) if names else node.name
        try:
            with named(name):
                results = rule(node, inputs)
                if results is None:
                    results = outputs_of(node) if node.op is None else trace(node.op, inputs)
        except (Error, IndexError) as error:
            if node.op is not None and not node.op.names_its_errors:
                blame_node(error, node.op, name)
            raise
        rebuilt[node] = results
    return [rebuilt[symbol._node][symbol._output or 0] for symbol in outputs]


def specialize(outputs: Sequence[Symbol], values: Mapping[str, Symbol]) -> list[Symbol]:
    """The graph with `values` in place of its variables, so that every shape is known."""

    def substitute(node: Node, _: list[Symbol]) -> list[Symbol] | None:
        return [values[node.name]] if node.is_variable and node.name else None

    return rewrite(outputs, substitute, labels(ordered(outputs)))
