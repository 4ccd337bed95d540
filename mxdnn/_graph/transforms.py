"""`vjp` and `value_and_grad`.

The function is traced on every call, which is cheap, so it may close over anything and branch on
shapes. Planning is what costs, and plans are found again by the structure of the trace.
"""

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from .._compile import dtypes
from .._native.array import as_array
from .._native.errors import ParameterError, ShapeError
from .._native.layout import Desc
from .._native.plan import Cache
from .._native.runtime import conditions
from .._ops.copy import Copy
from .fusion import unfuse
from .gradients import filled, gradients
from .node import Node
from .program import Program, canonical, updates
from .symbol import Symbol, lift, placeholder, spec_of, trace
from .tape import Tape
from .walk import ordered, rewrite

_PLAN_LIMIT = 32
_planned = Cache(_PLAN_LIMIT)


def _flatten(tree: Any) -> list[Any]:
    if isinstance(tree, dict | list | tuple):
        return [
            leaf
            for part in (tree.values() if isinstance(tree, dict) else tree)
            for leaf in _flatten(part)
        ]
    return [] if tree is None else [tree]


def _unflatten(tree: Any, leaves: Iterator[Any]) -> Any:
    if isinstance(tree, dict):
        return {key: _unflatten(part, leaves) for key, part in tree.items()}
    if isinstance(tree, list | tuple):
        parts = [_unflatten(part, leaves) for part in tree]
        return getattr(tree, "_make", type(tree))(parts)
    return None if tree is None else next(leaves)


class _Trace:
    """One run of a function on symbols, some of which are the sources of gradients."""

    def __init__(
        self, name: str, fn: Callable[..., Any], arguments: Any, rest: Sequence[Any] = ()
    ) -> None:
        if not callable(fn):
            raise ParameterError(f"{name}: fn is a {type(fn).__name__}, expected a function")
        self.sources = [self._source(name, item) for item in _flatten(arguments)]
        self.returned = fn(*_unflatten(arguments, iter(self.sources)), *rest)
        self.outputs = [lift(item) for item in _flatten(self.returned)]
        if not self.outputs:
            raise ParameterError(f"{name}: fn returned {self.returned!r}, expected arrays")
        self._nodes = ordered([*self.sources, *self.outputs])
        self.is_nested = any(node.op is None and node.data is None for node in self._nodes)

        # Each array is a variable of the plan, so that the next call may bring another.
        own = {symbol._node for symbol in self.sources}
        slots: dict[Hashable, int] = {}
        self._slots: dict[Node, int] = {}
        self.arrays: list[Any] = []
        for node in self._nodes:
            if node.op is None and node.data is not None:
                self._slots[node] = slots.setdefault(
                    node if node in own else id(node.data), len(slots)
                )
                if len(slots) > len(self.arrays):
                    self.arrays.append(as_array(node.data))
        self.descs: tuple[Desc, ...] = tuple(array._operand_desc() for array in self.arrays)

    @staticmethod
    def _source(name: str, item: Any) -> Symbol:
        # A copy has a node of its own, apart from any other use of the same symbol.
        source = trace(Copy(), [item])[0] if isinstance(item, Symbol) else lift(item)
        if not dtypes.is_floating(source.dtype):
            raise ParameterError(
                f"{name}: an argument has dtype {source.dtype}, which has no gradient"
            )
        return source

    def key(self) -> Hashable:
        numbers = {node: number for number, node in enumerate(self._nodes)}

        def places(symbols: Sequence[Symbol]) -> Hashable:
            return tuple([(numbers[symbol._node], symbol._output) for symbol in symbols])

        structure = tuple([(n.op or self._slots[n], places(n.inputs)) for n in self._nodes])
        return structure, places(self.sources), places(self.outputs), self.descs, conditions()

    def over_variables(self) -> tuple[list[Symbol], list[Symbol], list[Symbol]]:
        """The outputs, the variables that stand for `arrays`, and the sources among those."""
        variables = [placeholder(spec_of(array)) for array in self.arrays]
        outputs = rewrite(
            self.outputs, lambda node, _: None if node.op else [variables[self._slots[node]]]
        )
        return (
            canonical(outputs),
            variables,
            [variables[self._slots[s._node]] for s in self.sources],
        )

    def symbolic(self) -> tuple[list[Symbol], list[Symbol]]:
        """The outputs and the sources, as part of a graph that someone else is tracing."""
        both = unfuse([*self.outputs, *self.sources])
        return both[: len(self.outputs)], both[len(self.outputs) :]


