"""An ONNX graph as plain data."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from ..._native.errors import ModelError

Condition = tuple[str, bool]


class Operation(NamedTuple):
    """A node of the file. An empty name stands for an input or output that is left out."""

    kind: str
    """The operator, after its domain and a dot unless that is ONNX's own."""
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]
    conditions: tuple[Condition, ...] = ()
    """In a branch of an If: the values that must be true or false for it to run."""
    opset: int = 0
    """That of the file, or of the function that the node is in."""

    @property
    def reads(self) -> tuple[str, ...]:
        return (*self.inputs, *(name for name, _ in self.conditions))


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
