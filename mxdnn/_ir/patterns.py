"""Rules that replace a pattern of operators, and the matcher that applies them.

A pattern is a graph on wildcards, written with the ordinary operators:

    x = wildcard("x")
    Rule(x * (erf(x / sqrt(2)) + 1) * 0.5, lambda x: gelu(x))

Sums and products of floats match in any order and grouping. Their numbers count only by their
total, so `x / 2` matches `0.5 * x`. A number matches a literal, and never a parameter.
"""

import functools
import inspect
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import EllipsisType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from . import dtypes
from .evaluation import leaf_value
from .immutable import immutable, immutable_by_identity
from .node import Node
from .op import FLOAT32, DType, Op
from .symbol import Symbol, WeakScalar, variable
from .walk import Constants, between, rewrite

_ROUNDINGS = 8
"""As many as lie between a float32 and the seven digits that an exporter's source may give."""
_MOST_NUMBERS = 2
"""Over how many literals a graph may spread the number of a sum or product."""

_Kind: TypeAlias = tuple[type, str | None]
"""An operator's class, and which of that class's functions it is."""
_Operand: TypeAlias = tuple[Symbol, int]
"""With -1 for one that is subtracted or divided by, and 1 for the others."""


# Writing patterns


def wildcard(name: str) -> Symbol:
    """Any value. Each use of a name is the same value."""
    return _symbol(_Wildcard(name))


def constant(name: str) -> Symbol:
    """A value that follows from parameters and literals alone."""
    return _symbol(_Wildcard(name, is_constant=True))


def varying(name: str) -> Symbol:
    """A value that is no constant."""
    return _symbol(_Wildcard(name, is_constant=False))


def number(name: str) -> Symbol:
    """A literal of one element, which is bound as a float."""
    return _symbol(_Wildcard(name, is_number=True))


def operator(
    name: str,
    classes: type[Op] | tuple[type[Op], ...],
    *inputs: Symbol | EllipsisType,
    where: Callable[[Any], object] = lambda op: True,
) -> Symbol:
    """The result of an operator of one of these classes, whose Node is bound to `name`.

    A last input of `...` stands for any others.
    """
    listed = [x for x in inputs if isinstance(x, Symbol)]
    return _symbol(_Operator(name, classes, where, is_open=len(listed) < len(inputs)), *listed)


def either(*patterns: Symbol) -> Symbol:
    return _symbol(_Either(), *patterns)


@immutable
class _Wildcard(Op):
    label: str
    is_constant: bool | None = None
    is_number: bool = False


@immutable
class _Operator(Op):
    label: str
    classes: type[Op] | tuple[type[Op], ...]
    where: Callable[[Any], object]
    is_open: bool


@immutable
class _Either(Op):
    pass


def _symbol(op: Op, *inputs: Symbol) -> Symbol:
    return Symbol(Node(op, inputs))


@immutable_by_identity
class Rule:
    """The functions take what the pattern binds, by the names of their parameters. One that only
    some alternatives bind has a default.

    A rule does not fire where its replacement is None, or has another shape or type.
    """

    pattern: Symbol
    replacement: Callable[..., Any]
    when: Callable[..., object] = lambda: True
    allows_readers: bool = False
    """Whether it fires even if an inner value has other readers, and so must still be computed."""


