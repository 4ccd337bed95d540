"""What a Model runs: named inputs, outputs and parameters, and a way to build their graph."""

import inspect
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._array.layout_array import LayoutArray
from .._array.protocols import readable
from .._ir import dtypes
from .._ir.dim import UnknownSize, dim
from .._ir.graph import Graph
from .._ir.guards import Guards, conditionally, guarding
from .._ir.node import Macro, Node
from .._ir.op import FLOAT32, DType, Spec
from .._ir.symbol import Symbol, lift, placeholder, trace, variable
from .._native.array import as_array
from .._native.errors import Error, ParameterError, blame
from .._passes.idioms import fuse_idioms
from .._passes.value_ids import forget_names
from .arrays import held
from .batches import refuse_merged_batch
from .program import canonical, with_arrays


class Port(NamedTuple):
    """An input of a network, or what its file declares of an output."""

    name: str
    dtype: DType | None = FLOAT32
    """What inputs are cast to. With None, floats and bytes become float32, and the rest stay."""
    shape: tuple[int | None, ...] | None = None
    """What the file says, if anything, with None for a free axis. It is a hint, not a limit."""
    is_static: bool = False
    """Whether its values decide shapes. It is then traced as a leaf with `data`, once for each."""
    axis_names: tuple[str | None, ...] = ()
    """What the file calls its free axes, as far as it does."""

    def size_name(self, axis: int) -> str:
        return f"{self.name}.shape[{axis}]"

    def declared_spec(self) -> Spec | None:
        """With a named size for each free axis."""
        if self.shape is None:
            return None
        sizes = (dim(self.size_name(a)) if n is None else n for a, n in enumerate(self.shape))
        return Spec(tuple(sizes), self.accepts(FLOAT32))

    def freed(self, spec: Spec) -> Spec:
        """With a named size for each axis, but for those that have the size that the file fixes."""
        if self.is_static:
            return spec
        is_declared = self.shape is not None and len(self.shape) == spec.ndim
        declared = self.shape if self.shape and is_declared else (None,) * spec.ndim
        sizes = enumerate(zip(spec.shape, declared))
        return spec._replace(
            shape=tuple(n if n == m else dim(self.size_name(a)) for a, (n, m) in sizes)
        )

    def accepts(self, dtype: DType) -> DType:
        if self.dtype is not None:
            return self.dtype
        return FLOAT32 if dtypes.is_floating(dtype) or dtype == np.uint8 else dtype

    def array_of(self, value: Any) -> Any:
        """An argument as an array, unless a cast to the port's integer type would change it."""
        try:
            array = as_array(value)
            if self.dtype is not None and self.dtype.kind in "iu":
                _require_exact(array, self.dtype)
        except Error as error:
            blame(error, f"input {self.name!r}")
            raise
        return array


def _require_exact(array: Any, dtype: DType) -> None:
    if dtypes.holds(dtype, array.dtype):
        return
    values = readable(array)
    with np.errstate(invalid="ignore"):
        changed = values.real.astype(dtype) != values
    if changed.any():
        raise ParameterError(
            f"it has the value {values[changed][0]!s}, which the model's type {dtype} cannot hold; "
            "round, clip or scale the values first"
        )


