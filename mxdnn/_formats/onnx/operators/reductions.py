"""Sums, means and extremes over axes, and the top k."""

import math
from functools import partial
from typing import Any

import numpy as np

from ...._ir.dim import Dim
from ...._ir.dispatch import apply
from ...._ir.guards import awaits_running, violated
from ...._ir.op import Tensor
from ...._ir.symbol import Symbol
from ...._ops.activation import activation
from ...._ops.arguments import axis_of
from ...._ops.masks import INT64, one_hot
from ...._ops.reduce import ArgExtreme, Product, Reduce, argmax
from ...._ops.topk import TopK, topk
from ..arguments import holding, positive_axes
from ..builder import GraphBuilder, ValueInfo, exports
from ..importers import imports
from .gather import comparable, only


def _reduce(
    kind: str, x: Symbol, axes: Any = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Tensor:
    chosen = tuple(positive_axes(axes, x.ndim) or range(0 if noop_with_empty_axes else x.ndim))

    def over(kind: str, x: Symbol, keeps: bool = bool(keepdims)) -> Tensor:
        if not chosen:
            return x
        if kind == "prod":
            return apply(Product(chosen, keeps), x)
        is_open = kind != "sum" and any(_may_be_zero(x.shape[axis]) for axis in chosen)
        return apply(Reduce(kind, chosen, keeps, _of_nothing(kind, x) if is_open else None), x)

    match kind:
        case "L1":
            y = over("sum", abs(x))
        case "L2":
            y = activation(over("sum", x**2), "sqrt")
        case "SumSquare":
            y = over("sum", x**2)
        case "LogSum":
            y = activation(over("sum", x), "log")
        case "LogSumExp":
            limit = float(np.finfo(x.dtype if x.dtype.kind == "f" else np.float32).max)
            peak = activation(over("max", x, True), "clip", alpha=-limit, beta=limit)
            y = activation(over("sum", activation(x - peak, "exp")), "log")
            y = y + peak.reshape(y.shape)
        case _:
            y = over(kind.lower(), x)
    return y.astype(x.dtype)


def _may_be_zero(size: int) -> bool:
    return (isinstance(size, Dim) and awaits_running(size)) or violated(size < 1)


def _of_nothing(kind: str, x: Symbol) -> Any:
    """ONNX leaves the mean of nothing open, and ONNX Runtime gives 0."""
    if kind == "mean":
        return 0
    if x.dtype.kind in "iu":
        return np.iinfo(x.dtype).min if kind == "max" else np.iinfo(x.dtype).max
    return kind == "min" if x.dtype.kind == "b" else -math.inf if kind == "max" else math.inf


for _kind in ("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"):
    imports(f"Reduce{_kind}", static="axes")(partial(_reduce, _kind))


@exports(Reduce)
def write_reduce(graph: GraphBuilder, op: Reduce, x: ValueInfo) -> str:
    axes = [axis % x.ndim for axis in (range(x.ndim) if op.axes is None else op.axes)]
    if not axes:
        return x.name
    if op.kind == "sum":
        return graph.add("ReduceSum", x, graph.integers(axes), keepdims=int(op.keepdims))
    values = comparable(graph, x) if x.dtype.kind == "b" or x.dtype.itemsize == 2 else x
    y = graph.add(f"Reduce{op.kind.title()}", values, axes=axes, keepdims=int(op.keepdims))
    return graph.cast(values._replace(name=y), x.dtype)


@exports(Product)
def _write_product(graph: GraphBuilder, op: Product, x: ValueInfo) -> str:
    return write_reduce(graph, Reduce("prod", op.axes, op.keepdims), x)


def _arg_extreme(
    kind: str, x: Symbol, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Tensor:
    axis = axis_of(x.shape, axis)
    op = ArgExtreme(kind, axis, bool(keepdims))
    if not select_last_index:
        return apply(op, x)
    return holding(x.shape[axis] - 1) - apply(op, x[(*[slice(None)] * axis, slice(None, None, -1))])


imports("ArgMax")(partial(_arg_extreme, "max"))
imports("ArgMin")(partial(_arg_extreme, "min"))


@exports(ArgExtreme)
def _write_arg_extreme(graph: GraphBuilder, op: ArgExtreme, x: ValueInfo) -> str:
    op_type, values = f"Arg{op.kind.title()}", comparable(graph, x)
    if op.axis is not None:
        return graph.add(op_type, values, axis=op.axis, keepdims=int(op.keepdims))
    y = graph.add(op_type, graph.reshape(values, [-1]), axis=0, keepdims=0)
    return graph.reshape(ValueInfo(y, (), INT64), graph.result.shape)


@imports("Hardmax", since=13)
def _hardmax(x: Symbol, *, axis: int = -1) -> Tensor:
    axis = axis_of(x.shape, axis)
    return one_hot(argmax(x, axis), x.shape[axis], axis).astype(x.dtype) if x.size != 0 else x


@imports("Hardmax")
def _flat_hardmax(x: Symbol, *, axis: int = 1) -> Tensor:
    axis = axis_of(x.shape, axis)
    return _hardmax(x.reshape(*x.shape[:axis], math.prod(x.shape[axis:]))).reshape(x.shape)


@imports("TopK", sizes="k", outputs=2)
def _top_k(x: Symbol, k: Any, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> Tensor:
    return list(topk(x, only("k", k), axis, largest=bool(largest)))


@exports(TopK)
def _write_top_k(graph: GraphBuilder, op: TopK, x: ValueInfo) -> list[str]:
    ordered = comparable(graph, x)
    inputs = ordered, graph.integers([op.k])
    values, indices = graph.add_several("TopK", inputs, 2, axis=op.axis, largest=int(op.largest))
    return [graph.cast(ordered._replace(name=values), x.dtype), indices]
