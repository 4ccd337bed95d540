"""An ONNX graph as plain data."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

from ..._ir.immutable import immutable
from ..._ir.symbol import Symbol
from ..._native.errors import ModelError
from ..._runtime.network import Port


class Operation(NamedTuple):
    """A node of the file. An empty name stands for an input or output that is left out."""

    kind: str
    """The operator, after its domain and a dot unless that is ONNX's own."""
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]
    opset: int = 0
    """That of the file, or of the function that the node is in."""

    @property
    def subgraphs(self) -> list["Subgraph"]:
        if not self.attributes:
            return []
        return [value for value in self.attributes.values() if isinstance(value, Subgraph)]

    @property
    def reads(self) -> tuple[str, ...]:
        if not self.attributes or Subgraph not in map(type, self.attributes.values()):
            return self.inputs
        return (*self.inputs, *(name for graph in self.subgraphs for name in graph.captures))


class Subgraph(NamedTuple):
    """A graph attribute. No name in it stands for another value anywhere else in the file."""

    inputs: tuple[Port, ...]
    operations: list[Operation]
    outputs: tuple[str, ...]
    captures: tuple[str, ...]
    """What it reads from the graphs around it, among which are its own initializers."""

    @classmethod
    def of(
        cls, inputs: Sequence[Port], operations: Sequence[Operation], outputs: Sequence[str]
    ) -> Self:
        if "" in outputs:
            raise ModelError("one of its outputs has no name")
        made = {name for operation in operations for name in operation.outputs}
        given = {port.name for port in inputs}

        def captures(operations: Sequence[Operation]) -> tuple[str, ...]:
            reads = [*(name for operation in operations for name in operation.reads), *outputs]
            return tuple(n for n in dict.fromkeys(reads) if n and n not in made and n not in given)

        operations = needed(operations, {*given, *captures(operations)}, outputs)
        return cls(tuple(inputs), operations, tuple(outputs), captures(operations))


@immutable
class Body:
    """A graph attribute as its importer gets it. A call adds its nodes to the graph being built."""

    graph: Subgraph
    trace: Callable[[Sequence[Symbol]], list[Symbol]]

    def __call__(self, *inputs: Symbol) -> list[Symbol]:
        return self.trace(inputs)


def check_subgraphs(operation: Operation) -> None:
    """That they take and give as many values as their node has for them."""
    takes, gives = len(operation.inputs), len(operation.outputs)
    if operation.kind == "If":
        keys, takes = ["then_branch", "else_branch"], 0
    elif operation.kind == "Loop":
        keys, takes, gives = ["body"], max(takes, 2), gives + 1
    elif operation.kind == "Scan":
        keys, takes = ["body"], takes - (operation.opset < 9)
    else:
        return
    for key in keys:
        where = f"node {operation.name!r} ({operation.kind}): its {key}"
        if not isinstance(graph := operation.attributes[key], Subgraph):
            raise ModelError(f"{where} is not a graph")
        if (len(graph.inputs), len(graph.outputs)) != (takes, gives):
            raise ModelError(
                f"{where} has {len(graph.inputs)} inputs and {len(graph.outputs)} outputs, "
                f"expected {takes} and {gives}"
            )
        if operation.kind == "Loop" and gives < takes - 1:
            raise ModelError(f"{where} gives fewer values than the {takes - 2} that it carries")


def flattened(operations: Iterable[Operation]) -> Iterator[Operation]:
    """Each operation, after those of its subgraphs."""
    for operation in operations:
        for graph in operation.subgraphs:
            yield from flattened(graph.operations)
        yield operation


def needed(
    operations: Sequence[Operation], leaves: Collection[str], outputs: Iterable[str]
) -> list[Operation]:
    """What `outputs` depend on, in the file's order except where that has a use come first."""
    makers: dict[str, int] = {}
    for position, operation in enumerate(operations):
        for name in filter(None, operation.outputs):
            if name in makers or name in leaves:
                raise ModelError(f"the value {name!r} is defined twice")
            makers[name] = position

    def sources(names: Iterable[str]) -> list[int]:
        if undefined := [n for n in names if n and n not in makers and n not in leaves]:
            raise ModelError(f"the value {undefined[0]!r} is used, but nothing defines it")
        return [makers[name] for name in names if name in makers]

    earlier: dict[int, list[int]] = {}
    pending = sources(list(outputs))
    while pending:
        if (position := pending.pop()) not in earlier:
            earlier[position] = sources(operations[position].reads)
            pending += earlier[position]

    done: dict[int, Operation] = {}
    entered = set()
    pending = sorted(earlier, reverse=True)
    while pending:
        position = pending.pop()
        if not (waiting := [other for other in earlier[position] if other not in done]):
            done[position] = operations[position]
        elif position in entered:
            raise ModelError(f"the graph has a cycle through node {operations[position].name!r}")
        else:
            entered.add(position)
            pending += [position, *waiting]
    return list(done.values())
