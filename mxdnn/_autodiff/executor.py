"""A graph bound to arrays by name, run forward and backward."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .._array.creation import zeros
from .._array.layout_array import LayoutArray
from .._ir import dtypes
from .._ir.dispatch import apply
from .._ir.graph import Graph
from .._ir.guards import provably
from .._ir.node import Node
from .._ir.op import FLOAT32, Shape, Spec
from .._ir.symbol import Symbol, implements, placeholder, spec_of
from .._ir.walk import ordered, specialize, variables
from .._native.array import as_array
from .._native.buffer import Reads
from .._native.errors import Error, ParameterError, listed
from .._native.indexing import integers
from .._native.layout import Desc, packed
from .._native.plan import Cache
from .._native.runtime import conditions
from .._ops.arguments import choice, flag
from .._ops.copy import Cast
from .._ops.elementwise import Elementwise
from .._ops.matmul import MatMul
from .._runtime.arrays import NamedArrays, held
from .._runtime.program import Executable, Program, canonical, updates, with_arrays
from .tape import Tape, as_seeds

_PLAN_LIMIT = 32
_REQUESTS = ("write", "add", "null")


class Executor:
    """What `Symbol.bind` returns. It keeps its last forward pass, so it serves one thread."""

    __module__ = "mxdnn"

    def __init__(
        self, _outputs: Sequence[Symbol], args: Mapping[str, Any], grad_req: str | Mapping[str, str]
    ) -> None:
        leaves = variables(_outputs)
        if not isinstance(args, Mapping):
            raise ParameterError(f"bind: args is a {type(args).__name__}, expected a dict")
        requests = grad_req if isinstance(grad_req, Mapping) else dict.fromkeys(leaves, grad_req)
        _require_known("bind: args", args, leaves)
        _require_known("bind: grad_req", requests, leaves)
        self._requests = {
            name: request
            for name, request in requests.items()
            if choice("bind: grad_req", request, _REQUESTS) != "null"
        }
        self._outputs = _with_copies(_outputs)
        self._names = list(leaves)
        defaults = {name: leaf.data for name, leaf in leaves.items() if leaf.data is not None}
        self._args = {name: held(value) for name, value in {**defaults, **args}.items()}
        self._fed: set[str] = set()
        self._grads: dict[str, LayoutArray] = {}
        self._programs = Cache(_PLAN_LIMIT)
        self._recorded: tuple[Tape, list[Any]] | None = None
        self._has_run = False
        if len(self._args) == len(leaves):
            self._specialize(training=False)  # a wrong shape shows now
        self._make_grads()

    @property
    def args(self) -> NamedArrays:
        """The bound arrays by name. Writes to them show in the next pass."""
        return NamedArrays(self._args)

    @property
    def grads(self) -> NamedArrays:
        """By name, the gradient of each variable whose request is not "null", at first zeros."""
        return NamedArrays(self._grads)

    def forward(self, /, training: bool = False, **inputs: Any) -> list[LayoutArray]:
        """The outputs, which later calls leave alone. `inputs` replace bound arrays, in any shape.

        Only with `training` does a batch norm that was made for training use and update statistics.
        """
        training = flag("forward: training", training)
        _require_known("forward", inputs, self._names)
        args = self._args | {name: held(value) for name, value in inputs.items()}
        if missing := [name for name in self._names if name not in args]:
            raise ParameterError(f"forward: no array was given for {listed(missing, bare=True)}")
        previous, self._args, self._recorded = self._args, args, None
        self._fed.update(inputs)
        self._has_run = False
        try:
            outputs = self._run(training, records=training and bool(self._requests))
        except BaseException:
            self._args = previous
            raise
        self._has_run = True
        self._make_grads()
        return outputs

    def backward(self, out_grads: Any = None) -> None:
        """Writes or adds to `grads`. `out_grads` has an array for each output, or else ones."""
        if not self._has_run:
            raise ParameterError("backward: there has been no forward pass to go back through")
        if not self._requests:
            return
        if self._recorded is None:
            self._run(training=False, records=True)
        assert self._recorded is not None
        tape, saved = self._recorded
        seeds = as_seeds(_listed(out_grads, tape.specs), tape.specs, "backward: out_grads")
        for name, gradient in zip(self._sources(), tape.backward(saved, seeds)):
            apply(Cast(gradient.dtype), gradient, out=self._grads[name], req=self._requests[name])

    def _sources(self) -> list[str]:
        known = (name for name in self._requests if name in self._args)
        return [name for name in known if dtypes.is_floating(self._args[name].dtype)]

    def _make_grads(self) -> None:
        for name in self._sources():
            spec = spec_of(self._args[name])
            if name not in self._grads or spec_of(self._grads[name]) != spec:
                self._grads[name] = zeros(*spec)

    def _specialize(self, training: bool) -> tuple[list[Symbol], dict[str, Symbol]]:
        values = {name: placeholder(spec_of(self._args[name]), name) for name in self._names}
        return canonical(specialize(self._outputs, values), training=training), values

    def _run(self, training: bool, records: bool) -> list[LayoutArray]:
        arrays = [self._args[name] for name in self._names]
        descs = tuple(array._operand_desc() for array in arrays)
        key = descs, training, records, frozenset(self._fed), conditions()
        known: tuple[Executable | Tape, Reads] | None = self._programs.get(key)
        if known is None or known[1].changed():
            with Reads() as reads:  # a pass may rely on the values of the weights
                known = self._plan(descs, training, records), reads
            self._programs.put(key, known)
        program = known[0]
        if not isinstance(program, Tape):
            return program(arrays)
        results: list[LayoutArray]
        results, saved = program.forward(arrays)
        self._recorded = program, saved
        return results

    def _plan(self, descs: Sequence[Desc], training: bool, records: bool) -> Executable | Tape:
        outputs, values = self._specialize(training)
        # `backward` repeats a pass that was not recorded, which a custom operator would notice.
        has_state = any(node.op and not node.op.is_pure for node in ordered(outputs))
        records = records or (has_state and bool(self._requests))
        changing = self._fed | (self._requests.keys() if records else set())
        parameters = _parameters(outputs) - {values[name]._node for name in changing}
        inputs, changes = list(values.values()), updates(outputs)
        if not records:
            graph = Graph(tuple(inputs), tuple(outputs))
            return Program(graph, parameters=parameters, changes=changes).bind(descs)
        sources = [values[name] for name in self._sources()]
        return Tape(
            outputs,
            inputs,
            descs,
            sources,
            parameters=parameters,
            changes=changes,
            copies_variables=False,
        )


implements(Symbol.bind)(Executor)


def _listed(out_grads: Any, specs: Sequence[Spec]) -> Sequence[Any]:
    """An array for each output. The only one may be given bare, even as a list of numbers."""
    if out_grads is None:
        return [np.ones(*spec) for spec in specs]
    if not isinstance(out_grads, list | tuple):
        return [out_grads]
    is_numbers = len(specs) == 1 and not any(hasattr(item, "shape") for item in out_grads)
    return [out_grads] if is_numbers and np.shape(out_grads) == specs[0].shape else out_grads


def _with_copies(outputs: Sequence[Symbol]) -> list[Symbol]:
    """The graph with one copy of each NumPy array that it holds."""
    leaves = {id(node.data): node for node in ordered(outputs) if not (node.op or node.is_variable)}
    copies = {  # a number stays a literal
        key: np.array(leaf.data) if leaf.is_literal and not np.ndim(leaf.data) else held(leaf.data)
        for key, leaf in leaves.items()
    }
    return with_arrays(outputs, lambda leaf: copies[id(leaf.data)])


def _parameters(outputs: Sequence[Symbol]) -> set[Node]:
    """Nothing marks a variable as a parameter, so take those that serve only as weights."""
    nodes, data = ordered(outputs), {symbol._node for symbol in outputs}
    for node in reversed(nodes):
        if node.op is None or node.specs is None or node not in data:
            continue
        for position, symbol in enumerate(node.inputs):
            scales = isinstance(node.op, Elementwise) and provably(symbol.size < node.specs[0].size)
            multiplies = isinstance(node.op, MatMul) and position == 1
            is_leaf = symbol._node.op is None
            if position not in node.op.weights and not (is_leaf and (scales or multiplies)):
                data.add(symbol._node)
    return {node for node in nodes if node.is_variable and node not in data}


@implements(Symbol.infer_shape)
def infer_shapes(outputs: Sequence[Symbol], shapes: Mapping[str, Any]) -> list[Shape]:
    leaves = variables(outputs)
    _require_known("infer_shape", shapes, leaves)
    specs = {name: spec_of(as_array(n.data)) for name, n in leaves.items() if n.data is not None}
    for name, shape in shapes.items():
        try:
            specs[name] = Spec(packed(integers(name, shape), FLOAT32).shape, FLOAT32)
        except Error as error:
            raise type(error)(f"infer_shape: {error}") from None
    if missing := [name for name in leaves if name not in specs]:
        raise ParameterError(f"infer_shape: no shape was given for {listed(missing, bare=True)}")
    values = {name: placeholder(spec, name) for name, spec in specs.items()}
    return [symbol.shape for symbol in specialize(outputs, values)]


def _require_known(what: str, given: Iterable[str], names: Collection[str]) -> None:
    if unknown := [name for name in given if name not in names]:
        raise ParameterError(
            f"{what}: the graph has no variable {listed(unknown, bare=True)}; "
            f"its variables are {listed(names, bare=True)}"
        )
