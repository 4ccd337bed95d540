"""Pools."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ...._ir.dim import is_static, maximum, minimum
from ...._ir.dispatch import apply
from ...._ir.op import Tensor
from ...._ir.symbol import Symbol
from ...._native.errors import UnsupportedError
from ...._ops.pooling import Pooling, pooling
from ...._ops.unpooling import MaxPoolIndices
from ...._ops.window import Axes, Axis
from ..builder import GraphBuilder, Operand, ValueInfo, exports, fixed, name_of
from ..importers import imports
from .windows import (
    Ints,
    is_auto_padded,
    padded,
    pads_of,
    sliding_axes,
    window_arguments,
    window_attributes,
)

_MAY_VANISH = {
    *("Add", "Sub", "Mul", "Div", "Cast", "Identity"),
    *("Expand", "Reshape", "Slice", "Transpose"),
}
"""What an optimiser removes wherever it changes nothing."""


def _pool(
    pool_type: str,
    x: Symbol,
    *,
    kernel_shape: list[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints = None,
    p: int = 2,
    pads: Ints = None,
    storage_order: int = 0,
    strides: Ints = None,
    output_count: int = 1,
) -> Tensor:
    if ceil_mode and count_include_pad and max(dilations or [1]) > 1:
        # ONNX's test cases and its runtime disagree on what a last, short window is divided by.
        raise UnsupportedError("ceil_mode with count_include_pad and dilations is not supported")
    y = pooling(
        abs(x) if pool_type == "lp" else x,
        pool_type,
        convention="ceil" if ceil_mode and not auto_pad.startswith("SAME") else "valid",
        count_include_pad=bool(count_include_pad),
        p=p,
        **window_arguments(x, kernel_shape, strides, dilations, auto_pad, pads),
    )
    if output_count == 1:
        return y
    return [y, apply(MaxPoolIndices(y._node.op, bool(storage_order)), x, y)]


def _global_pool(pool_type: str, x: Symbol, *, p: int = 2) -> Tensor:
    return pooling(abs(x) if pool_type == "lp" else x, pool_type, global_pool=True, p=p)


for _kind, _pool_type in {"MaxPool": "max", "AveragePool": "avg", "LpPool": "lp"}.items():
    imports(_kind, outputs=2 if _pool_type == "max" else 1)(partial(_pool, _pool_type))
    imports(f"Global{_kind}")(partial(_global_pool, _pool_type))


@exports(Pooling)
def _write_pooling(graph: GraphBuilder, op: Pooling, x: ValueInfo) -> str:
    if op.pool_type == "lp":
        (p,) = fixed([op.p])
        powers = x._replace(name=graph.add("Pow", x, graph.constant(p)))
        total = _write_pooling(graph, Pooling("sum", op.window, op.convention), powers)
        return graph.add("Pow", total, graph.constant(1 / p))
    if op.window is None:
        if op.pool_type == "sum":
            return graph.add("ReduceSum", x, graph.integers(range(2, x.ndim)))
        return graph.add("GlobalMaxPool" if op.pool_type == "max" else "GlobalAveragePool", x)

    declared = axes = sliding_axes(op.window, x)
    if op.convention != "valid" and op.window.pad != "same":
        axes = tuple(_rounded_down(op, axis) for axis in declared)
    padding: dict[str, Any] = {"pads": pads_of(axes)} if _holds_its_padding(axes) else {}
    if is_auto_padded(op.window, axes):
        padding = {"auto_pad": "SAME_UPPER"}

    if op.pool_type == "max":
        lowest = np.finfo(x.dtype).min if x.dtype.kind == "f" else np.iinfo(x.dtype).min
        source = x if padding else padded(graph, x, axes, lowest)
        return _add_pool(graph, "MaxPool", source, **window_attributes(axes, **padding))
    if op.pool_type == "sum":
        return _sums(graph, padded(graph, x, axes), axes, x.shape[1])
    is_dense = all(axis.dilate == 1 for axis in axes)
    if padding and is_dense and (axes == declared or not op.count_include_pad):
        padding["count_include_pad"] = int(op.count_include_pad)
        return _add_pool(graph, "AveragePool", x, **window_attributes(axes, **padding))
    return _averages(graph, x, axes, declared if op.count_include_pad else ())


@exports(MaxPoolIndices)
def _write_indices(graph: GraphBuilder, op: MaxPoolIndices, x: ValueInfo, y: ValueInfo) -> str:
    """A Pad would shift the positions, so all padding goes into the attributes."""
    window = op.pool.window
    assert window is not None
    axes = sliding_axes(window, x)
    attributes: dict[str, Any] = {"pads": pads_of(axes)}
    if is_auto_padded(window, axes):
        attributes = {"auto_pad": "SAME_UPPER"}
    elif op.pool.convention != "valid":
        rounded = tuple(_rounded_down(op.pool, axis) for axis in axes)
        attributes |= (
            {"pads": pads_of(rounded)} if _holds_its_padding(rounded) else {"ceil_mode": 1}
        )
    attributes = window_attributes(axes, storage_order=int(op.column_major), **attributes)
    return graph.add_several("MaxPool", [x], 2, **attributes)[1]


def _rounded_down(op: Pooling, axis: Axis) -> Axis:
    """The padding that gives as many windows when rounding down, as `ceil_mode` is ambiguous."""
    after = axis.after + axis.stride - 1
    if op.convention == "ceil":
        after = maximum(minimum(after, axis.reach - 1), axis.after - 1)
    return axis._replace(after=after)


def _add_pool(graph: GraphBuilder, kind: str, x: Operand, **attributes: Any) -> str:
    """ONNX Runtime 1.20 to 1.23 take a Pad into the pool after it, which changes what it means.

    A Concat of the one input keeps them apart.
    """
    source = name_of(x)
    for node in reversed(graph.nodes):
        if source in node.outputs:
            if node.op_type == "Pad":
                x = graph.add("Concat", x, axis=0)
            if node.op_type not in _MAY_VANISH:
                break
            source = node.inputs[0]
    return graph.add(kind, x, **attributes)


def _holds_its_padding(axes: Axes) -> bool:
    """Whether every window meets the input, which runtimes insist on."""
    limits = [axis.kernel if axis.dilate == 1 else 1 for axis in axes] * 2
    return is_static(pads_of(axes)) and all(
        pad < limit for pad, limit in zip(pads_of(axes), limits)
    )


def _sums(graph: GraphBuilder, padded: str, axes: Axes, channels: int) -> str:
    kernel: Sequence[int] = [axis.kernel for axis in axes]
    if all(axis.dilate == 1 for axis in axes):
        means = _add_pool(graph, "AveragePool", padded, **window_attributes(axes))
        return graph.add("Mul", means, graph.constant(math.prod(kernel)))
    ones = graph.constant(np.ones((*fixed([channels]), 1, *kernel)))
    return graph.add("Conv", padded, ones, **window_attributes(axes, group=channels))


def _averages(graph: GraphBuilder, x: ValueInfo, axes: Axes, counted: Axes) -> str:
    """`counted` has the padding that counts as cells, if any does."""
    source, overhang = x.name, axes
    if counted:
        counted = tuple(
            own._replace(after=minimum(own.after, axis.after)) for own, axis in zip(counted, axes)
        )
        overhang = tuple(
            a._replace(before=0, after=a.after - c.after) for a, c in zip(axes, counted)
        )
    if _holds_its_padding(overhang) and all(axis.dilate == 1 for axis in axes):
        source = padded(graph, x, counted) if counted else source
        return _add_pool(
            graph, "AveragePool", source, **window_attributes(axes, pads=pads_of(overhang))
        )
    cells = graph.add("Expand", graph.constant(1), graph.integers([1, 1, *x.shape[2:]]))
    cells = padded(graph, padded(graph, cells, counted, 1) if counted else cells, overhang)
    counts = graph.add("Max", _sums(graph, cells, axes, 1), graph.constant(1))
    return graph.add("Div", _sums(graph, padded(graph, x, axes), axes, x.shape[1]), counts)
