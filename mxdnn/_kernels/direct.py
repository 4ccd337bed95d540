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
from . import gemm
from .operands import ConvolutionProblem
from .registry import PREFERRED, kernel

_FEW_CHANNELS = 8
_BYTES_IN_A_TASK, _BYTES_OF_CACHED_WEIGHTS = CPU.share_of_l1(0.73), CPU.share_of_l2(0.286)
_PIXELS_WITH_CACHED_WEIGHTS, _PIXELS_WITH_STREAMED_WEIGHTS = 56, 200  # at least, and at most


def _is_supported(problem: ConvolutionProblem) -> bool:
    operands, dtype = problem.operands, problem.operands.x.dtype
    has_types = supports(dtype) and (dtype == np.uint8) == (operands.dtype == np.uint8)
    if not has_types or problem.is_transposed or not operands.weight.is_constant:
        return False
    return [axis.dilate for axis in problem.axes] == [1, 1]


def _suits_depthwise(problem: ConvolutionProblem) -> bool:
    (x, weight, _, addend, *_), groups, axes, *_ = problem
    if groups == 1 or x.dtype != np.uint8 or not _is_supported(problem):
        return False
    return weight.shape == (x.shape[1], 1, 3, 3) and axes[1].stride <= 2 and addend is None


def _suits_dense(problem: ConvolutionProblem) -> bool:
    (x, *_), groups, axes, shape, _ = problem
    if groups > 1 or not _is_supported(problem) or CPU.has_matrix_unit:
        return False
    # The kernel copies each window, and multiplies by 32 filters whether or not they exist.
    # Both cost int8 half as much.
    is_int8 = x.dtype == np.uint8
    seldom_overlap = all(a.kernel < 2 * a.stride if is_int8 else a.kernel == 1 for a in axes)
    return (seldom_overlap or x.shape[1] <= _FEW_CHANNELS) and (is_int8 or shape[1] > 16)


@kernel(ConvolutionProblem, supports=_suits_depthwise, cost=PREFERRED, own=True)
def depthwise(plan: Builder, problem: ConvolutionProblem) -> Value:
    return _emit(plan, problem, _rows(problem.shape))


@kernel(ConvolutionProblem, supports=_suits_dense, cost=PREFERRED, own=True)
def dense(plan: Builder, problem: ConvolutionProblem) -> Value:
    weight = plan.unblocked(problem.operands.weight)
    return _emit(plan, problem, _pixels(weight, problem.shape, plan.threads()))


def _emit(plan: Builder, problem: ConvolutionProblem, block: int) -> Value:
    operands, groups, axes, shape, _ = problem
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
    routine = Direct(packing, result, sizes, epilogue, block, workers)
    reads = [plan.convert(x, channels_last(*x.spec)), filters]
    addend = operands.addend and plan.convert(operands.addend, result)
    y = gemm.run(plan, routine, reads, addend, result, routine.scratch)
    return operands.dequantized(plan, y)


def _can_apply(epilogue: KernelEpilogue, is_int8: bool) -> bool:
    """Int8 takes a sum and a shift, and bfloat16 a sum and then a relu or a clip."""
    _, before, addend, after, output = epilogue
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
