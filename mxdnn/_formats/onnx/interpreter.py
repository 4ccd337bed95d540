"""Goes through an ONNX file's nodes once, and builds their graph from mxdnn's operators."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from ..._ir.dim import UnknownSize, is_static
from ..._ir.evaluation import value_of
from ..._ir.fresh import revealed_in, size_mark
from ..._ir.graph import sizes_used, varies
from ..._ir.guards import unchecked_assumptions
from ..._ir.node import named, next_serial
from ..._ir.op import Data, several
from ..._ir.symbol import Symbol
from ..._ir.value_types import is_unranked, sequence_type
from ..._ir.walk import ordered
from ..._native.errors import Error, ModelError, UnsupportedError, blame
from ..._native.on_demand import importing
from ..._ops.custom import CustomOp
from ..._ops.revealing import current_scope, revealing
from ..._ops.sizes import FromSizes
from ..._passes.size_folding import as_sizes, sizes_in
from ..._passes.value_ids import name_values
from ..._runtime.runner import running
from ..limits import Allowance
from .arguments import FLOAT, FLOAT16, ConstantSymbol, holding
from .checks import with_checks
from .graph import Body, Operation, Subgraph
from .importers import MEASURES, TAKE_SEQUENCES, importer_of

_LARGEST_FOLDED = 4096
"""Larger constants are left to the planner, which shares them between plans."""
_LARGEST_COMPUTED_ATTRIBUTE = 1 << 16
_MOST_TRACES = 1024
"""Of one subgraph. Each loop around it may multiply them."""


class Interpreter:
    """A node that needs more than sizes from the data is deferred, with all that depends on it."""

    def __init__(
        self,
        leaves: Mapping[str, Symbol],
        halves: Collection[str],
        custom: Mapping[tuple[str, ...], CustomOp] | None = None,
    ) -> None:
        """`custom` has the operators that stand in for nodes, by those nodes' outputs."""
        self._values, self._halves, self._custom = dict(leaves), halves, custom or {}
        self._stored, self._leaves = set(leaves), set(leaves.values())
        self._allowance = Allowance(leaves.values())
        self._sized = {x for x in self._leaves if isinstance(x._node.op, FromSizes)}
        """The values that depend on a free size, and on nothing but sizes and constants."""
        self._fixed = self._sized | {x for x in self._leaves if isinstance(x, ConstantSymbol)}
        """The values that depend on neither an input's elements nor a parameter."""
        self._traces = Counter[int]()

    def run_whole(self, operations: Sequence[Operation], outputs: Sequence[str]) -> list[Symbol]:
        """Like `run`, for a graph that is part of no other."""
        with revealing() as scope:
            results = self.run(operations, outputs)
            self._allowance.require_room(*(y.shape for y in results))
            return scope.with_sources(results)

    def run(self, operations: Sequence[Operation], outputs: Sequence[str]) -> list[Symbol]:
        deferred: list[Operation] = []
        awaited, deciding = set[str](), list[str]()

        def is_ready(name: str) -> bool:
            return not name or (name not in awaited and not is_unranked(self._values[name].dtype))

        def emit(wanted: Iterable[str]) -> None:
            if late := [name for name in dict.fromkeys(wanted) if name in awaited]:
                results = self._defer(deferred.copy(), late, awaited, deciding)
                self._values.update(zip(late, results))
            for pending in (deferred, awaited, deciding):
                pending.clear()

        for position, operation in enumerate(operations):
            reads = operation.reads
            # A sequence holds anything. Deferred, it would need a graph for each of its lengths.
            if operation.kind == "SequenceInsert" and all(map(is_ready, reads[::2])):
                if reads[1] in awaited:
                    emit([*(name for op in operations[position:] for name in op.reads), *outputs])
                reads = ()
            try:
                if all(map(is_ready, reads)):
                    self._import(operation)
                    continue
            except UnknownSize:
                if (needed := self._needed_by(operation)) is None:
                    raise
                deciding += needed
            deferred.append(operation)
            awaited.update(filter(None, operation.outputs))
        emit(outputs)
        return [self._values[name] for name in outputs]

    def _needed_by(self, operation: Operation) -> list[str] | None:
        """The values to defer a node on, or None if it would then fail in the same way."""
        if running.get() is None:
            return None
        shapes = (self._values[name].shape for name in operation.reads if name)
        attributes, sizes = (
            [name for name in names if not _is_constant(self._values[name])]
            for names in _static_inputs(operation)
        )
        return attributes if attributes or any(map(revealed_in, shapes)) else sizes or None

    def _defer(
        self, operations: list[Operation], outputs: list[str], made: set[str], deciding: list[str]
    ) -> list[Symbol]:
        with importing():
            from ..._runtime.deferred import defer

        reads = (name for operation in operations for name in operation.reads)
        given = {name: self._values[name] for name in reads if name and name not in made}
        constants = {name: x for name, x in given.items() if _is_constant(x)}
        attributes = {*deciding, *(n for op in operations for n in _static_inputs(op)[0])}
        inputs = {n: x for n, x in given.items() if n not in constants and n not in attributes}
        decisive = {n: x for n, x in given.items() if n not in constants and n in attributes}
        halves, custom = self._halves, self._custom

        def build(symbols: dict[str, Symbol], values: dict[str, Data]) -> list[Symbol]:
            leaves = constants | symbols | {n: ConstantSymbol(x, n) for n, x in values.items()}
            return Interpreter(leaves, halves, custom).run_whole(operations, outputs)

        return defer(build, inputs, decisive, len(outputs))

    def _import(self, operation: Operation) -> None:
        inputs = [self._values[name] if name else None for name in operation.inputs]
        start, mark = next_serial(), size_mark()
        try:
            with named(operation.name), unchecked_assumptions() as assumed:
                results = self._results(operation, inputs)
            nodes = ordered(results, until=lambda x: x._node.serial < start)
            current_scope().note(nodes, mark)
            name_values(results, operation.outputs, self._leaves)
            with named(operation.name):
                results = with_checks(results, nodes, inputs, assumed, self._allowance)
            if running.get() is None and any(is_unranked(y.dtype) for y in results):
                raise UnknownSize("only running tells how many axes its result has")
        except Error as error:
            blame(error, f"node {operation.name!r} ({operation.kind})")
            raise
        self._values.update(zip(operation.outputs, results))
        name_values(results, operation.outputs, self._leaves)

    def _results(self, operation: Operation, inputs: list[Symbol | None]) -> Sequence[Symbol]:
        has_sequences = any(x is not None and sequence_type(x.dtype) for x in inputs)
        if has_sequences and operation.kind not in TAKE_SEQUENCES:
            raise ModelError("an input is a sequence or an optional, expected a tensor")
        if (custom := self._custom.get(operation.outputs)) is None:
            return self._translated(operation, inputs)
        results = several(custom(*inputs))
        if len(results) < len(operation.outputs):
            raise ModelError(
                f"it has {len(operation.outputs)} outputs, "
                f"but {type(custom).__name__}.infer() gives {len(results)}"
            )
        return results

    def _translated(self, operation: Operation, inputs: list[Symbol | None]) -> list[Symbol]:
        is_half = any(name in self._halves for name in operation.outputs[:1])
        if is_half and operation.kind in ("Cast", "CastLike"):
            # Only the file's types tell a cast that rounds from one that changes nothing.
            to = FLOAT if operation.inputs[0] in self._halves else FLOAT16
            operation, inputs = operation._replace(kind="Cast", attributes={"to": to}), inputs[:1]
        importer = importer_of(operation.kind, operation.opset)
        assert importer is not None
        arguments = [
            self._argument(name, as_dims=position in importer.sizes)
            if position in importer.static and x is not None
            else x
            for position, (name, x) in enumerate(zip(operation.inputs, inputs))
        ]
        keywords = {k: self._attribute(v) for k, v in importer.keywords(operation, inputs).items()}
        try:
            returned = importer.function(*arguments, **keywords)
            results = returned if isinstance(returned, list) else [returned]
            with unchecked_assumptions():
                self._allowance.check(results)
            operands = [self._values[name] for name in operation.reads if name]
            if operation.kind in MEASURES or self._fixed.issuperset(operands):
                return [self._folded(y, operands, is_half) for y in results]
        except Error:
            raise
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise ModelError(f"its inputs or attributes are not valid: {error}") from error
        return results

    def _attribute(self, value: Any) -> Any:
        is_graph = isinstance(value, Subgraph)
        return Body(value, partial(self._run_subgraph, value)) if is_graph else value

    def _run_subgraph(self, subgraph: Subgraph, inputs: Sequence[Symbol]) -> list[Symbol]:
        self._traces[id(subgraph)] += 1
        if self._traces[id(subgraph)] > _MOST_TRACES:
            raise UnsupportedError("it lies within too many loops whose shapes change")
        self._values.update(zip((port.name for port in subgraph.inputs), inputs, strict=True))
        self._fixed.update(x for x in inputs if isinstance(x, ConstantSymbol))
        return self.run(subgraph.operations, subgraph.outputs)

    def _folded(self, y: Symbol, inputs: list[Symbol], is_half: bool) -> Symbol:
        """A result that depends on no data, as a constant or as sizes if it is small enough."""
        if varies(y):
            return y
        is_sized = any(x in self._sized or x not in self._fixed for x in inputs)
        if is_sized and (sizes := as_sizes(y)) is not None:
            y = holding(sizes, y.dtype, is_half=is_half)
        elif all(isinstance(x, ConstantSymbol) for x in inputs) and not isinstance(
            y, ConstantSymbol
        ):
            y = ConstantSymbol(value_of(y), is_half=is_half) if y.size <= _LARGEST_FOLDED else y
        self._fixed.add(y)
        if is_sized and not isinstance(y, ConstantSymbol):
            self._sized.add(y)
        return y

    def _argument(self, name: str, *, as_dims: bool) -> Data:
        """An input that decides a shape or an attribute."""
        x = self._values[name]
        if isinstance(x, ConstantSymbol) and (name in self._stored or x.size <= _LARGEST_FOLDED):
            return x.value
        if is_static(x.shape) and x.size > _LARGEST_COMPUTED_ATTRIBUTE:
            raise UnsupportedError(
                f"{name!r} is a shape or an attribute of {x.size:,} numbers, and the limit for a "
                f"computed one is {_LARGEST_COMPUTED_ATTRIBUTE:,}"
            )
        if as_dims and (sizes := sizes_in(x)) is not None:
            return sizes
        if varies(x):
            raise UnknownSize(f"it needs the values of {name!r}, which only running gives")
        return value_of(x)


def _static_inputs(operation: Operation) -> tuple[list[str], list[str]]:
    """Those that its importer needs as numbers, and those that it takes as sizes."""
    importer = importer_of(operation.kind, operation.opset)
    static, sizes = (importer.static, importer.sizes) if importer else (frozenset(), frozenset())
    named = [(position, name) for position, name in enumerate(operation.inputs) if name]
    return [n for at, n in named if at in static - sizes], [n for at, n in named if at in sizes]


def _is_constant(x: Symbol) -> bool:
    return not varies(x) and not any(sizes_used(node.op) for node in ordered([x]))
