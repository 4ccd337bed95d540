"""Walking and rebuilding graphs. Nothing here recurses, so depth is no limit."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter

from .._native.errors import Error
from .dim import Dim
from .fields import find
from .node import Node, blame_node, named, next_serial
from .symbol import Symbol, outputs_of, trace

Visitor = Callable[[Node, list[Symbol]], Sequence[Symbol] | None]
"""Given a node and its rebuilt inputs, the symbols that replace it, or None to keep it."""


def ordered(outputs: Iterable[Symbol], until: Callable[[Symbol], bool] | None = None) -> list[Node]:
    """The nodes that `outputs` depend on, each after its inputs, but for what `until` holds for."""
    pending, found = list(outputs), set[Node]()
    while pending:
        symbol = pending.pop()
        if symbol._node not in found and not (until and until(symbol)):
            found.add(symbol._node)
            pending += symbol._node.inputs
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
    outputs: Sequence[Symbol],
    rule: Visitor = lambda node, inputs: None,
    names: Mapping[Node, str] | None = None,
    given: Mapping[Symbol, Symbol] | None = None,
) -> list[Symbol]:
    """Rebuilds every operator's node from the first that changes, so that their order survives.

    `given` replaces some values, and so cuts off what leads to them.
    """
    rebuilt: dict[Node, Sequence[Symbol]] = {}
    has_changed = False

    def current(symbol: Symbol) -> Symbol:
        if given and symbol in given:
            return given[symbol]
        results = rebuilt.get(symbol._node)
        return symbol if results is None else results[symbol._output or 0]

    for node in ordered(outputs, given.__contains__ if given else None):
        inputs = list(map(current, node.inputs))
        name, start = names.get(node) if names else node.name, next_serial()
        try:
            with named(name):
                results = rule(node, inputs)
                if results is None:
                    is_same = not has_changed and name == node.name and inputs == [*node.inputs]
                    if node.op is None or is_same:
                        continue
                    results = _kept(node, inputs)
        except (Error, IndexError) as error:
            if node.op is not None and not node.op.names_its_errors:
                blame_node(error, node.op, name)
            raise
        rebuilt[node], has_changed = results, has_changed or node.op is not None
        if node.origin and (heir := results[0]._node).serial > start and not heir.origin:
            heir.origin = node.origin if list(results) == outputs_of(heir) else None
    return list(map(current, outputs))


def _kept(node: Node, inputs: list[Symbol]) -> list[Symbol]:
    assert node.op is not None
    if node.specs and all(new._spec == old._spec for new, old in zip(inputs, node.inputs)):
        return outputs_of(Node(node.op, tuple(inputs), node.specs, origin=node.origin))
    return trace(node.op, inputs)


class Constants:
    """Tells which symbols depend on parameters alone, and on no free size."""

    def __init__(self) -> None:
        self._known: dict[Node, bool] = {}

    def __contains__(self, symbol: Symbol) -> bool:
        if symbol._node in self._known:
            return self._known[symbol._node]
        for node in ordered([symbol], until=lambda x: x._node in self._known):
            if node.op is None:
                self._known[node] = node.is_parameter
            else:
                follows = node.op.is_pure and all(self._known[x._node] for x in node.inputs)
                self._known[node] = follows and not any(True for _ in find(Dim, node.op))
        return self._known[symbol._node]


def specialize(outputs: Sequence[Symbol], values: Mapping[str, Symbol]) -> list[Symbol]:
    """The graph with `values` in place of its variables, so that every shape is known."""

    def substitute(node: Node, _: list[Symbol]) -> list[Symbol] | None:
        return [values[node.name]] if node.is_variable and node.name else None

    return rewrite(outputs, substitute, labels(ordered(outputs)))
