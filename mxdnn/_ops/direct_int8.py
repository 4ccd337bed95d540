"""The lowering to mxdnn's direct kernels on bytes, for the layers on which they beat oneDNN's."""

import math

import numpy as np

from .._compile.builder import Builder
from .._compile.op import Shape
from .._compile.steps import Value
from .._native.errors import Declined
from .._native.int8 import IS_SUPPORTED, Direct, Packing
from .._native.layout import channels_last
from .._native.post_ops import Accumulate, Eltwise, PostOp
from .._native.runtime import has_instructions
from .products import Operands
from .window import Axes

_FEW_CHANNELS = 8
_BYTES_IN_A_TASK, _BYTES_OF_CACHED_WEIGHTS = 24_000, 300_000
_PIXELS_WITH_CACHED_WEIGHTS, _PIXELS_WITH_STREAMED_WEIGHTS = 56, 200  # at least, and at most


def lower(plan: Builder, given: Operands, groups: int, axes: Axes, shape: Shape) -> Value:
    is_possible = IS_SUPPORTED and given.dtype == np.uint8 and [a.dilate for a in axes] == [1, 1]
    if not is_possible or not (_suits_depthwise if groups > 1 else _suits_dense)(given, axes):
        raise Declined("oneDNN's int8 kernel is as fast")
    assert given.scales is not None
    addend_scale, shift = _linear(given.post_ops)
    weight, workers = plan.unblocked(given.weight), plan.threads()
    packing = Packing(weight.desc, groups > 1, given.zero, shift)
    sources = [weight, given.scales, given.bias_or_zeros(plan, shape[1])]
    filters = plan.packed_by(packing, sources, packing.result)

    sizes = tuple((n, m, a.stride, a.before) for a, n, m in zip(axes, given.x.shape[2:], shape[2:]))
    block = _rows(shape) if groups > 1 else _pixels(weight, shape, workers)
    kernel = Direct(packing, shape[0], sizes, addend_scale, block, workers)
    return given.run(plan, kernel, [filters], channels_last(shape, given.dtype), kernel.scratch)


def _suits_depthwise(given: Operands, axes: Axes) -> bool:
    is_depthwise = given.weight.shape == (given.x.shape[1], 1, 3, 3)
    return is_depthwise and axes[1].stride <= 2 and given.addend is None


def _suits_dense(given: Operands, axes: Axes) -> bool:
    """The kernel copies each window, which costs too much where many long ones overlap."""
    seldom_overlap = all(axis.kernel < 2 * axis.stride for axis in axes)
    return (seldom_overlap or given.x.shape[1] <= _FEW_CHANNELS) and not has_instructions("amx")


def _linear(post_ops: tuple[PostOp, ...]) -> tuple[float | None, float]:
    """The scale of the addend, if there is one, and what is added besides."""
    addend_scale, shift = None, 0.0
    for op in post_ops:
        if isinstance(op, Accumulate):
            addend_scale, shift = op.scale, shift - op.scale * op.zero_point
        elif isinstance(op, Eltwise) and (op.algorithm, op.alpha) == ("linear", 1):
            shift += op.beta
        else:
            raise Declined("saturation is the only activation that these kernels have")
    return addend_scale, shift


def _rows(shape: Shape) -> int:
    return max(_BYTES_IN_A_TASK // (3 * shape[1] * shape[3]), 1)


def _pixels(weight: Value, shape: Shape, workers: int) -> int:
    """Few enough to stay in the cache, and enough to repay reading the weights."""
    pixels, pixel_bytes = math.prod(shape) // shape[1], math.prod(weight.shape[1:]) + shape[1]
    most = _PIXELS_WITH_STREAMED_WEIGHTS
    if weight.size <= _BYTES_OF_CACHED_WEIGHTS:
        most = max(_BYTES_IN_A_TASK // pixel_bytes, _PIXELS_WITH_CACHED_WEIGHTS)
    blocks = -(-pixels // most)
    if pixels > shape[1]:  # then the workers had better share out the pixels than the filters
        blocks += -blocks % workers
    return -(-pixels // blocks)
