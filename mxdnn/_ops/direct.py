"""The lowering to mxdnn's direct kernels on int8 and bfloat16, and where they beat oneDNN's."""

import math

import numpy as np

from .._ir.op import Shape
from .._native.cpu_info import CPU
from .._native.direct import Direct, Packing, supports
from .._native.errors import Declined
from .._native.layout import channels_last
from .._native.post_ops import KernelEpilogue
from .._plan.builder import Builder
from .._plan.steps import Value
from .products import Operands
from .window import Axes

_FEW_CHANNELS = 8
_BYTES_IN_A_TASK, _BYTES_OF_CACHED_WEIGHTS = CPU.share_of_l1(0.73), CPU.share_of_l2(0.286)
_PIXELS_WITH_CACHED_WEIGHTS, _PIXELS_WITH_STREAMED_WEIGHTS = 56, 200  # at least, and at most


def suits(operands: Operands, groups: int, axes: Axes, shape: Shape) -> bool:
    channels, is_int8 = operands.x.shape[1], operands.x.dtype == np.uint8
    has_types = supports(operands.x.dtype) and is_int8 == (operands.dtype == np.uint8)
    if not has_types or not operands.weight.is_constant or [a.dilate for a in axes] != [1, 1]:
        return False
    if groups > 1:
        is_depthwise = operands.weight.shape == (channels, 1, 3, 3)
        return is_depthwise and is_int8 and axes[1].stride <= 2 and operands.addend is None
    # The dense kernel copies each window, and multiplies by 32 filters whether or not they exist.
    # Both cost int8 half as much.
    seldom_overlap = all(a.kernel < 2 * a.stride if is_int8 else a.kernel == 1 for a in axes)
    repays_copying = seldom_overlap or channels <= _FEW_CHANNELS
    return repays_copying and (is_int8 or shape[1] > 16) and not CPU.has_matrix_unit


def lower(plan: Builder, operands: Operands, groups: int, axes: Axes, shape: Shape) -> Value:
    x, is_int8 = operands.x, operands.x.dtype == np.uint8
    epilogue = KernelEpilogue.of(operands.post_ops)
    if not _can_apply(epilogue, is_int8):
        raise Declined(f"the direct kernels do not fuse {operands.post_ops}")
    shift = sum(affine.shift for affine in (epilogue.addend, epilogue.output) if affine)
    weight, workers = plan.unblocked(operands.weight), plan.threads()
    packing = Packing(weight.desc, groups > 1, operands.zero, shift)
    scales = operands.scales or plan.literal(np.ones(shape[1]))
    sources = [weight, scales, operands.bias_or_zeros(plan, shape[1])]
    filters = plan.packed_by(packing, sources, packing.result)

    sizes = tuple((n, m, a.stride, a.before) for a, n, m in zip(axes, x.shape[2:], shape[2:]))
    result = channels_last(shape, operands.dtype)
    block = _rows(shape) if groups > 1 else _pixels(weight, shape, workers)
    kernel = Direct(packing, result, sizes, epilogue, block, workers)
    return operands.run(plan, kernel, [filters], result, kernel.scratch)


def _can_apply(epilogue: KernelEpilogue, is_int8: bool) -> bool:
    """Int8 takes a sum and a shift, and bfloat16 a sum and then a relu or a clip."""
    before, addend, after, output = epilogue
    if is_int8:
        return not before and not after and (not output or output.scale == 1)
    last = after if addend else before
    return not output and not (before and addend) and (not last or last.slope == 1)


def _rows(shape: Shape) -> int:
    return max(_BYTES_IN_A_TASK // (3 * shape[1] * shape[3]), 1)


def _pixels(weight: Value, shape: Shape, workers: int) -> int:
    """Few enough to stay in the cache, and enough to repay reading the weights."""
    pixels = math.prod(shape) // shape[1]
    pixel_bytes = (math.prod(weight.shape[1:]) + shape[1]) * weight.dtype.itemsize
    most = _PIXELS_WITH_STREAMED_WEIGHTS
    if weight.desc.nbytes <= _BYTES_OF_CACHED_WEIGHTS:
        most = max(_BYTES_IN_A_TASK // pixel_bytes, _PIXELS_WITH_CACHED_WEIGHTS)
    blocks = -(-pixels // most)
    if pixels > shape[1]:  # then the workers had better share out the pixels than the filters
        blocks += -blocks % workers
    return -(-pixels // blocks)
