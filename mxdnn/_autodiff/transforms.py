"""`vjp` and `value_and_grad`.

The function is traced on every call, which is cheap, so it may close over anything and branch on
shapes. Planning is what costs, and plans are found again by the structure of the trace.
"""

import functools
import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

from .._ir import dtypes
from .._ir.compiling import is_compiling
from .._ir.graph import Graph
from .._ir.node import Node
from .._ir.symbol import Symbol, lift, placeholder, spec_of, trace
from .._ir.walk import ordered, rewrite
from .._native.array import as_array
from .._native.errors import Error, ParameterError, ShapeError
from .._native.layout import Desc
from .._native.plan import Cache
from .._native.runtime import conditions
from .._ops.arguments import flag
from .._ops.copy import Copy
from .._ops.dropout import Seed
from .._runtime.program import Executable, Program, canonical, updates
from .._runtime.trainable import Sources, tracking
from .gradients import filled, gradients
from .tape import Tape, as_seeds

_PLAN_LIMIT = 32
_planned = Cache(_PLAN_LIMIT)


def _flatten(tree: Any) -> list[Any]:
    if isinstance(tree, Mapping):
        return _flatten(list(tree.values()))
    if isinstance(tree, list | tuple):
        return [leaf for part in tree for leaf in _flatten(part)]
    return [] if tree is None else [tree]


def _flatten_as(model: Any, tree: Any) -> list[Any]:
    """What `tree` holds in the place of each leaf of `model`, in the same order."""
    if isinstance(model, Mapping):
        if not isinstance(tree, Mapping) or tree.keys() != model.keys():
            raise ParameterError(f"pullback: dy must have a dict of {list(model)}, like the result")
        return _flatten_as(list(model.values()), [tree[key] for key in model])
    if isinstance(model, list | tuple):
        if not isinstance(tree, list | tuple) or len(tree) != len(model):
            raise ParameterError(f"pullback: dy must have a list of {len(model)}, like the result")
        return [leaf for pair in zip(model, tree) for leaf in _flatten_as(*pair)]
    return [] if model is None else [tree]


def _unflatten(tree: Any, leaves: Iterator[Any]) -> Any:
    if isinstance(tree, Mapping):
        return {key: _unflatten(part, leaves) for key, part in tree.items()}
    if isinstance(tree, list | tuple):
        parts = [_unflatten(part, leaves) for part in tree]
        return getattr(tree, "_make", type(tree))(parts)
    return None if tree is None else next(leaves)


class _Trace:
    """One run of a function on symbols, some of which are the sources of gradients."""

    def __init__(
        self, name: str, fn: Callable[..., Any], arguments: Any, *, has_aux: bool = False
    ) -> None:
        if not callable(fn):
            raise ParameterError(f"{name}: fn is a {type(fn).__name__}, expected a function")
        self.sources = [self._source(name, item) for item in _flatten(arguments)]
        with tracking(tracked := Sources(self.sources)):
            returned = fn(*_unflatten(arguments, iter(self.sources)))
        if has_aux and not (isinstance(returned, tuple | list) and len(returned) == 2):
            raise ParameterError(f"{name}: fn returned {returned!r:.80}, expected (loss, aux)")
        self.returned = returned[0] if has_aux else returned
        self.aux: Any = returned[1] if has_aux else None
        self.outputs = [lift(item) for item in _flatten(self.returned)]
        if not self.outputs:
            raise ParameterError(f"{name}: fn returned {self.returned!r}, expected arrays")
        own = {symbol._node for symbol in self.sources}
        is_apart = tracked.calls_a_model and not tracked.has_parameters
        if is_apart and own and own.isdisjoint(ordered(self.outputs)):
            raise ParameterError(
                f"{name}: the result depends on none of the arrays to differentiate for. "
                "A model uses its own, so pass those of model.params, and not copies"
            )
        self.outputs += [lift(item) for item in _flatten(self.aux) if isinstance(item, Symbol)]
        self._nodes = ordered([*self.sources, *self.outputs])
        self.is_nested = any(node.op for node in own) or any(
            (node.is_variable and node not in own)
            or (isinstance(node.op, Seed) and is_compiling.get())
            for node in self._nodes
        )
        """Whether it is part of a graph that someone else is tracing."""

        # Each array and each seed is a variable of the plan, so the next call may bring another.
        slots: dict[Hashable, int] = {}
        self._slots: dict[Node, int] = {}
        self.arrays: list[Any] = []
        for node in self._nodes:
            if node.op is None and node.data is not None:
                identity = node if node in own else id(node.data)
                if identity not in slots:
                    slots[identity] = len(self.arrays)
                    self.arrays.append(as_array(node.data))
                self._slots[node] = slots[identity]
            elif isinstance(node.op, Seed) and not self.is_nested:
                self._slots[node] = len(self.arrays)
                self.arrays.append(as_array(node.op.reference()))
        self.descs: tuple[Desc, ...] = tuple(array._operand_desc() for array in self.arrays)

    @staticmethod
    def _source(name: str, item: Any) -> Symbol:
        if isinstance(item, Symbol):
            (source,) = trace(Copy(), [item])  # a node apart from any other use of the symbol
        else:
            try:
                array = as_array(item)
            except Error as error:
                error.args = (f"{name}: {error}, or a list, tuple or dict of such arrays",)
                raise
            source = placeholder(spec_of(array), data=array)
        if not dtypes.is_floating(source.dtype):
            raise ParameterError(
                f"{name}: an argument has dtype {source.dtype}, which has no gradient"
            )
        return source

    def key(self) -> Hashable:
        numbers = {node: number for number, node in enumerate(self._nodes)}

        def places(symbols: Sequence[Symbol]) -> Hashable:
            return tuple([(numbers[symbol._node], symbol._output) for symbol in symbols])

        structure = tuple([(self._slots.get(n, n.op), places(n.inputs)) for n in self._nodes])
        return structure, places(self.sources), places(self.outputs), self.descs, conditions()

    def over_variables(self) -> tuple[list[Symbol], list[Symbol], list[Symbol]]:
        """The outputs, the variables that stand for `arrays`, and the sources among those."""
        variables = [placeholder(spec_of(array)) for array in self.arrays]
        leaves = {Symbol(node): variables[slot] for node, slot in self._slots.items()}
        outputs = rewrite(self.outputs, replaced=leaves)
        sources = [variables[self._slots[symbol._node]] for symbol in self.sources]
        return canonical(outputs), variables, sources