class Network:
    """Importers subclass it, and translate their file in `trace` with mxdnn's own operators."""

    inputs: tuple[Port, ...] = ()
    outputs: tuple[str, ...] = ()
    internals: tuple[str, ...] = ()
    """The names that `load` takes as `outputs`."""
    params: dict[str, LayoutArray]
    metadata: dict[str, str]
    properties: Mapping[str, Any] = MappingProxyType({})
    """What else an ONNX file says of itself, such as its `doc_string`."""
    takes_free_sizes: ClassVar[bool] = True
    """Whether `trace` takes symbols whose sizes are Dims, so that one graph serves all sizes."""

    @property
    def declared_inputs(self) -> tuple[Port, ...]:
        """With the file's own types, where those are not the ones that it computes in."""
        return self.inputs

    @property
    def declared_outputs(self) -> tuple[Port, ...]:
        return tuple(Port(name, None) for name in self.outputs)

    def graph(self, inputs: Mapping[Port, Symbol]) -> Graph:
        """Plain, named operators on `inputs` and on the network's own parameters."""
        values = {name: lift(array, name) for name, array in self.params.items()}
        values |= {port.name: x.astype(port.accepts(x.dtype)) for port, x in inputs.items()}
        variables = tuple(x for x in inputs.values() if x._node.is_variable)
        return Graph(variables, tuple(canonical(self.outputs_for(values))))

    def declared_graph(self, ports: Sequence[Port] | None = None) -> Graph:
        """The graph for the shapes that the file declares, unless it needs to know a free size."""
        inputs = {}
        for port in self.inputs if ports is None else ports:
            if (spec := port.declared_spec()) is None:
                raise UnknownSize(f"the file does not say how many axes input {port.name!r} has")
            inputs[port] = placeholder(spec, port.name)
        with guarding(Guards()):
            return self.graph(inputs)

    def trace(self, values: Mapping[str, Symbol]) -> Sequence[Symbol]:
        """The outputs, given a symbol of known shape for each input and each parameter."""
        raise NotImplementedError

    def outputs_for(self, values: Mapping[str, Symbol]) -> Sequence[Symbol]:
        """`trace`, unless the file fixes another batch size and relies on it."""
        outputs = self.trace(values)
        stand_ins = {}
        for port in self.inputs:
            x, declared = values.get(port.name), port.shape or ()
            if (
                x is not None
                and x.ndim == len(declared) > 1
                and declared[0] not in (None, x.shape[0])
            ):
                spec = Spec((declared[0] or 0, *x.shape[1:]), x.dtype)
                stand_ins[port.name] = placeholder(spec, port.name)
        if stand_ins:
            intended: Sequence[Symbol] = ()
            with suppress(Error), conditionally():
                intended = self.trace({**values, **stand_ins})
            name = next(iter(stand_ins))
            batches = values[name].shape[0], stand_ins[name].shape[0]
            refuse_merged_batch(outputs, intended, name, *batches)
        return outputs

    def arrange(self, inputs: Sequence[Any], named: Mapping[str, Any]) -> dict[Port, Any]:
        """A call's arguments by port."""
        arguments = dict(zip(self.inputs, inputs))
        if named:
            arguments |= {
                port: named[port.name] for port in self.inputs[len(inputs) :] if port.name in named
            }
        if not len(arguments) == len(self.inputs) == len(inputs) + len(named):
            raise ParameterError(
                f"the model's inputs are {[port.name for port in self.inputs]}, "
                f"but it was given {len(inputs)} by position and {list(named)} by name"
            )
        return arguments

    def returns_tuple(self, inputs: Mapping[Port, Any]) -> bool:
        """Whether the call that has just given one result for `inputs` wraps it in a tuple."""
        return False

    def inline(self, inputs: Mapping[Port, Any]) -> list[Symbol]:
        """The outputs as part of another graph."""
        for port, value in inputs.items():
            if not isinstance(value, Symbol):
                port.array_of(value)
        values = [lift(value) for value in (*inputs.values(), *self.params.values())]
        whole = _Whole(self, tuple(inputs), tuple(self.params), len(self.outputs))
        if all(symbol._spec for symbol in values):
            return list(whole.results(values))
        return trace(whole, values)

    def symbol(self) -> Symbol:
        """The whole network as one node, over a variable for each input and parameter."""
        leaves = [variable(port.name) for port in self.inputs]
        leaves += [
            Symbol(Node(None, name=n, data=a, is_variable=True)) for n, a in self.params.items()
        ]
        whole = _Whole(self, self.inputs, tuple(self.params), len(self.outputs))
        return Symbol(Node(whole, tuple(leaves)), None if len(self.outputs) > 1 else 0)


@dataclass(frozen=True)
class _Whole(Macro):
    name = "model"
    names_its_errors = True

    network: Network
    ports: tuple[Port, ...]
    params: tuple[str, ...]
    count: int

    @property
    def output_count(self) -> int:
        return self.count

    def expand(self, *inputs: Symbol) -> Sequence[Symbol]:
        results = self.results(inputs)
        if len(results) != self.count:
            raise ParameterError(
                f"the model has {len(results)} outputs, but its symbol was made with {self.count}; "
                "call a compiled function once before giving it variables"
            )
        return results

    def results(self, inputs: Sequence[Symbol]) -> Sequence[Symbol]:
        values = {port.name: x.astype(port.accepts(x.dtype)) for port, x in zip(self.ports, inputs)}
        values |= dict(zip(self.params, inputs[len(self.ports) :]))
        # In the graph around it, gradients would read an idiom's inner values.
        outputs = fuse_idioms(self.network.outputs_for(values), [*values.values()])
        forget_names(outputs, [*values.values()])
        return outputs


class PythonFunction(Network):
    """A Python function. Its parameters and outputs are known once it is traced."""

    takes_free_sizes = False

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
        returned = self.fn(*positional, **named)
        is_tuple = isinstance(returned, list | tuple)
        results = [lift(item) for item in (returned if is_tuple else [returned])]
        self._note_outputs(inputs, len(results), is_tuple)
        return self._over_parameters(results, values)

    def _over_parameters(self, outputs: list[Symbol], values: Mapping[str, Symbol]) -> list[Symbol]:
        """Names the arrays that the first trace closes over, and puts `values` in their place."""
        is_first = not self.params
        names = {id(array): name for name, array in self.params.items()}

        def parameter(leaf: Node) -> Any:
            array = self._held(leaf.data)
            if not array.ndim and array is not leaf.data:
                return array.to_numpy()  # a number, which becomes a literal
            if is_first and array.ndim and id(array) not in names:
                names[id(array)] = f"param{len(names)}"
                self.params[names[id(array)]] = array
            name = names.get(id(array), "")
            return values[name] if name in values else lift(array, name or None)

        return with_arrays(outputs, parameter)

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