class Rules:
    """A pass that gives each node, from the inputs onward, to the first rule that matches."""

    def __init__(self, *rules: Rule) -> None:
        self._rules = rules
        self._by_root: dict[_Kind, list[Rule]] = {}
        self._by_kinds: dict[tuple[_Kind, ...], list[Rule]] = {}

    def __call__(self, outputs: Sequence[Symbol], inputs: Sequence[Symbol] = ()) -> list[Symbol]:
        """With `inputs`, it looks no further back than those."""
        return self.on(between(inputs, outputs), outputs, inputs)

    def on(
        self, nodes: Sequence[Node], outputs: Sequence[Symbol], inputs: Sequence[Symbol]
    ) -> list[Symbol]:
        """For a caller that has found the nodes `between` those already."""
        if not any(self._candidates(node, node.inputs) for node in nodes):
            return list(outputs)
        matcher = _Matcher(nodes, outputs, inputs)

        def visit(node: Node, inputs: list[Symbol]) -> list[Symbol] | None:
            if node.op is None:
                return None
            matcher.follow(node, inputs)
            rules = self._candidates(node, inputs)
            return matcher.replace(node, inputs, rules) if rules else None

        return rewrite(outputs, visit, replaced={x: x for x in inputs})

    def _candidates(self, node: Node, inputs: Sequence[Symbol]) -> list[Rule]:
        """The rules are indexed by the operators of a node and of its first inputs."""
        if node.op is None or not self._rooted_in(kind := _kind(node.op)):
            return []
        if len(node.specs or ()) != 1:
            return []
        kinds = kind, *[_kind(x._node.op) for x in inputs[:2]]
        if (rules := self._by_kinds.get(kinds)) is None:
            rules = [r for r in self._rooted_in(kind) if _may_match(r.pattern._node, *kinds)]
            self._by_kinds[kinds] = rules
        return rules

    def _rooted_in(self, kind: _Kind) -> list[Rule]:
        if (rules := self._by_root.get(kind)) is None:
            rules = [rule for rule in self._rules if _may_match(rule.pattern._node, kind)]
            self._by_root[kind] = rules
        return rules


# Sums and products


class _Group(NamedTuple):
    """An operation that commutes and associates."""

    identity: float
    combine: Callable[[float, float, int], float]
    """From a total, a number and its sign."""


_SUM = _Group(0, lambda total, n, sign: total + n * sign)
_PRODUCT = _Group(1, lambda total, n, sign: total * n**sign if n else math.nan)


@functools.cache
def _groups() -> dict[_Kind, tuple[_Group, int]]:
    """Each arithmetic operator's group, and the sign of its second input."""
    x = variable("x")
    samples = (x + x, _SUM, 1), (x - x, _SUM, -1), (x * x, _PRODUCT, 1), (x / x, _PRODUCT, -1)
    return {_kind(y._node.op): (group, sign) for y, group, sign in samples}


def _kind(op: Any) -> _Kind:
    return type(op), getattr(op, "kind", None)


def _group_of(node: Node) -> _Group | None:
    entry = _groups().get(_kind(node.op))
    return entry and entry[0]


def _operands(node: Node, sign: int) -> tuple[_Operand, _Operand]:
    return (node.inputs[0], sign), (node.inputs[1], sign * _groups()[_kind(node.op)][1])


@functools.cache
def _flattened(pattern: Node) -> tuple[list[_Operand], float | None]:
    """A sum's or product's operands, and the total of its numbers if it has any."""
    group = _group_of(pattern)
    assert group is not None
    operands, total, pending = [], None, [*_operands(pattern, 1)]
    while pending:
        x, sign = pending.pop(0)
        if isinstance(op := x._node.op, WeakScalar):
            total = group.combine(group.identity if total is None else total, op.value.real, sign)
        elif _group_of(x._node) is group:
            pending[:0] = _operands(x._node, sign)
        else:
            operands.append((x, sign))
    return operands, total


@functools.cache
def _may_match(pattern: Node, kind: _Kind, *inputs: _Kind) -> bool:
    """Whether it could be an operator of this kind, whose first inputs come from those."""
    op, parts = pattern.op, [x._node for x in pattern.inputs]
    if isinstance(op, _Wildcard | WeakScalar):
        return True
    if isinstance(op, _Either):
        return any(_may_match(part, kind, *inputs) for part in parts)
    if group := _group_of(pattern):
        is_in_group = [_groups().get(each, (None,))[0] is group for each in (kind, *inputs)]
        operands = _flattened(pattern)[0] if inputs and not any(is_in_group[1:]) else []
        return is_in_group[0] and all(_is_among(x._node, inputs) for x, _ in operands)
    is_kind = issubclass(kind[0], op.classes) if isinstance(op, _Operator) else _kind(op) == kind
    return is_kind and all(map(_may_match, parts, inputs))


