"""Winograd's lowering of 3x3 convolutions, on floats and on int8."""

import math
from contextlib import suppress

import numpy as np

from .._ir.op import FLOAT32
from .._native.errors import Declined
from .._native.layout import channels_last
from .._native.post_ops import KernelEpilogue
from .._native.winograd import SLICE, FilterTransform, Winograd
from .._plan.builder import Builder
from .._plan.steps import Value
from . import winograd_cost
from .operands import ConvolutionProblem, Operands
from .registry import kernel

_TILES_WITH_CACHED_WEIGHTS, _TILES_WITH_STREAMED_WEIGHTS = 8, 16


def _estimate(problem: ConvolutionProblem) -> winograd_cost.Estimate | None:
    operands, shape = problem.operands, problem.shape
    if problem.groups > 1 or not winograd_cost.applies(problem.axes):
        return None
    channels, keeps_weights = operands.x.shape[1], operands.weight.is_constant
    if operands.x.dtype == FLOAT32 and not operands.meets_ties:  # its transforms round
        return winograd_cost.for_floats(channels, shape, keeps_weights=keeps_weights)
    if operands.x.dtype == np.uint8 and keeps_weights:
        return winograd_cost.for_int8(channels, shape)
    return None


def _cost(problem: ConvolutionProblem) -> float:
    estimate = _estimate(problem)
    return estimate.cost if estimate and _fuses(problem.operands) else math.inf


def _fuses(operands: Operands) -> bool:
    with suppress(Declined):
        return not (KernelEpilogue.of(operands.post_ops).output and operands.x.dtype == FLOAT32)
    return False


def wins_unfused(problem: ConvolutionProblem) -> bool:
    """Floats gain even if an activation must follow on its own, but int8 would be dequantised."""
    return bool(
        problem.operands.x.dtype == FLOAT32 and _estimate(problem) and not _fuses(problem.operands)
    )


@kernel(ConvolutionProblem, cost=_cost, own=True)
def winograd(plan: Builder, problem: ConvolutionProblem) -> Value:
    operands, _, axes, shape, rotates = problem
    estimate, epilogue = _estimate(problem), KernelEpilogue.of(operands.post_ops)
    assert estimate is not None
    tile = estimate.tile
    # At stride 1 a deconvolution is a convolution with the kernel rotated 180 degrees.
    padding = tuple(axis.reach - 1 - axis.before if rotates else axis.before for axis in axes)
    weight, workers = plan.unblocked(operands.weight), plan.threads()
    transform = FilterTransform(weight.desc, tile, rotates)
    filters = plan.packed_by(transform, [weight], transform.result)
    block = _block(winograd_cost.tile_count(shape, tile), filters.size, shape[1], workers)
    result = channels_last(shape, operands.dtype)
    routine = Winograd(
        transform, operands.x.shape, result, padding, operands.zero, block, workers, epilogue
    )
    others = [filters, operands.bias_or_zeros(plan, shape[1]), *filter(None, [operands.scales])]
    return operands.run(plan, routine, others, result, routine.scratch)


def _block(tiles: int, words: int, filters: int, workers: int) -> int:
    """Tiles in a task: few enough to stay in the cache, and enough to repay reading the weights."""
    is_cached = words <= winograd_cost.WORDS_IN_CACHE
    most = _TILES_WITH_CACHED_WEIGHTS if is_cached else _TILES_WITH_STREAMED_WEIGHTS
    blocks = -(-tiles // most)
    while blocks * -(-filters // SLICE) % workers and blocks < tiles:
        blocks += 1
    return -(-tiles // blocks)