def vjp(fn: Callable[..., Any], *args: Any) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """`fn(*args)`, and a function from that result's gradient to one gradient for each argument.

    Arguments and results are arrays, or lists, tuples and dicts of them.
    """
    traced = _Trace("vjp", fn, args)
    if traced.is_nested:
        results, pull = traced.outputs, functools.partial(_pull_symbols, traced)
    else:
        key = vjp, traced.key()
        tape: Tape = _planned.get(key) or _planned.put(key, _record(traced))
        results, saved = tape.forward(traced.arrays)
        pull = functools.partial(tape.backward, saved)

    # Only the forms are kept, so that the pullback holds on to no array that it does not need.
    argument_form = _unflatten(args, itertools.count())
    result_form = _unflatten(traced.returned, itertools.count())
    specs = [spec_of(symbol) for symbol in traced.outputs]

    def pullback(dy: Any) -> tuple[Any, ...]:
        seeds = as_seeds(_flatten_as(result_form, dy), specs, "pullback: dy")
        return tuple(_unflatten(argument_form, iter(pull(seeds))))

    return _unflatten(result_form, iter(results)), pullback


def _pull_symbols(traced: _Trace, seeds: list[Any]) -> list[Symbol]:
    return gradients(traced.outputs, [lift(seed) for seed in seeds], traced.sources)


def _record(traced: _Trace) -> Tape:
    outputs, variables, sources = traced.over_variables()
    return Tape(
        outputs, variables, traced.descs, sources, changes=updates(outputs), copies_variables=True
    )


def value_and_grad(
    fn: Callable[..., Any], *, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """Turns `fn(params, *rest)`, which returns a scalar, into one that gives its gradients too.

    `params` is an array, or a list, tuple or dict of them, and the gradients come in the same form.
    `rest` reaches `fn` as it is. Both passes run as one plan, which is made once.
    A model's parameters get their gradients when `fn` calls the model. With `has_aux`, `fn` returns
    `(loss, aux)`, and the result is `((loss, aux), gradients)`.
    """
    if not callable(fn):
        raise ParameterError(f"value_and_grad: fn is a {type(fn).__name__}, expected a function")
    has_aux = flag("value_and_grad: has_aux", has_aux)

    @functools.wraps(fn)
    def differentiated(params: Any, /, *rest: Any, **named: Any) -> tuple[Any, Any]:
        traced = _Trace(
            "value_and_grad", lambda p: fn(p, *rest, **named), (params,), has_aux=has_aux
        )
        losses = traced.outputs[: len(_flatten(traced.returned))]
        if len(losses) != 1 or losses[0].size != 1:
            shapes = ", ".join(str(symbol.shape) for symbol in losses)
            hint = ". For (loss, aux), pass has_aux=True" * (len(losses) == 2 and not has_aux)
            raise ShapeError(
                f"value_and_grad: fn returned shape {shapes}, expected one scalar{hint}"
            )
        if traced.is_nested:
            results = iter(_with_gradients(traced.outputs, traced.sources))
        else:
            key = value_and_grad, traced.key()
            step: Executable = _planned.get(key) or _planned.put(key, _plan_step(traced))
            results = iter(step(traced.arrays))
        loss = next(results)
        leaves = [next(results) if isinstance(x, Symbol) else x for x in _flatten(traced.aux)]
        value = (loss, _unflatten(traced.aux, iter(leaves))) if has_aux else loss
        return value, _unflatten(params, results)

    return differentiated


def _with_gradients(outputs: list[Symbol], sources: list[Symbol]) -> list[Symbol]:
    """The outputs, then the first one's gradients."""
    return [*outputs, *gradients(outputs[:1], [filled(outputs[0], 1)], sources)]


def _plan_step(traced: _Trace) -> Executable:
    outputs, variables, sources = traced.over_variables()
    graph = Graph(tuple(variables), tuple(_with_gradients(outputs, sources)))
    return Program(graph, changes=updates(outputs)).bind(traced.descs)
