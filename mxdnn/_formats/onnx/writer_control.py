"""ONNX for control flow, and for the operators that make arrays from sizes."""

import numpy as np

from ..._ir.dim import Dim
from ..._ops.control import After, Fail, If, NonZero
from ..._ops.sizes import Arange, FromSizes
from .builder import GraphBuilder, ValueInfo, exports
from .size_arithmetic import INT64

_BOOL = np.dtype(bool)


@exports(If)
def _write_if(graph: GraphBuilder, op: If, condition: ValueInfo, *inputs: ValueInfo) -> list[str]:
    truth = graph.cast(condition, _BOOL)
    then, otherwise = (graph.branch(branch, truth, inputs) for branch in op.branches)
    return graph.add_several(
        "If", [truth], op.output_count, then_branch=then, else_branch=otherwise
    )


@exports(Fail)
def _write_fail(graph: GraphBuilder, op: Fail) -> list[str]:
    """An index out of bounds. It depends on the condition, or a runtime would meet it at once."""
    beyond = graph.add("Add", graph.cast(graph.condition, INT64), graph.scalar(1))
    return [
        graph.add("Gather", graph.constant([0], y.dtype), graph.reshape(beyond, [1] * y.ndim))
        for y in op.results
    ]


@exports(NonZero)
def _write_non_zero(graph: GraphBuilder, op: NonZero, x: ValueInfo) -> str:
    mask = graph.cast(x, _BOOL)
    return graph.add("NonZero", mask if x.ndim else graph.reshape(mask, [1]))


@exports(After)
def _write_after(graph: GraphBuilder, op: After, x: ValueInfo, *others: ValueInfo) -> ValueInfo:
    return x


@exports(FromSizes)
def _write_from_sizes(graph: GraphBuilder, op: FromSizes) -> str:
    count = (len(op.values),)
    if all(isinstance(value, int | Dim) for value in op.values):
        vector = graph.cast(ValueInfo(graph.integers(op.values), count, INT64), op.dtype)
    else:
        entries = (graph.reshape(graph.constant(value), [1]) for value in op.values)
        vector = graph.add("Concat", *entries, axis=0)
    return graph.reshape(ValueInfo(vector, count, op.dtype), op.shape)


@exports(Arange)
def _write_arange(graph: GraphBuilder, op: Arange) -> str:
    y = graph.add("Range", *map(graph.scalar, (0, op.count, 1)))
    return graph.cast(ValueInfo(y, (op.count,), INT64), op.dtype)
