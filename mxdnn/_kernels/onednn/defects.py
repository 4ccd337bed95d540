"""Windows that oneDNN's kernels get wrong without an error.

A case in bfloat16 or int8 is declined, so the layer computes in float32 on the rounded values.
"""

import math

import numpy as np

from ..._ir.op import FLOAT32, Shape
from ..._native.errors import Declined
from ..._native.index_map import padded
from ..._ops.window import Axes, Axis
from ..._plan.builder import Builder
from ..._plan.steps import Value
from ..operands import Operands

# oneDNN's kernels multiply these numbers in 32 bits, and unroll their code by them.
_LARGEST_NATIVE = 2**14


def require_modest(axes: Axes) -> None:
    if any(
        max(axis.reach, axis.stride, axis.before, axis.after) > _LARGEST_NATIVE for axis in axes
    ):
        raise Declined(f"oneDNN is not given windows of more than {_LARGEST_NATIVE} cells")


def without_large_padding(plan: Builder, x: Value, axes: Axes, zero: int = 0) -> tuple[Value, Axes]:
    """Makes the padding real where a window could lie wholly in it, which kernels mishandle."""
    if all(max(axis.before, axis.after) < axis.reach for axis in axes):
        return x, axes
    if any(axis.before + axis.after > 4 * size + 64 for axis, size in zip(axes, x.shape[2:])):
        raise Declined("the padding is far larger than the input")
    widths = [(0, 0), (0, 0), *((axis.before, axis.after) for axis in axes)]
    maps = [padded(n, *width) for n, width in zip(x.shape, widths)]
    return plan.remap(x, maps, zero), tuple(axis._replace(before=0, after=0) for axis in axes)


def require_sound_kernel(impl: str, operands: Operands, shape: Shape, axes: Axes) -> None:
    """For a convolution or a deconvolution whose result has `shape`."""
    x, weight = operands.x, operands.weight
    if x.dtype == FLOAT32:
        return
    sizes = x.shape[2:]
    if "gemm_s8u8s32" in impl and 1 in (math.prod(sizes), math.prod(shape[2:])):
        raise Declined(f"{impl} mistakes the layout of a single cell")
    if "brgconv_strided" in impl and operands.zero:
        raise Declined(f"{impl} does not correct for the zero point at the edges")
    if "brg_conv_fwd" in impl:
        if len(axes) == 3 and sizes[0] == 1 < axes[0].kernel:
            raise Declined(f"{impl} mistakes a volume of depth 1 for an image")
        has_lone_channels = weight.ndim > x.ndim and weight.shape[2] == 1
        may_miss_input = any(axis.dilate > size for axis, size in zip(axes, sizes))
        if operands.zero and (has_lone_channels or may_miss_input):
            raise Declined(f"{impl} does not correct for the zero point here")


def require_sound_deconvolution(operands: Operands, axes: Axes) -> None:
    if operands.x.dtype != np.uint8:
        return
    if any(axis.after < 0 for axis in axes):
        raise Declined("oneDNN's int8 kernels mishandle cells beyond the last window")
    if operands.zero and not all(map(_takes_zero_point, axes)):
        raise Declined("oneDNN's int8 kernels mishandle a zero point at this stride")


def _takes_zero_point(axis: Axis) -> bool:
    return axis.stride == 1 or (axis.stride == 2 and axis.kernel > 1 and axis.dilate == 1)
