"""The lowering to mxdnn's direct kernels on narrow data, and where they beat oneDNN's."""

import math
from typing import NamedTuple

import numpy as np

from .._ir.op import Shape
from .._native.direct import Direct, Packing, supports
from .._native.errors import Declined
from .._native.layout import channels_last
from .._native.post_ops import Accumulate, Eltwise, PostOp
from .._native.runtime import has_instructions
from .._plan.builder import Builder
from .._plan.steps import Value
from .functions import limits_of
from .products import Operands
from .window import Axes

_FEW_CHANNELS = 8
_BYTES_IN_A_TASK, _BYTES_OF_CACHED_WEIGHTS = 24_000, 300_000
_PIXELS_WITH_CACHED_WEIGHTS, _PIXELS_WITH_STREAMED_WEIGHTS = 56, 200  # at least, and at most


class _Finish(NamedTuple):
    """The post-ops, in the form that the kernels apply."""

    addend_scale: float | None = None
    shift: float = 0
    limits: tuple[float, float] = (-math.inf, math.inf)


def suits(operands: Operands, groups: int, axes: Axes, shape: Shape) -> bool:
    channels, is_int8 = operands.x.shape[1], operands.x.dtype == np.uint8
    has_types = supports(operands.x.dtype) and is_int8 == (operands.dtype == np.uint8)
    if not has_types or not operands.weight.is_constant or [a.dilate for a in axes] != [1, 1]:
        return False
    if groups > 1:
        is_depthwise = operands.weight.shape == (channels, 1, 3, 3)
        return is_depthwise and is_int8 and axes[1].stride <= 2 and operands.addend is None
    # The dense kernel copies each window, and multiplies by 32 filters whether or not they exist.
    # Both cost bytes half as much.
    seldom_overlap = all(a.kernel < 2 * a.stride if is_int8 else a.kernel == 1 for a in axes)
    repays_copying = seldom_overlap or channels <= _FEW_CHANNELS
    return repays_copying and (is_int8 or shape[1] > 16) and not has_instructions("amx")


def lower(plan: Builder, operands: Operands, groups: int, axes: Axes, shape: Shape) -> Value:
    x, is_int8 = operands.x, operands.x.dtype == np.uint8
    addend_scale, shift, limits = _finish(operands.post_ops, is_int8)
    weight, workers = plan.unblocked(operands.weight), plan.threads()
    packing = Packing(weight.desc, groups > 1, operands.zero, shift)
    scales = operands.scales or plan.literal(np.ones(shape[1]))
    sources = [weight, scales, operands.bias_or_zeros(plan, shape[1])]
    filters = plan.packed_by(packing, sources, packing.result)

    sizes = tuple((n, m, a.stride, a.before) for a, n, m in zip(axes, x.shape[2:], shape[2:]))
    result = channels_last(shape, operands.dtype)
    block = _rows(shape) if groups > 1 else _pixels(weight, shape, workers)
    kernel = Direct(packing, result, sizes, addend_scale, limits, block, workers)
    return operands.run(plan, kernel, [filters], result, kernel.scratch)


def _finish(post_ops: tuple[PostOp, ...], is_int8: bool) -> _Finish:
    """Bytes take a sum and a shift, and bfloat16 a sum and then a relu or a clip."""
    finish = _Finish()
    for position, op in enumerate(post_ops, 1):
        is_last = position == len(post_ops)
        if isinstance(op, Accumulate):
            finish = _Finish(op.scale, finish.shift - op.scale * op.zero_point)
        elif is_int8 and is_last and isinstance(op, Eltwise) and op[:2] == ("linear", 1):
            finish = finish._replace(shift=finish.shift + op.beta)
        elif not is_int8 and is_last and (limits := limits_of(op)):
            finish = finish._replace(limits=limits)
        else:
            raise Declined(f"the direct kernels do not fuse {op}")
    return finish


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
