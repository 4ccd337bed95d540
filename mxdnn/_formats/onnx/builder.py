"""Writes a graph of mxdnn's operators as ONNX nodes, which are plain data until they are saved.

An exporter takes the builder, an operator and its inputs, and returns its result or a list of them.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from ..._ir.composite import Composite
from ..._ir.dim import Dim, bounds, is_static
from ..._ir.evaluation import value_of
from ..._ir.graph import Graph, sizes_used
from ..._ir.node import Node, named
from ..._ir.op import Data, DType, Op, Shape, several
from ..._ir.symbol import Symbol, outputs_of
from ..._ir.walk import Constants, ordered
from ..._native.errors import Error, UnsupportedError, blame
from ..._ops.custom import Custom
from ..._ops.quantize import Dequantize, Quantize
from .operators import INDEX
from .size_arithmetic import INT64, SizeArithmetic

END = 2**63 - 1
"""As the end of a slice, it lies beyond any axis."""

_Exporter = TypeVar("_Exporter", bound=Callable[..., Any])
_EXPORTERS: dict[type[Op], Callable[..., Any]] = {}


def exports(*kinds: type[Op]) -> Callable[[_Exporter], _Exporter]:
    """An exporter may return NotImplemented. A composite is then decomposed, as if it had none."""

    def register(exporter: _Exporter) -> _Exporter:
        _EXPORTERS.update(dict.fromkeys(kinds, exporter))
        return exporter

    return register


@cache
def _exporters() -> Mapping[type[Op], Callable[..., Any]]:
    INDEX.load_all()
    return _EXPORTERS


class ValueInfo(NamedTuple):
    name: str
    shape: Shape
    dtype: DType

    @property
    def ndim(self) -> int:
        return len(self.shape)


Operand: TypeAlias = ValueInfo | str
"""A value of the graph, or just its name."""


class OnnxNode(NamedTuple):
    op_type: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    """A dtype stands for its code, and an OnnxGraph for a subgraph."""


class OnnxGraph(NamedTuple):
    nodes: list[OnnxNode]
    outputs: list[ValueInfo]
    inputs: Sequence[ValueInfo] = ()
    """Those of a subgraph."""


class GraphBuilder:
    """Where ONNX needs a constant and is given a Dim, it raises UnknownSize."""

    def __init__(self, reserved: Iterable[str], params: Mapping[str, Any], *, folds: bool) -> None:
        """With `folds`, what depends on parameters alone is computed, short of dequantising."""
        self.nodes: list[OnnxNode] = []
        self.initializers: dict[str, Callable[[], Data]] = {}
        self.renamed: dict[str, str] = {}
        """What the file is to call the values that are layers' results."""
        self.result = ValueInfo("", (), INT64)
        """The layer's name, and the shape and type that an exporter must make."""
        self.condition = ""
        """That of the If whose branch is being written."""
        self._params, self._folds = params, folds
        self._taken, self._counts = {*reserved, *params}, Counter[str]()
        self._values: dict[Symbol, ValueInfo] = {}
        self._constants: dict[object, str] = {}
        self._follows_from_parameters = Constants()
        self._sizes = SizeArithmetic(self)

    # The walk

    def model_graph(self, graph: Graph, output_names: Sequence[str]) -> OnnxGraph:
        inputs = [ValueInfo(str(x._node.name), x.shape, x.dtype) for x in graph.inputs]
        self._values.update(zip(graph.inputs, inputs))
        for x in inputs:
            self._sizes.note(x)

        def is_stored_as(name: str, y: Symbol) -> bool:
            is_parameter = name in self._params and self._params[name] is y._node.data
            return y._node.name == name and (is_parameter or y in graph.inputs)

        # An output may share an input's or a parameter's name. Others are taken before any layer's.
        names = [
            name if is_stored_as(name, y) else self.fresh(name)
            for name, y in zip(output_names, graph.outputs)
        ]
        results = self.write(graph.outputs)
        unclaimed = {name for node in self.nodes for name in node.outputs}
        for name, y in zip(names, results):
            if y.name in unclaimed:
                unclaimed.remove(y.name)
                self.renamed[y.name] = name
            elif y.name != name:
                self.nodes.append(OnnxNode("Identity", [y.name], [name], {}))
        return OnnxGraph(self.nodes, [y._replace(name=name) for name, y in zip(names, results)])

    def subgraph(
        self,
        graph: Graph,
        inputs: Sequence[ValueInfo],
        condition: str = "",
        finish: Callable[[list[ValueInfo]], list[ValueInfo]] = list,
    ) -> OnnxGraph:
        """`inputs` are its own, or values of the graph around it. `finish` adapts its outputs."""
        with self._scope(condition):
            self._values.update(zip(graph.inputs, inputs))
            for x in inputs:
                self._sizes.note(x)
            results = finish(self.write(graph.outputs))
            return OnnxGraph(
                self.nodes, [y._replace(name=self.add("Identity", y)) for y in results]
            )

    @contextmanager
    def _scope(self, condition: str) -> Iterator[None]:
        outer = self.nodes, self.condition, self._values, self._sizes
        self.nodes, self.condition = [], condition
        self._values, self._sizes = dict(self._values), self._sizes.copy()
        try:
            yield
        finally:
            self.nodes, self.condition, self._values, self._sizes = outer

    def write(self, symbols: Sequence[Symbol]) -> list[ValueInfo]:
        """Adds whatever leads to them and is not there yet."""
        result = self.result
        for node in ordered(symbols, until=self._values.__contains__):
            outputs = outputs_of(node)
            if outputs[0] in self._values:  # a size has needed it meanwhile
                continue
            self.result = ValueInfo(node.name or "constant", outputs[0].shape, outputs[0].dtype)
            for name, y in zip(self._node(node), outputs):
                self._values[y] = ValueInfo(name, y.shape, y.dtype)
                self._sizes.note(self._values[y])
        self.result = result
        return [self._values[x] for x in symbols]

    def _node(self, node: Node) -> list[str]:
        if node.op is None or self._is_folded(node):
            return list(map(self._initializer, outputs_of(node)))
        count = len(self.nodes)
        try:
            names = self._export(node.op, node.inputs)
        except Error as error:
            if node.name is not None:
                blame(error, f"node {node.name!r}")
            raise
        made = {name for each in self.nodes[count:] for name in each.outputs}
        self.renamed |= {name: self.fresh(self.result.name) for name in names if name in made}
        return names

    def _export(self, op: Op, symbols: Sequence[Symbol]) -> list[str]:
        made: Any = NotImplemented
        if exporter := _exporters().get(type(op)):
            inputs, dtype = [self._values[x] for x in symbols], self.result.dtype
            if op.promotes:
                inputs = [ValueInfo(self.cast(x, dtype), x.shape, dtype) for x in inputs]
            made = exporter(self, op, *inputs)
        if made is NotImplemented and isinstance(op, Composite):
            with named(f"{self.result.name}/part"):
                parts = several(op.decompose(*symbols))
            made = self.write(parts)
        if isinstance(op, Custom):
            raise UnsupportedError(f"{op.name} is a custom operator, which ONNX cannot express")
        if made is NotImplemented:
            raise UnsupportedError(f"{op.name} cannot be written as ONNX")
        return list(map(name_of, made if isinstance(made, list) else [made]))

    def _is_folded(self, node: Node) -> bool:
        if not self._folds or isinstance(node.op, Dequantize) or sizes_used(node.op):
            return False
        is_stored = all(self._values[x].name in self.initializers for x in node.inputs)
        is_wanted = is_stored or isinstance(node.op, Quantize)
        return is_wanted and Symbol(node) in self._follows_from_parameters

    def _initializer(self, x: Symbol) -> str:
        node = x._node
        key = x if node.op else id(node.data)
        if key not in self._constants:
            is_parameter = node.op is None and self._params.get(node.name or "") is node.data
            name = self.result.name if is_parameter else self.fresh(self.result.name)
            self._constants[key], self.initializers[name] = name, partial(value_of, x)
        return self._constants[key]

    # What exporters build with

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return name

    def add(self, op_type: str, *inputs: Operand, **attributes: Any) -> str:
        return self.add_several(op_type, inputs, 1, **attributes)[0]

    def add_several(
        self, op_type: str, inputs: Sequence[Operand], count: int, **attributes: Any
    ) -> list[str]:
        for key, value in attributes.items():
            if type(value) in (list, tuple):
                attributes[key] = fixed(value)
            elif isinstance(value, Dim):
                attributes[key] = int(value)
        outputs = [self.fresh(f"{self.result.name}/{op_type}") for _ in range(count)]
        self.nodes.append(OnnxNode(op_type, list(map(name_of, inputs)), outputs, attributes))
        return list(outputs)

    def constant(self, values: Any, dtype: DType | None = None) -> str:
        """By default in the result's type."""
        if isinstance(values, Dim):
            return self.cast(self.scalar(values), dtype or self.result.dtype)
        array = np.asarray(values).astype(dtype or self.result.dtype)
        key = array.shape, array.dtype, array.tobytes()
        if key not in self._constants:
            self._constants[key] = self.fresh("constant")
            self.initializers[self._constants[key]] = array.view
        return self._constants[key]

    def cast(self, x: Operand, dtype: DType) -> str:
        if isinstance(x, ValueInfo) and x.dtype == dtype:
            return x.name
        return self.add("Cast", x, to=dtype)

    def define_sizes(self, sizes: Sequence[int], vector: str) -> None:
        """Says that these named sizes are the elements of that vector."""
        for position, size in enumerate(sizes):
            self._sizes.define(size, self.add("Gather", vector, self.integers([position]), axis=0))

    def integers(self, values: Iterable[int]) -> str:
        values = list(values)
        if is_static(values):
            return self.constant(values, INT64)
        entries = list(map(self._sizes.vector, values))
        return self.add("Concat", *entries, axis=0) if len(entries) > 1 else entries[0]

    def scalar(self, value: int) -> str:
        if isinstance(value, Dim):
            return self.add("Squeeze", self._sizes.vector(value), self.integers([0]))
        return self.constant(value, INT64)

    def reshape(self, x: Operand, shape: Sequence[int]) -> str:
        """A 0 in ONNX's target copies the input's size, unless the node has `allowzero`."""
        before = x.shape if isinstance(x, ValueInfo) else None
        if before == tuple(shape):
            return name_of(x)
        copied = {
            n for n, (a, b) in enumerate(zip(before or (), shape)) if a == b and type(a) is Dim
        }
        others = (bounds(size) for axis, size in enumerate(shape) if axis not in copied)
        if any(low <= 0 <= high for low, high in others):
            return self.add("Reshape", x, self.integers(shape), allowzero=1)
        target = (0 if axis in copied else size for axis, size in enumerate(shape))
        return self.add("Reshape", x, self.integers(target))

    def slice(self, x: Operand, spans: Mapping[int, tuple[int, int, int]]) -> str:
        """`spans` maps axes to their start, end and step."""
        if not spans:
            return name_of(x)
        starts, ends, steps = zip(*spans.values())
        return self.add("Slice", x, *map(self.integers, (starts, ends, spans, steps)))

    def pad(self, x: Operand, pairs: Sequence[tuple[int, int]], fill: Any = 0) -> str:
        widths = [width for side in zip(*pairs) for width in side]
        if all(width == 0 for width in widths):
            return name_of(x)
        return self.add("Pad", x, self.integers(widths), self.constant(fill))


def name_of(x: Operand) -> str:
    return x if isinstance(x, str) else x.name


def fixed(values: Iterable[Any]) -> list[Any]:
    """For parameters that ONNX needs to be constant."""
    return [int(value) if isinstance(value, Dim) else value for value in values]
