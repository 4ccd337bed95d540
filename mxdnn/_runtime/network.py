"""What a Model runs: named inputs, outputs and parameters, and a way to build their graph."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._array.layout_array import LayoutArray
from .._array.protocols import readable
from .._ir import dtypes
from .._ir.dim import UnknownSize, dim
from .._ir.graph import Graph
from .._ir.guards import Guards, conditionally, guarding
from .._ir.immutable import immutable
from .._ir.node import Macro, Node
from .._ir.op import FLOAT32, DType, Spec
from .._ir.symbol import Symbol, lift, placeholder, trace, variable
from .._native.array import as_array
from .._native.errors import Error, ParameterError, blame, listed
from .._passes.pipeline import fuse_idioms
from .._passes.value_ids import forget_names
from .batches import refuse_merged_batch
from .program import canonical
from .trainable import Sources, differentiating, tracking


class Port(NamedTuple):
    """An input of a network, or what its file declares of an output."""

    name: str
    dtype: DType | None = FLOAT32
    """What inputs are cast to. With None, floats and bytes become float32, and the rest stay."""
    shape: tuple[int | None, ...] | None = None
    """What the file says, if anything, with None for a free axis. It is a hint, not a limit."""
    axis_names: tuple[str | None, ...] = ()
    """What the file calls its free axes, as far as it does."""
    has_channels: bool = True
    """Whether axis 1 holds channels, which a saved model fixes, and not a length or a batch."""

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
    lists_its_arrays: ClassVar[bool] = True
    """Whether `params` has every array that a caller can hold and that the graph may read."""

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
        with tracking(None):  # the graph is kept, and outlives any differentiation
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
                f"the model's inputs are {listed(port.name for port in self.inputs)}, "
                f"but it was given {len(inputs)} by position and {listed(named)} by name"
            )
        return arguments

    def returns_tuple(self, inputs: Mapping[Port, Any]) -> bool:
        """Whether the call that has just given one result for `inputs` wraps it in a tuple."""
        return False

    def inline(self, inputs: Mapping[Port, Any]) -> list[Symbol]:
        """The outputs as part of another graph."""
        return self._inline(inputs, differentiating.get())[0]

    def inline_if_differentiated(self, inputs: Mapping[Port, Any]) -> list[Symbol] | None:
        """For inputs that are arrays: the outputs, if they depend on what is differentiated for."""
        if (sources := differentiating.get()) is None:
            return None
        sources.calls_a_model = True
        if self.lists_its_arrays and not any(map(sources.holds, self.params.values())):
            return None
        outputs, is_connected = self._inline(inputs, sources)
        return outputs if is_connected else None

    def _inline(
        self, inputs: Mapping[Port, Any], sources: Sources | None
    ) -> tuple[list[Symbol], bool]:
        for port, value in inputs.items():
            if not isinstance(value, Symbol):
                port.array_of(value)
        values = [lift(value) for value in (*inputs.values(), *self.params.values())]
        whole = _Whole(self, tuple(inputs), tuple(self.params), len(self.outputs))
        if not all(symbol._spec for symbol in values):
            return trace(whole, values), False
        if sources is None:
            return list(whole.results(values)), False
        build, given = partial(whole.results, values), values[: len(inputs)]
        return sources.connect(build, given, self.params, is_compiled=not self.lists_its_arrays)

    def symbol(self) -> Symbol:
        """The whole network as one node, over a variable for each input and parameter."""
        leaves = [variable(port.name) for port in self.inputs]
        leaves += [
            Symbol(Node(None, name=n, data=a, is_variable=True)) for n, a in self.params.items()
        ]
        whole = _Whole(self, self.inputs, tuple(self.params), len(self.outputs))
        return Symbol(Node(whole, tuple(leaves)), None if len(self.outputs) > 1 else 0)


@immutable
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
