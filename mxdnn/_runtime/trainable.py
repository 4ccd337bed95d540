"""Connects a model's parameters to the differentiation that they were passed to.

A model holds its arrays itself, so its graph does not know the symbols that `value_and_grad` made
for them. They are matched by their memory, which also finds views such as `w.T`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._ir.graph import Dynamic, varies
from .._ir.node import Node
from .._ir.op import Data, Op
from .._ir.symbol import Symbol, lift, trace
from .._ir.walk import ordered, rewrite
from .._native.array import Array
from .._native.buffer import Reads
from .._native.errors import ParameterError, UnsupportedError
from .._ops.batch_norm import BatchNorm
from .._ops.copy import Copy
from .arrays import identity, root_of


class _Source(NamedTuple):
    array: Array
    symbol: Symbol


class Sources:
    """The arguments that a function is being differentiated for."""

    def __init__(self, symbols: Sequence[Symbol]) -> None:
        self.calls_a_model = self.has_parameters = False
        """Whether the function has called a model, and whether one held any of the arguments."""
        self._outer = differentiating.get()
        self._by_root: dict[int, list[_Source]] = defaultdict(list)
        for symbol in symbols:
            if isinstance(array := _leaf_of(symbol).data, Array):
                self._by_root[root_of(array)].append(_Source(array, symbol))

    def holds(self, array: Array) -> bool:
        """Whether it may share elements with an argument, here or in a differentiation around."""
        return root_of(array) in self._by_root or bool(self._outer and self._outer.holds(array))

    def connect(
        self,
        build: Callable[[], Sequence[Symbol]],
        inputs: Sequence[Symbol],
        params: Mapping[str, Array],
        *,
        is_compiled: bool,
    ) -> tuple[list[Symbol], bool]:
        """The graph that a model builds on `inputs`, and whether any argument is now part of it."""
        with tracking(None), Reads() as reads:
            outputs = build()
        reads.pass_on()
        self._require_unread(reads)
        self.calls_a_model = True
        self.has_parameters |= any(map(self.holds, params.values()))
        nodes = ordered(outputs, until=set(inputs).__contains__)
        self._require_outside_control_flow(nodes, params)
        leaves = list(filter(_is_array, nodes))
        if is_compiled:
            self._require_lasting(params, [leaf.data for leaf in leaves])
        stand_ins = {leaf: x for leaf in leaves if (x := self._symbol_for(leaf.data)) is not None}
        if not stand_ins:
            return list(outputs), False

        def rule(node: Node, operands: list[Symbol]) -> list[Symbol] | None:
            if isinstance(node.op, BatchNorm) and any(map(varies, operands[3:])):
                return _through_statistics(node.op, *operands)
            return None

        replaced = {x: x for x in inputs} | {Symbol(leaf): x for leaf, x in stand_ins.items()}
        return rewrite(outputs, rule, replaced=replaced), True

    def _require_unread(self, reads: Reads) -> None:
        for (array, _), *_ in self._by_root.values():
            if array._buffer in reads:
                raise UnsupportedError(
                    f"the model computes on a parameter of shape {array.shape} with no symbol, as "
                    "in w * 2, so its gradient is lost. Pass the parameters to a plain function"
                )
        if self._outer:
            self._outer._require_unread(reads)

    def _require_outside_control_flow(
        self, nodes: Sequence[Node], params: Mapping[str, Array]
    ) -> None:
        """A subgraph holds its parameters itself, so no path of gradients would lead to them."""
        for leaf in (leaf for node in nodes for leaf in _arrays_within(node.op)):
            if self._symbol_for(leaf.data) is not None:
                name = next((repr(n) for n, a in params.items() if a is leaf.data), "a parameter")
                raise UnsupportedError(
                    f"the model uses {name} within an If or a Loop, which has no gradient. "
                    "Leave it out"
                )

    def _require_lasting(self, params: Mapping[str, Array], used: Sequence[Array]) -> None:
        """A compiled function's `params` also list the arrays that its first trace made."""
        roots, known = set(map(root_of, used)), set(map(root_of, params.values()))
        fresh = {array.shape for array in used if root_of(array) not in known}
        for name, array in params.items():
            if array.shape in fresh and self.holds(array) and root_of(array) not in roots:
                raise UnsupportedError(
                    f"the compiled function makes {name!r}, of shape {array.shape}, anew each time "
                    "that it is traced, so it has no gradient. Leave it out, or make it outside"
                )

    def _symbol_for(self, array: Array) -> Symbol | None:
        """The array in terms of the arguments, or None if it shares no element with them."""
        outer = self._outer._symbol_for(array) if self._outer else None
        if not (related := self._by_root.get(root_of(array))):
            return outer
        if outer is not None and not all(x._node.op for _, x in related):
            raise UnsupportedError(
                "two differentiations, one within the other, were given a model's parameter. "
                "Give the inner one the outer one's argument"
            )
        same = [x for held, x in related if identity(held) == identity(array)]
        if len(same) > 1:
            raise ParameterError(f"a model's parameter of shape {array.shape} is passed twice")
        return same[0] if same else _as_view(array, related)


