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


def suits(given: Operands, groups: int, axes: Axes, shape: Shape) -> bool:
    channels, in_bytes = given.x.shape[1], given.x.dtype == np.uint8
    has_types = supports(given.x.dtype) and in_bytes == (given.dtype == np.uint8)
    if not has_types or not given.weight.is_constant or [a.dilate for a in axes] != [1, 1]:
        return False
    if groups > 1:
        is_depthwise = given.weight.shape == (channels, 1, 3, 3)
        return is_depthwise and in_bytes and axes[1].stride <= 2 and given.addend is None
    # The dense kernel copies each window, and multiplies by 32 filters whether or not they exist.
    # Both cost bytes half as much.
    seldom_overlap = all(a.kernel < 2 * a.stride if in_bytes else a.kernel == 1 for a in axes)
    repays_copying = seldom_overlap or channels <= _FEW_CHANNELS
    return repays_copying and (in_bytes or shape[1] > 16) and not has_instructions("amx")


def lower(plan: Builder, given: Operands, groups: int, axes: Axes, shape: Shape) -> Value:
    x, in_bytes = given.x, given.x.dtype == np.uint8
    addend_scale, shift, limits = _finish(given.post_ops, in_bytes)
    weight, workers = plan.unblocked(given.weight), plan.threads()
    packing = Packing(weight.desc, groups > 1, given.zero, shift)
    scales = given.scales or plan.literal(np.ones(shape[1]))
    sources = [weight, scales, given.bias_or_zeros(plan, shape[1])]
    filters = plan.packed_by(packing, sources, packing.result)

    sizes = tuple((n, m, a.stride, a.before) for a, n, m in zip(axes, x.shape[2:], shape[2:]))
    result = channels_last(shape, given.dtype)
    block = _rows(shape) if groups > 1 else _pixels(weight, shape, workers)
    kernel = Direct(packing, result, sizes, addend_scale, limits, block, workers)
    return given.run(plan, kernel, [filters], result, kernel.scratch)


def _finish(post_ops: tuple[PostOp, ...], in_bytes: bool) -> _Finish:
    """Bytes take a sum and a shift, and bfloat16 a sum and then a relu or a clip."""
    finish = _Finish()
    for position, op in enumerate(post_ops, 1):
        is_last = position == len(post_ops)
        if isinstance(op, Accumulate):
            finish = _Finish(op.scale, finish.shift - op.scale * op.zero_point)
        elif in_bytes and is_last and isinstance(op, Eltwise) and op[:2] == ("linear", 1):
            finish = finish._replace(shift=finish.shift + op.beta)
        elif not in_bytes and is_last and (limits := limits_of(op)):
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