def vjp(fn: Callable[..., Any], *args: Any) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """`fn(*args)`, and a function from that result's gradient to one gradient for each argument.

    Arguments and results are arrays, or lists, tuples and dicts of them.
    """
    traced = _Trace("vjp", fn, args)
    if traced.is_nested:
        outputs, sources = traced.symbolic()

        def pull(seeds: list[Any]) -> list[Any]:
            return gradients(outputs, [lift(seed) for seed in seeds], sources)

        results: list[Any] = traced.outputs
    else:
        key = vjp, traced.key()
        tape: Tape = _planned.get(key) or _planned.put(key, _record(traced))
        results, saved = tape.forward(traced.arrays)

        def pull(seeds: list[Any]) -> list[Any]:
            return tape.backward(saved, seeds, "pullback: dy")

    is_tree = isinstance(traced.returned, dict | list | tuple)
    shapes = _unflatten(args, iter(traced.sources))
    order = list(traced.returned) if isinstance(traced.returned, dict) else None

    def pullback(dy: Any) -> tuple[Any, ...]:
        if order is not None and isinstance(dy, dict):
            dy = [dy[key] for key in order]
        seeds = _flatten(dy) if is_tree else [dy if isinstance(dy, Symbol) else as_array(dy)]
        return tuple(_unflatten(shapes, iter(pull(seeds))))

    return _unflatten(traced.returned, iter(results)), pullback


def _record(traced: _Trace) -> Tape:
    outputs, variables, sources = traced.over_variables()
    return Tape(
        outputs, variables, traced.descs, sources, changes=updates(outputs), copies_variables=True
    )


def value_and_grad(fn: Callable[..., Any]) -> Callable[..., tuple[Any, Any]]:
    """Turns `fn(params, *rest)`, which returns a scalar, into one that gives its gradients too.

    `params` is an array, or a list, tuple or dict of them, and the gradients come in the same form.
    `rest` reaches `fn` as it is. Both passes run as one plan, which is made once.
    """
    if not callable(fn):
        raise ParameterError(f"value_and_grad: fn is a {type(fn).__name__}, expected a function")

    @functools.wraps(fn)
    def differentiated(params: Any, /, *rest: Any, **named: Any) -> tuple[Any, Any]:
        traced = _Trace("value_and_grad", functools.partial(fn, **named), (params,), rest)
        if len(traced.outputs) != 1 or traced.outputs[0].size != 1:
            shapes = ", ".join(str(symbol.shape) for symbol in traced.outputs)
            raise ShapeError(f"value_and_grad: fn returned shape {shapes}, expected one scalar")
        if traced.is_nested:
            loss, *grads = _with_gradients(*traced.symbolic())
        else:
            key = value_and_grad, traced.key()
            loss, *grads = (_planned.get(key) or _planned.put(key, _plan_step(traced))).run(
                traced.arrays
            )
        return loss, _unflatten(params, iter(grads))

    return differentiated


def _with_gradients(outputs: list[Symbol], sources: list[Symbol]) -> list[Symbol]:
    return [*outputs, *gradients(outputs, [filled(outputs[0], 1)], sources)]


def _plan_step(traced: _Trace) -> Program:
    outputs, variables, sources = traced.over_variables()
    return Program(
        _with_gradients(outputs, sources), variables, traced.descs, changes=updates(outputs)
    )