differentiating: ContextVar[Sources | None] = ContextVar("mxdnn.differentiating", default=None)


@contextmanager
def tracking(sources: Sources | None) -> Iterator[None]:
    token = differentiating.set(sources)
    try:
        yield
    finally:
        differentiating.reset(token)


def _leaf_of(symbol: Symbol) -> Node:
    node = symbol._node
    while isinstance(node.op, Copy):
        node = node.inputs[0]._node
    return node


def _is_array(node: Node) -> bool:
    return not node.is_variable and isinstance(node.data, Array)


def _arrays_within(op: Op | None) -> Iterator[Node]:
    """Those that its subgraphs hold, at any depth."""
    for subgraph in op.subgraphs if isinstance(op, Dynamic) else ():
        for node in subgraph.nodes:
            yield from [node] if _is_array(node) else _arrays_within(node.op)


def overlap(a: Array, b: Array) -> bool:
    """For two views of one array."""
    return bool(np.isin(_positions(a), _positions(b)).any())


def _as_view(array: Array, sources: Sequence[_Source]) -> Symbol | None:
    offset, strides = array._view
    axes = list(zip(array.shape, strides))
    for held, x in sources:
        own = list(zip(held.shape, held._view[1]))
        if held._view[0] == offset and sorted(own) == sorted(axes) and len(set(own)) == len(own):
            return x.transpose([own.index(axis) for axis in axes])
        reshaped = held._reshape(array.shape) if held.size == array.size else None
        if reshaped is not None and reshaped._view == array._view:
            return x.reshape(array.shape)

    result: Any = None
    wanted = _positions(array)
    for held, x in sources:
        positions = _positions(held).ravel()
        if (is_shared := np.isin(wanted, positions)).any():
            order = np.argsort(positions)
            indices = order.take(np.searchsorted(positions[order], wanted), mode="clip")
            result = np.where(is_shared, x.take(indices), lift(array) if result is None else result)
    return result  # type: ignore[no-any-return]


def _positions(array: Array) -> Data:
    """Where each element lies in the storage."""
    offset, strides = array._view
    steps = (n * stride for n, stride in zip(np.indices(array.shape, sparse=True), strides))
    return np.asarray(sum(steps, offset))


def _through_statistics(op: BatchNorm, x: Symbol, *vectors: Symbol) -> list[Symbol]:
    """A batch norm passes no gradient to its statistics, so they move into its scale and shift."""
    gamma, beta, mean, var = vectors
    scale = gamma / np.sqrt(var + op.eps)
    neutral = (lift(np.full(var.shape, value, var.dtype)) for value in (0, 1))
    return trace(replace(op, eps=0.0), [x, scale, beta - mean * scale, *neutral])
