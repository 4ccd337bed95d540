"""A Python function as a Network, which is what `compile` makes."""

import inspect
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from .._array.layout_array import LayoutArray
from .._ir.compiling import is_compiling
from .._ir.node import Node
from .._ir.symbol import Symbol, lift
from .._ir.walk import rewrite
from .._native.errors import ParameterError
from .arrays import held, identity
from .network import Network, Port


class PythonFunction(Network):
    """A Python function. Its parameters and outputs are known once it is traced."""

    takes_free_sizes = False
    lists_its_arrays = False

    def __init__(self, fn: Callable[..., Any]) -> None:
        self.fn, self.params, self.metadata, self.outputs = fn, {}, {}, ("output",)
        try:
            self._signature = inspect.signature(fn)
        except ValueError:  # a built-in
            self._signature = inspect.signature(lambda *inputs: None)
        required = (
            name
            for name, parameter in self._signature.parameters.items()
            if parameter.default is parameter.empty
            and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        )
        self.inputs = tuple(Port(name, None) for name in required)
        self._wraps: bool | None = None
        """Whether the first trace that gave one result gave it in a tuple."""
        self._exceptions: set[Hashable] = set()
        """The inputs for which that is the other way round."""
        self._copies: dict[Hashable, tuple[Any, LayoutArray]] = {}

    def returns_tuple(self, inputs: Mapping[Port, Any]) -> bool:
        if not self._exceptions:
            return bool(self._wraps)
        key = _call_key({port.name: x for port, x in inputs.items()})
        return bool(self._wraps) != (key in self._exceptions)

    def _note_outputs(self, inputs: Mapping[str, Symbol], count: int, is_tuple: bool) -> None:
        """A plan that is used again cannot tell in which form the function gave its result."""
        self.outputs = tuple(f"output{n}" for n in range(count)) if is_tuple else ("output",)
        if count == 1 and self._wraps is None:
            self._wraps = is_tuple
        elif count == 1 and is_tuple != self._wraps:
            self._exceptions.add(_call_key(inputs))

    def arrange(self, inputs: Sequence[Any], named: Mapping[str, Any]) -> dict[Port, Any]:
        if not named and len(inputs) == len(self.inputs):
            return dict(zip(self.inputs, inputs))
        try:
            bound = self._signature.bind(*inputs, **named)
        except TypeError as error:
            raise ParameterError(f"the model's inputs are {self._signature}: {error}") from None
        arguments: dict[str, Any] = {}
        for name, value in bound.arguments.items():
            kind = self._signature.parameters[name].kind
            if kind is inspect.Parameter.VAR_POSITIONAL:
                arguments |= {f"{name}.{position}": item for position, item in enumerate(value)}
            else:
                arguments |= value if kind is inspect.Parameter.VAR_KEYWORD else {name: value}
        return {Port(name, None): value for name, value in arguments.items()}

    def trace(self, values: Mapping[str, Symbol]) -> Sequence[Symbol]:
        inputs = {name: value for name, value in values.items() if name not in self.params}
        positional, named = [], dict(inputs)
        for name, parameter in self._signature.parameters.items():
            if parameter.kind is parameter.VAR_POSITIONAL:
                positional += [named.pop(key) for key in list(named) if key.startswith(f"{name}.")]
            elif name in named and parameter.kind is not parameter.KEYWORD_ONLY:
                positional.append(named.pop(name))
            else:
                break
        token = is_compiling.set(True)
        try:
            returned = self.fn(*positional, **named)
        finally:
            is_compiling.reset(token)
        is_tuple = isinstance(returned, list | tuple)
        results = [lift(item) for item in (returned if is_tuple else [returned])]
        self._note_outputs(inputs, len(results), is_tuple)
        return self._over_parameters(results, values)

    def _over_parameters(self, outputs: list[Symbol], values: Mapping[str, Symbol]) -> list[Symbol]:
        """Names the arrays that the first trace closes over, and puts `values` in their place."""
        is_first = not self.params
        names = {identity(array): name for name, array in self.params.items()}

        def parameter(leaf: Node) -> Any:
            array = self._held(leaf.data)
            if not array.ndim and array is not leaf.data:
                return array.to_numpy()  # a number, which becomes a literal
            key = identity(array)  # `w.T` is another object in each trace
            if is_first and array.ndim and key not in names:
                names[key] = f"param{len(names)}"
                self.params[names[key]] = array
            if (name := names.get(key)) is None:
                return lift(array)
            return values[name] if name in values else lift(self.params[name], name)

        def rule(node: Node, _: list[Symbol]) -> list[Symbol] | None:
            return None if node.op or node.is_variable else [lift(parameter(node), node.name)]

        # In a graph around it, what leads to the inputs is not the function's.
        return rewrite(outputs, rule, replaced={x: x for x in values.values()})

    def _held(self, value: Any) -> LayoutArray:
        """One copy for every trace, so that they agree and share the packed weights."""
        if not isinstance(value, np.ndarray):
            return held(value)
        key = value.ctypes.data, value.shape, value.strides, value.dtype
        if key not in self._copies or self._copies[key][0]() is None:
            owner = value.base if isinstance(value.base, np.ndarray) else value
            myself = weakref.ref(self)

            def forget(_: object) -> None:
                if (function := myself()) is not None:
                    function._copies.pop(key, None)

            self._copies[key] = weakref.ref(owner, forget), held(value)
        return self._copies[key][1]


def _call_key(inputs: Mapping[str, Any]) -> Hashable:
    """The names, shapes and types that a function sees."""
    specs = {name: lift(x)._spec for name, x in inputs.items()}
    return frozenset(
        (name, spec and (spec.shape, Port(name, None).accepts(spec.dtype)))
        for name, spec in specs.items()
    )
