"""What convolutions and pools share.

On export, padding goes into the operator's attributes where runtimes take it, and else into a Pad.
"""

from typing import Any

from ...._ir.dim import is_static, maximum
from ...._ir.op import Shape
from ...._ir.symbol import Symbol
from ...._native.errors import ParameterError
from ...._ops.window import Axes, Axis, Window
from ..arguments import one_of
from ..builder import GraphBuilder, Operand, ValueInfo, fixed

Ints = list[int] | None


def pad_pairs(pads: Ints, x: Shape) -> list[tuple[int, int]]:
    count = len(x) - 2
    pads = pads or [0] * 2 * count
    if len(pads) != 2 * count:
        raise ParameterError(f"pads={pads}, expected {2 * count} entries for shape {x}")
    return list(zip(pads[:count], pads[count:]))


def window_arguments(
    x: Symbol, kernel: Any, strides: Ints, dilations: Ints, auto_pad: str, pads: Ints
) -> dict[str, Any]:
    one_of("auto_pad", auto_pad, "", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    window = {"kernel": kernel, "stride": strides or 1, "dilate": dilations or 1}
    if auto_pad == "SAME_LOWER":
        axes = Window.parse(**window, pad="same").over(x.shape)
        return window | {"pad": [(axis.after, axis.before) for axis in axes]}
    named = {"SAME_UPPER": "same", "VALID": "valid"}
    return window | {"pad": named.get(auto_pad) or pad_pairs(pads, x.shape)}


def window_axes(window: Window, x: ValueInfo, weight: ValueInfo | None = None) -> Axes:
    """Only their `before` and `after` may be Dims."""
    axes = window.axes(x.shape, weight.shape if weight else None)
    return tuple(Axis._make([*fixed(axis[:3]), *axis[3:]]) for axis in axes)


def sliding_axes(window: Window, x: ValueInfo, weight: ValueInfo | None = None) -> Axes:
    def same(axis: Axis, size: int) -> Axis:
        total = maximum(axis.reach - 1 - (size - 1) % axis.stride, 0)
        return axis._replace(before=total // 2, after=total - total // 2)

    axes = window_axes(window, x, weight)
    return tuple(map(same, axes, x.shape[2:])) if window.pad == "same" else axes


def pads_of(axes: Axes) -> list[int]:
    return [*(axis.before for axis in axes), *(axis.after for axis in axes)]


def window_attributes(axes: Axes, **others: Any) -> dict[str, Any]:
    kernel, stride, dilate, _, _ = zip(*axes)
    dilations = {"dilations": dilate} if max(dilate) > 1 else {}
    return {"kernel_shape": kernel, "strides": stride, **dilations, **others}


def padded(graph: GraphBuilder, x: Operand, axes: Axes, fill: Any = 0) -> str:
    return graph.pad(x, [(0, 0), (0, 0), *((axis.before, axis.after) for axis in axes)], fill)


def is_auto_padded(window: Window, axes: Axes) -> bool:
    """Runtimes disagree about SAME_UPPER with a dilation, or with a stride beyond the kernel."""
    is_plain = all(axis.dilate == 1 and axis.stride <= axis.kernel for axis in axes)
    return window.pad == "same" and is_plain and not is_static(pads_of(axes))