@functools.cache
def _is_among(pattern: Node, kinds: tuple[_Kind, ...]) -> bool:
    return any(_may_match(pattern, kind) for kind in kinds)


# Numbers


def number_in(x: Symbol) -> float | None:
    node = x._node
    if node.is_literal and x.size == 1 and x.dtype.kind != "c":
        return float(leaf_value(node).item())
    return None


def _is_close(value: float, meant: float, dtype: DType) -> bool:
    epsilon = min(dtypes.epsilon(dtype), dtypes.epsilon(FLOAT32))
    return math.isclose(value, meant, rel_tol=_ROUNDINGS * epsilon)


def _amount_to(literals: Sequence[_Operand], meant: float, group: _Group, dtype: DType) -> bool:
    total = group.identity
    for x, sign in literals:
        if (value := number_in(x)) is None:
            return False
        total = group.combine(total, value, sign)
    if _is_close(total, meant, dtype):
        return True
    if len(literals) != 1 or not (x._node.is_half or x.dtype == np.float16):
        return False
    return value == float(np.float16(group.combine(group.identity, meant, sign)))


def _is_like(op: Op, meant: Op, dtype: DType) -> bool:
    """Whether they are equal, but for the rounding of an element-wise function's parameters."""
    if _kind(op) != _kind(meant):
        return False
    pairs = [*zip(getattr(op, "parameters", ()), getattr(meant, "parameters", ()))]
    return all(_is_close(a, b, dtype) for a, b in pairs) if pairs else op == meant


# Matching


class _Match(NamedTuple):
    bound: Mapping[str, Any] = {}
    nodes: frozenset[Node] = frozenset()
    """Those that the replacement stands for."""

    def binding(self, name: str, value: Any) -> Iterator["_Match"]:
        if name not in self.bound:
            yield _Match({**self.bound, name: value}, self.nodes)
        elif self.bound[name] == value:
            yield self

    def covering(self, *nodes: Node) -> "_Match":
        return _Match(self.bound, self.nodes.union(nodes))

    def call(self, function: Callable[..., Any]) -> Any:
        return function(**{n: self.bound[n] for n in _parameters(function) if n in self.bound})


@functools.cache
def _parameters(function: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(function).parameters)


