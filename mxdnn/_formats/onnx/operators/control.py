"""Control flow, and the operators whose results' sizes depend on values."""

from typing import NoReturn

import numpy as np

from ...._ir.op import Tensor
from ...._ir.symbol import Symbol
from ...._ops.control import After, Fail, If, NonZero, nonzero
from ..arguments import ConstantSymbol
from ..builder import GraphBuilder, ValueInfo, exports
from ..importers import imports
from ..size_arithmetic import INT64

_BOOL = np.dtype(bool)


@imports("If", outputs=None)
def _if(condition: Symbol, *results: Symbol, output_count: int) -> NoReturn:
    raise AssertionError("the interpreter, which knows the branches, translates this itself")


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


@imports("NonZero")
def _non_zero(x: Symbol) -> Tensor:
    return (
        ConstantSymbol(NonZero(0).reference(x.value))
        if isinstance(x, ConstantSymbol)
        else nonzero(x)
    )


@exports(NonZero)
def _write_non_zero(graph: GraphBuilder, op: NonZero, x: ValueInfo) -> str:
    mask = graph.cast(x, _BOOL)
    return graph.add("NonZero", mask if x.ndim else graph.reshape(mask, [1]))


@exports(After)
def _write_after(graph: GraphBuilder, op: After, x: ValueInfo, *others: ValueInfo) -> ValueInfo:
    return x
