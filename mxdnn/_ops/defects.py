"""Windows for which oneDNN's bfloat16 and int8 kernels return wrong values, without an error.

Each is declined, so the layer computes in float32 on the rounded values.
"""

import math

import numpy as np

from .._ir.op import FLOAT32, Shape
from .._native.errors import Declined
from .products import Operands
from .window import Axes, Axis


def require_sound_kernel(impl: str, given: Operands, shape: Shape, axes: Axes) -> None:
    """For a convolution or a deconvolution whose result has `shape`."""
    x, weight = given.x, given.weight
    if x.dtype == FLOAT32:
        return
    sizes = x.shape[2:]
    if "gemm_s8u8s32" in impl and 1 in (math.prod(sizes), math.prod(shape[2:])):
        raise Declined(f"{impl} mistakes the layout of a single cell")
    if "brgconv_strided" in impl and given.zero:
        raise Declined(f"{impl} does not correct for the zero point at the edges")
    if "brg_conv_fwd" in impl:
        if len(axes) == 3 and sizes[0] == 1 < axes[0].kernel:
            raise Declined(f"{impl} mistakes a volume of depth 1 for an image")
        has_lone_channels = weight.ndim > x.ndim and weight.shape[2] == 1
        may_miss_input = any(axis.dilate > size for axis, size in zip(axes, sizes))
        if given.zero and (has_lone_channels or may_miss_input):
            raise Declined(f"{impl} does not correct for the zero point here")


def require_sound_deconvolution(given: Operands, axes: Axes) -> None:
    if given.x.dtype != np.uint8:
        return
    if any(axis.after < 0 for axis in axes):
        raise Declined("oneDNN's int8 kernels mishandle cells beyond the last window")
    if given.zero and not all(map(_takes_zero_point, axes)):
        raise Declined("oneDNN's int8 kernels mishandle a zero point at this stride")


def _takes_zero_point(axis: Axis) -> bool:
    return axis.stride == 1 or (axis.stride == 2 and axis.kernel > 1 and axis.dilate == 1)
