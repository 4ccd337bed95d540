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
_SERIAL = attrgetter("serial")


def ordered(outputs: Iterable[Symbol], until: Callable[[Symbol], bool] | None = None) -> list[Node]:
    """The nodes that `outputs` depend on, each after its inputs, but for what `until` holds for."""
    found: set[Node] = set()
    pending = list(outputs)
    while pending:
        symbol = pending.pop()
        if (node := symbol._node) not in found and not (until and until(symbol)):
            found.add(node)
            pending += node.inputs
    return sorted(found, key=_SERIAL)


def between(inputs: Sequence[Symbol], outputs: Iterable[Symbol]) -> list[Node]:
    return ordered(outputs, set(inputs).__contains__ if inputs else None)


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
    replaced: Mapping[Symbol, Symbol] | None = None,
) -> list[Symbol]:
    """Rebuilds every operator's node from the first that changes, so that their order survives.

    `replaced` has stand-ins for some values, and so cuts off what leads to them.
    """
    rebuilt: dict[Node, Sequence[Symbol]] = {}
    replaced, has_changed = replaced or {}, False
    cuts = {x._node for x in replaced}

    def current(symbol: Symbol) -> Symbol:
        if (node := symbol._node) in cuts and symbol in replaced:
            return replaced[symbol]
        results = rebuilt.get(node)
        return symbol if results is None else results[symbol._output or 0]

    with named(None) as rename:
        for node in ordered(
            outputs, (lambda x: x._node in cuts and x in replaced) if cuts else None
        ):
            inputs = list(map(current, node.inputs) if rebuilt or cuts else node.inputs)
            rename(name := names.get(node) if names else node.name)
            start = next_serial()
            try:
                if (results := rule(node, inputs)) is None:
                    if node.op is None or (
                        not has_changed and name == node.name and inputs == [*node.inputs]
                    ):
                        continue
                    results = _kept(node, inputs)
            except (Error, IndexError) as error:
                if node.op is not None and not node.op.names_its_errors:
                    blame_node(error, node.op, name)
                raise
            rebuilt[node], has_changed = results, has_changed or node.op is not None
            if node.origin and not (heir := results[0]._node).origin and heir.serial > start:
                heir.origin = node.origin if list(results) == outputs_of(heir) else None
    return list(map(current, outputs))


def _kept(node: Node, inputs: list[Symbol]) -> list[Symbol]:
    assert node.op is not None
    for new, old in zip(inputs, node.inputs):
        if new._node.specs is not old._node.specs and new._spec != old._spec:
            return trace(node.op, inputs)
    if not node.specs:
        return trace(node.op, inputs)
    kept = Node(node.op, tuple(inputs), node.specs, origin=node.origin)
    return [Symbol(kept)] if len(node.specs) == 1 else outputs_of(kept)


class Constants:
    """Tells which symbols depend on parameters alone, and on no free size."""

    def __init__(self) -> None:
        self._known: dict[Node, bool] = {}

    def __contains__(self, symbol: Symbol) -> bool:
        known, pending = self._known, [symbol._node]
        while symbol._node not in known:
            node = pending[-1]
            # One input that varies decides it, and the data comes first.
            source = next((x._node for x in node.inputs if not known.get(x._node)), None)
            if source is not None and source not in known:
                pending.append(source)
            elif node.op is None:
                known[pending.pop()] = node.is_parameter
            else:
                follows = source is None and node.op.is_pure
                known[pending.pop()] = follows and next(find(Dim, node.op), None) is None
        return known[symbol._node]


def specialize(outputs: Sequence[Symbol], values: Mapping[str, Symbol]) -> list[Symbol]:
    """The graph with `values` in place of its variables, so that every shape is known."""

    def substitute(node: Node, _: list[Symbol]) -> list[Symbol] | None:
        return [values[node.name]] if node.is_variable and node.name else None

    return rewrite(outputs, substitute, labels(ordered(outputs)))
