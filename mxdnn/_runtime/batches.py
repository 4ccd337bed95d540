"""Finds the reshapes that mix samples, in a graph that was exported for another batch size."""

import math
from collections.abc import Sequence

from .._ir.node import Node
from .._ir.op import Shape
from .._ir.symbol import Symbol
from .._ir.walk import labels, ordered
from .._native.errors import ShapeError
from .._ops.views import Reshape


def refuse_merged_batch(
    outputs: Sequence[Symbol], intended: Sequence[Symbol], name: str, batch: int, declared: int
) -> None:
    """`intended` is the same graph, with the `declared` batch size for input `name`."""
    twins = _reshapes(intended)
    for label, node in _reshapes(outputs).items():
        twin = twins.get(label)
        if twin is None or twin.op != node.op:  # the target follows the batch
            continue
        x, y = node.inputs[0], Symbol(node)
        source, target = _changed(x, twin.inputs[0]), _changed(y, Symbol(twin))
        if source is None or not target:
            continue
        if _merges(x.shape, source, y.shape, target, batch, declared):
            raise ShapeError(
                f"input {name!r} has a batch of {batch}, but the file fixes it at {declared}, and "
                f"node {node.name!r} would merge the batch into another axis by reshaping "
                f"{x.shape} to {y.shape}. Call the model on batches of {declared}, or export it "
                "with a free batch axis"
            )


def _reshapes(outputs: Sequence[Symbol]) -> dict[str, Node]:
    nodes = (node for node in ordered(outputs) if isinstance(node.op, Reshape))
    return {label: node for node, label in labels(nodes).items()}


def _changed(x: Symbol, twin: Symbol) -> int | None:
    """The axis that holds the batch."""
    return next((axis for axis, (a, b) in enumerate(zip(x.shape, twin.shape)) if a != b), None)


def _merges(x: Shape, source: int, y: Shape, target: int, batch: int, declared: int) -> bool:
    """For a batch that goes from axis `source` to `target`, which is not the first."""
    if y[target] == batch != x[source]:  # it gets an axis to itself again
        return False
    if math.prod(x[:source]) != math.prod(y[:target]):  # the samples' elements are mixed
        return True
    # They stay whole and in order, which is wrong only beside the axis that was meant for them.
    return declared == 1 == y[target - 1] and x[source - 1 : source] != (1,)