class _Matcher:
    """Matches in a graph that is being rebuilt, and keeps count of each node's readers in it."""

    def __init__(
        self, nodes: Sequence[Node], outputs: Sequence[Symbol], inputs: Sequence[Symbol]
    ) -> None:
        self.constants = Constants()
        reads = itertools.chain(outputs, *[node.inputs for node in nodes])
        self._readers = Counter([x._node for x in reads])
        self._outside = {x._node for x in inputs}

    def follow(self, node: Node, inputs: list[Symbol]) -> None:
        for old, new in zip(node.inputs, inputs):
            if old._node is not new._node and old._node in self._readers:
                self._readers[new._node] += self._readers.pop(old._node)

    def replace(self, node: Node, inputs: list[Symbol], rules: list[Rule]) -> list[Symbol] | None:
        root = Symbol(Node(node.op, tuple(inputs), node.specs, node.name))
        for rule in rules:
            for match in self._matches(rule.pattern, root, _Match()):
                if not (rule.allows_readers or self._is_closed(match, root._node)):
                    continue
                y = match.call(rule.replacement) if match.call(rule.when) else None
                if y is not None and y._spec == root._spec:
                    self._recount(node, root._node, y)
                    return [y]
        return None

    def _is_closed(self, match: _Match, root: Node) -> bool:
        """Whether nothing will need the values within."""
        reads = [x._node for node in match.nodes for x in node.inputs]
        inner = match.nodes - {root}
        kept = (x._node for x in match.bound.values() if isinstance(x, Symbol))
        return inner.isdisjoint(kept) and all(self._readers[n] == reads.count(n) for n in inner)

    def _recount(self, old: Node, root: Node, replacement: Symbol) -> None:
        self._readers[replacement._node] += self._readers.pop(old)
        made = [replacement._node] if replacement._node.serial > root.serial else []
        while made:
            for x in made.pop().inputs:
                self._readers[x._node] += 1
                if self._readers[x._node] == 1 and x._node.serial > root.serial:
                    made.append(x._node)
        unread = [root]
        while unread:
            for x in unread.pop().inputs:
                self._readers[x._node] -= 1
                if not self._readers[x._node] and x._node not in self._outside:
                    unread.append(x._node)

    def _matches(self, pattern: Symbol, y: Symbol, match: _Match) -> Iterator[_Match]:
        """Each way to extend `match` so that `pattern` gives `y`."""
        meant, parts, node = pattern._node.op, pattern._node.inputs, y._node
        assert meant is not None
        if isinstance(meant, _Wildcard):
            value = number_in(y) if meant.is_number else y
            is_wanted = meant.is_constant is None or meant.is_constant == (y in self.constants)
            if value is not None and is_wanted:
                yield from match.binding(meant.label, value)
        elif isinstance(meant, WeakScalar):
            if _amount_to([(y, 1)], meant.value.real, _SUM, y.dtype):
                yield match
        elif isinstance(meant, _Either):
            for part in parts:
                yield from self._matches(part, y, match)
        elif node.op is None or node in self._outside:
            return
        elif isinstance(meant, _Operator):
            has_inputs = len(node.inputs) == len(parts) or (
                meant.is_open and len(node.inputs) > len(parts)
            )
            if isinstance(node.op, meant.classes) and has_inputs and meant.where(node.op):
                for each in match.covering(node).binding(meant.label, node):
                    yield from self._all_match(parts, node.inputs, each)
        elif group := _group_of(pattern._node):
            if _group_of(node) is group and dtypes.is_floating(y.dtype):
                yield from self._group_matches(pattern._node, y, group, match)
        elif _is_like(node.op, meant, y.dtype) and len(node.inputs) == len(parts):
            yield from self._all_match(parts, node.inputs, match.covering(node))

    def _all_match(
        self, patterns: Sequence[Symbol], values: Sequence[Symbol], match: _Match
    ) -> Iterator[_Match]:
        if not patterns:
            yield match
            return
        for each in self._matches(patterns[0], values[0], match):
            yield from self._all_match(patterns[1:], values[1:], each)

    def _group_matches(
        self, pattern: Node, y: Symbol, group: _Group, match: _Match
    ) -> Iterator[_Match]:
        wanted, total = _flattened(pattern)
        patterns, count, dtype = [x for x, _ in wanted], len(wanted), y.dtype
        most = count if total is None else count + _MOST_NUMBERS
        for operands, nodes in self._splits(y._node, 1, group, most):
            kinds = tuple([_kind(x._node.op) for x, _ in operands])
            if not all(_is_among(x._node, kinds) for x in patterns):
                continue
            # Where there is a choice, the first operand of the pattern takes the latest value.
            operands.sort(key=lambda operand: -operand[0]._node.serial)
            for places in itertools.permutations(range(len(operands)), count):
                chosen = [operands[place] for place in places]
                if any(a[1] != b[1] or a[0].dtype != dtype for a, b in zip(chosen, wanted)):
                    continue
                others = [each for place, each in enumerate(operands) if place not in places]
                if total is None or _amount_to(others, total, group, dtype):
                    values = [x for x, _ in chosen]
                    yield from self._all_match(patterns, values, match.covering(*nodes))

    def _splits(
        self, node: Node, sign: int, group: _Group, most: int
    ) -> Iterator[tuple[list[_Operand], list[Node]]]:
        """Each way to write it in at most so many operands, with the nodes that this spans."""

        def ways(x: Symbol, sign: int, most: int) -> Iterator[tuple[list[_Operand], list[Node]]]:
            yield [(x, sign)], []
            is_inner = most > 1 and _group_of(x._node) is group and x._node not in self._outside
            if is_inner and x.dtype == Symbol(node).dtype:
                yield from self._splits(x._node, sign, group, most)

        a, b = _operands(node, sign)
        for left, first in ways(*a, most - 1):
            for right, second in ways(*b, most - len(left)):
                yield left + right, [node, *first, *second]
