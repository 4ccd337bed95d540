"""ONNX for the operators that slide a window.

Padding goes into the operator's attributes where runtimes take it, and else into a Pad before it.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._ir.dim import is_static, maximum, minimum
from ..._ops.arguments import along
from ..._ops.convolution import Convolution, Deconvolution
from ..._ops.pooling import Pooling
from ..._ops.window import Axes, Axis, Window, spread
from .builder import GraphBuilder, Operand, ValueInfo, exports, fixed, name_of

_MAY_VANISH = {
    *("Add", "Sub", "Mul", "Div", "Cast", "Identity"),
    *("Expand", "Reshape", "Slice", "Transpose"),
}
"""What an optimiser removes wherever it changes nothing."""


def _axes(window: Window, x: ValueInfo, weight: ValueInfo | None = None) -> Axes:
    """Only their `before` and `after` may be Dims."""
    axes = window.axes(x.shape, weight.shape if weight else None)
    return tuple(Axis._make([*fixed(axis[:3]), *axis[3:]]) for axis in axes)


def _sliding(window: Window, x: ValueInfo, weight: ValueInfo | None = None) -> Axes:
    def same(axis: Axis, size: int) -> Axis:
        total = maximum(axis.reach - 1 - (size - 1) % axis.stride, 0)
        return axis._replace(before=total // 2, after=total - total // 2)

    axes = _axes(window, x, weight)
    return tuple(map(same, axes, x.shape[2:])) if window.pad == "same" else axes


def _pads(axes: Axes) -> list[int]:
    return [*(axis.before for axis in axes), *(axis.after for axis in axes)]


def _attributes(axes: Axes, **others: Any) -> dict[str, Any]:
    kernel, stride, dilate, _, _ = zip(*axes)
    dilations = {"dilations": dilate} if max(dilate) > 1 else {}
    return {"kernel_shape": kernel, "strides": stride, **dilations, **others}


def _padded(graph: GraphBuilder, x: Operand, axes: Axes, fill: Any = 0) -> str:
    return graph.pad(x, [(0, 0), (0, 0), *((axis.before, axis.after) for axis in axes)], fill)


def _is_auto_padded(window: Window, axes: Axes) -> bool:
    """Runtimes disagree about SAME_UPPER with a dilation, or with a stride beyond the kernel."""
    is_plain = all(axis.dilate == 1 and axis.stride <= axis.kernel for axis in axes)
    return window.pad == "same" and is_plain and not is_static(_pads(axes))


@exports(Convolution)
def _write_convolution(
    graph: GraphBuilder, op: Convolution, x: ValueInfo, weight: ValueInfo, *bias: ValueInfo
) -> str:
    axes = _sliding(op.window, x, weight)
    attributes = _attributes(axes, group=op.groups)
    if _is_auto_padded(op.window, axes):
        return graph.add("Conv", x, weight, *bias, auto_pad="SAME_UPPER", **attributes)
    if is_static(_pads(axes)):
        return graph.add("Conv", x, weight, *bias, pads=_pads(axes), **attributes)
    return graph.add("Conv", _padded(graph, x, axes), weight, *bias, **attributes)


def _cropping(op: Deconvolution, x: ValueInfo, weight: ValueInfo) -> Axes:
    def to_target(axis: Axis, size: int, target: int) -> Axis:
        excess = axis._replace(before=0, after=0).extent(size) - target
        before = maximum((excess + 1) // 2, 0)
        return axis._replace(before=before, after=excess - before)

    shape, axes = x.shape, _axes(op.window, x, weight)
    if op.target_shape is not None:
        targets = spread("target_shape", op.target_shape, shape)
        return tuple(map(to_target, axes, shape[2:], targets))
    if op.window.pad == "same":  # this crops alike at every size
        return op.geometry((1,) * x.ndim, weight.shape)[0]
    extras = spread("adj", op.adj, shape)
    return tuple(axis._replace(after=axis.after - extra) for axis, extra in zip(axes, extras))


@exports(Deconvolution)
def _write_deconvolution(
    graph: GraphBuilder, op: Deconvolution, x: ValueInfo, weight: ValueInfo, *bias: ValueInfo
) -> str:
    axes = _cropping(op, x, weight)
    attributes = _attributes(axes, group=op.groups)
    if is_static(_pads(axes)) and all(-axis.after < axis.stride for axis in axes):
        attributes["pads"] = [max(pad, 0) for pad in _pads(axes)]
        attributes["output_padding"] = [max(-axis.after, 0) for axis in axes]
        return graph.add("ConvTranspose", x, weight, *bias, **attributes)
    # One cell more than the result needs, so that every slice can end at a negative position.
    extras = [maximum(-axis.after, 0) + 1 for axis in axes]
    y = graph.add("ConvTranspose", x, weight, **attributes)
    y = graph.pad(y, [(0, 0), (0, 0), *((0, extra) for extra in extras)])
    spans = ((axis.before, -(axis.after + extra), 1) for axis, extra in zip(axes, extras))
    y = graph.slice(y, dict(enumerate(spans, 2)))
    return graph.add("Add", y, graph.reshape(bias[0], along(1, x.ndim))) if bias else y


def _rounded_down(op: Pooling, axis: Axis) -> Axis:
    """The padding that gives as many windows when rounding down, as `ceil_mode` is ambiguous."""
    after = axis.after + axis.stride - 1
    if op.convention == "ceil":
        after = maximum(minimum(after, axis.reach - 1), axis.after - 1)
    return axis._replace(after=after)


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

    declared = axes = _sliding(op.window, x)
    if op.convention != "valid" and op.window.pad != "same":
        axes = tuple(_rounded_down(op, axis) for axis in declared)
    padding: dict[str, Any] = {"pads": _pads(axes)} if _holds_its_padding(axes) else {}
    if _is_auto_padded(op.window, axes):
        padding = {"auto_pad": "SAME_UPPER"}

    if op.pool_type == "max":
        lowest = np.finfo(x.dtype).min if x.dtype.kind == "f" else np.iinfo(x.dtype).min
        source = x if padding else _padded(graph, x, axes, lowest)
        return _pool(graph, "MaxPool", source, **_attributes(axes, **padding))
    if op.pool_type == "sum":
        return _sums(graph, _padded(graph, x, axes), axes, x.shape[1])
    is_dense = all(axis.dilate == 1 for axis in axes)
    if padding and is_dense and (axes == declared or not op.count_include_pad):
        padding["count_include_pad"] = int(op.count_include_pad)
        return _pool(graph, "AveragePool", x, **_attributes(axes, **padding))
    return _averages(graph, x, axes, declared if op.count_include_pad else ())


def _pool(graph: GraphBuilder, kind: str, x: Operand, **attributes: Any) -> str:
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
    return is_static(_pads(axes)) and all(pad < limit for pad, limit in zip(_pads(axes), limits))


def _sums(graph: GraphBuilder, padded: str, axes: Axes, channels: int) -> str:
    kernel: Sequence[int] = [axis.kernel for axis in axes]
    if all(axis.dilate == 1 for axis in axes):
        means = _pool(graph, "AveragePool", padded, **_attributes(axes))
        return graph.add("Mul", means, graph.constant(math.prod(kernel)))
    ones = graph.constant(np.ones((*fixed([channels]), 1, *kernel)))
    return graph.add("Conv", padded, ones, **_attributes(axes, group=channels))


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
        source = _padded(graph, x, counted) if counted else source
        return _pool(graph, "AveragePool", source, **_attributes(axes, pads=_pads(overhang)))
    cells = graph.add("Expand", graph.constant(1), graph.integers([1, 1, *x.shape[2:]]))
    cells = _padded(graph, _padded(graph, cells, counted, 1) if counted else cells, overhang)
    counts = graph.add("Max", _sums(graph, cells, axes, 1), graph.constant(1))
    return graph.add("Div", _sums(graph, _padded(graph, x, axes), axes, x.shape[1]), counts)
