"""Winograd's lowering of convolutions at stride 1: any on floats, and 3x3 on int8."""

import functools
import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from .._ir.op import FLOAT32
from .._native.cpu_info import CPU
from .._native.errors import Declined
from .._native.layout import channels_last
from .._native.post_ops import KernelEpilogue, float_epilogue
from .._native.winograd import FilterTransform, Winograd
from .._plan.builder import Builder
from .._plan.steps import Value
from . import gemm, winograd_cost
from .operands import ConvolutionProblem, Operands
from .registry import kernel

# The fewest and the most in a task.
_TILES_WITH_CACHED_WEIGHTS, _TILES_WITH_STREAMED_WEIGHTS = (12, 24), (18, 36)
_GEMM_SPEEDS = {"floats": 1, "paired": 1.05, "int16": 1.1}  # where windows must be gathered


def _estimate(problem: ConvolutionProblem) -> winograd_cost.Estimate | None:
    operands, groups, axes, shape, is_transposed = problem
    if groups > 1 or axes[-1].kernel < 3 or not winograd_cost.is_allowed():
        return None
    if is_transposed and any(axis.stride > 1 for axis in axes):
        return None
    channels, keeps_weights = operands.x.shape[1], operands.weight.is_constant
    if operands.x.dtype == FLOAT32 and not operands.meets_ties:  # its transforms round
        if operands.allows_int16:  # the choice must not depend on the batch, as the results would
            shape = 1, *shape[1:]
        rival = gemm.product_for(operands, operands.weight.shape) if keeps_weights else "floats"
        speed = _GEMM_SPEEDS[rival]
        return winograd_cost.for_floats(
            channels, shape, axes, keeps_weights=keeps_weights, rival_speed=speed
        )
    if operands.x.dtype == np.uint8 and keeps_weights and winograd_cost.applies(axes):
        return winograd_cost.for_int8(channels, shape)
    return None


def _cost(problem: ConvolutionProblem) -> float:
    estimate = _estimate(problem)
    return estimate.cost if estimate and _epilogue(problem.operands) else math.inf


def _epilogue(operands: Operands) -> KernelEpilogue | None:
    if operands.x.dtype == FLOAT32:
        return float_epilogue(operands.post_ops)
    with suppress(Declined):
        return KernelEpilogue.of(operands.post_ops)
    return None


def wins_unfused(problem: ConvolutionProblem) -> bool:
    """Floats gain even if an activation must follow on its own, but int8 would be dequantised."""
    operands = problem.operands
    return bool(operands.x.dtype == FLOAT32 and not _epilogue(operands) and _estimate(problem))


@kernel(ConvolutionProblem, cost=_cost, own=True)
def winograd(plan: Builder, problem: ConvolutionProblem) -> Value:
    operands, _, axes, shape, rotates = problem
    estimate, epilogue = _estimate(problem), _epilogue(operands)
    assert estimate is not None
    assert epilogue is not None
    if rotates:  # at stride 1 a deconvolution is a convolution with its kernel rotated 180 degrees
        axes = tuple(axis._replace(before=axis.reach - 1 - axis.before) for axis in axes)
    weight, workers = plan.unblocked(operands.weight), plan.threads()
    transform = _transform(weight.desc, estimate.tile, rotates)
    filters = plan.packed_by(transform, [weight], transform.result)
    block = _block(winograd_cost.tile_count(shape, estimate.tile, axes), transform, workers)
    x, result = gemm.with_channels_last(plan, operands.x), channels_last(shape, operands.dtype)
    addend = operands.addend and gemm.with_channels_last(plan, operands.addend)
    added = addend.desc if addend else None
    routine = Winograd(
        transform, axes, x.desc, result, added, operands.zero, block, workers, epilogue
    )
    reads = [x, filters, operands.bias_or_zeros(plan, shape[1]), *filter(None, [operands.scales])]
    return operands.dequantized(
        plan, gemm.run(plan, routine, reads, addend, result, routine.scratch)
    )


_transform = functools.lru_cache(1024)(FilterTransform)


def _block(tiles: int, transform: FilterTransform, workers: int) -> int:
    """Tiles in a task: few enough to stay in the cache, and enough to repay reading the weights."""
    words = math.prod(transform.result.shape)
    is_cached = words <= winograd_cost.WORDS_IN_CACHE
    fitting = (CPU.l2_bytes - 4 * words * is_cached) // transform.tile_bytes
    fewest, most = _TILES_WITH_CACHED_WEIGHTS if is_cached else _TILES_WITH_STREAMED_WEIGHTS
    blocks = -(-tiles // min(max(fitting, fewest), most))
    while blocks * transform.panels % workers and blocks < tiles:
        blocks += 1
    return -(-tiles // blocks)


def _swapped(problem: ConvolutionProblem, swap: Callable[[Value], Value]) -> ConvolutionProblem:
    operands, _, (*outer, down, across), (*first, height, width), _ = problem
    x, weight, addend = operands.x, operands.weight, operands.addend
    return problem._replace(
        operands=operands._replace(x=swap(x), weight=swap(weight), addend=addend and swap(addend)),
        axes=(*outer, across, down),
        shape=(*first, width, height),
    )


def _cost_of_column(problem: ConvolutionProblem) -> float:
    is_column = len(problem.axes) > 1 and problem.axes[-1].kernel == problem.shape[-1] == 1
    return _cost(_swapped(problem, lambda x: x)) if is_column else math.inf


@kernel(ConvolutionProblem, cost=_cost_of_column, own=True)
def down_a_column(plan: Builder, problem: ConvolutionProblem) -> Value:
    """Some exporters write a convolution along one axis as one of an image that is a column."""

    def swap(x: Value) -> Value:
        return plan.transpose(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))

    return swap(winograd(plan, _swapped(problem, swap)))
