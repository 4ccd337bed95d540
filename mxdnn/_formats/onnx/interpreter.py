"""Goes through an ONNX file's nodes once, and builds their graph from mxdnn's operators."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext, suppress

from ..._ir.dim import UnknownSize, is_static
from ..._ir.evaluation import value_of
from ..._ir.graph import Dynamic
from ..._ir.guards import conditionally
from ..._ir.node import Node, named
from ..._ir.op import Data, several
from ..._ir.symbol import Symbol
from ..._ir.walk import ordered
from ..._native.errors import Error, ModelError, ShapeError, UnsupportedError, blame
from ..._ops.control import if_else, keeping_size_sources
from ..._ops.custom import CustomOp
from ..._passes.size_folding import as_sizes
from ..._passes.value_ids import name_values
from ..limits import Allowance
from .arguments import FLOAT, FLOAT16, ConstantSymbol, holding
from .graph import Condition, Operation
from .importers import importer_of
from .operators.shapes import MEASURES

_LARGEST_FOLDED = 4096
"""Larger constants are left to the planner, which shares them between plans."""
_LARGEST_COMPUTED_ATTRIBUTE = 1 << 16

Branch = tuple[Condition, ...]
"""What a node runs under. The graph itself is the empty one."""


class Interpreter:
    """An If whose condition is known by now leaves only its chosen branch in the graph."""

    def __init__(self, leaves: Mapping[str, Symbol], halves: Collection[str]) -> None:
        self._values, self._halves = dict(leaves), halves
        self._stored, self._leaves = set(leaves), set(leaves.values())
        self._allowance = Allowance(leaves.values())
        self._fixed: set[Symbol] = {x for x in leaves.values() if isinstance(x, ConstantSymbol)}
        """The values that depend on neither an input's elements nor a parameter."""
        self._sized: set[Symbol] = set()
        """Those among them that depend on a free size."""
        self._truths: dict[str, bool | None] = {}
        self._depths = dict.fromkeys(leaves.values(), 0)
        """Within how many subgraphs each value is made."""
        self._size_sources: dict[Branch, list[Node]] = defaultdict(list)
        self._failures: dict[Branch, Error] = {}

    def run(self, operation: Operation, custom: CustomOp | None) -> None:
        if any(self._truth(name) == (not truth) for name, truth in operation.conditions):
            return
        branch = tuple(each for each in operation.conditions if self._truth(each[0]) is None)
        if any(branch[:depth] in self._failures for depth in range(1, len(branch) + 1)):
            return
        try:
            with named(operation.name), conditionally() if branch else nullcontext():
                results = self._results(operation, custom, branch)
        except Error as error:
            blame(error, f"node {operation.name!r} ({operation.kind})")
            if not branch or not isinstance(error, ShapeError):
                raise
            self._failures[branch] = error
            return
        self._values.update(zip(operation.outputs, results))
        name_values(results, operation.outputs, self._leaves)
        for y in results:
            if y not in self._depths and isinstance(y._node.op, Dynamic) and not y._output:
                self._size_sources[branch].append(y._node)
            self._depths.setdefault(y, len(branch))

    def outputs(self, names: Sequence[str], branch: Branch = ()) -> list[Symbol]:
        results = [self._values[name] for name in names]
        self._allowance.require_room(*(y.shape for y in results))
        return keeping_size_sources(results, self._size_sources[branch])

    def _truth(self, name: str) -> bool | None:
        """None for a condition that only running decides. One on sizes becomes a guard."""
        if name not in self._truths:
            self._truths[name], condition = None, self._values.get(name)
            if condition is not None and not _depends_on_inputs(condition):
                if condition.size != 1:
                    raise ShapeError(f"condition {name!r} has shape {condition.shape}")
                with suppress(UnknownSize):
                    self._truths[name] = bool(self._argument(name, as_dims=True).item())
        return self._truths[name]

    def _results(
        self, operation: Operation, custom: CustomOp | None, branch: Branch
    ) -> Sequence[Symbol]:
        if custom is None and operation.kind == "If":
            return self._if(operation, branch)
        inputs = [self._values[name] if name else None for name in operation.inputs]
        if custom is None:
            return self._translated(operation, inputs)
        results = several(custom(*inputs))
        if len(results) < len(operation.outputs):
            raise ModelError(
                f"it has {len(operation.outputs)} outputs, "
                f"but {type(custom).__name__}.infer() gives {len(results)}"
            )
        return results

    def _if(self, operation: Operation, outer: Branch) -> Sequence[Symbol]:
        """Its inputs are the condition, then the outputs of each branch in turn."""
        condition, *names = operation.inputs
        half, count = len(names) // 2, len(operation.outputs)
        if half < count or len(names) % 2 or "" in names:
            raise ModelError(f"its branch does not give {count} outputs")
        ends = {True: names[:count], False: names[half : half + count]}
        if (truth := self._truth(condition)) is not None:
            return [self._values[name] for name in ends[truth]]

        def is_outside(x: Symbol) -> bool:
            """What depends on no input stays within, where it is still a constant."""
            return self._depths.get(x, len(outer) + 1) <= len(outer) and _depends_on_inputs(x)

        branches = [(*outer, (condition, truth)) for truth in ends]
        results = [
            self._failures.get(branch) or self.outputs(names, branch)
            for branch, names in zip(branches, ends.values())
        ]
        for branch in branches:  # another If may have the same condition
            self._size_sources.pop(branch, None)
        return if_else(self._values[condition], results, is_outside)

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
        try:
            returned = importer.function(*arguments, **importer.keywords(operation, inputs))
            results = returned if isinstance(returned, list) else [returned]
            self._allowance.check(results)
            operands = [x for x in inputs if x is not None]
            if operation.kind in MEASURES or self._fixed.issuperset(operands):
                return [self._folded(y, operands, is_half) for y in results]
        except Error:
            raise
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise ModelError(f"its inputs or attributes are not valid: {error}") from error
        return results

    def _folded(self, y: Symbol, inputs: list[Symbol], is_half: bool) -> Symbol:
        """A result that depends on no data, as a constant or as sizes if it is small enough."""
        if _depends_on_inputs(y):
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
        sizes = as_sizes(x) if as_dims and x in self._sized else None
        return value_of(x) if sizes is None else sizes


def _depends_on_inputs(x: Symbol) -> bool:
    return any(node.is_variable or (node.op and not node.op.is_pure) for node in ordered([x]))
