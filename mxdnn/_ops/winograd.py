"""Winograd's lowering of 3x3 convolutions, on floats and on int8."""

from contextlib import suppress

import numpy as np

from .._ir.op import FLOAT32, Shape
from .._native.errors import Declined
from .._native.layout import channels_last
from .._native.post_ops import KernelEpilogue
from .._native.winograd import SLICE, FilterTransform, Winograd
from .._plan.builder import Builder
from .._plan.steps import Value
from . import winograd_rule
from .products import Operands
from .window import Axes

_TILES_WITH_CACHED_WEIGHTS, _TILES_WITH_STREAMED_WEIGHTS = 8, 16


def choose_tile(operands: Operands, groups: int, axes: Axes, shape: Shape) -> int | None:
    """The side of the tiles to use, or None for the direct method."""
    channels, keeps_weights = operands.x.shape[1], operands.weight.is_constant
    if groups > 1 or not winograd_rule.applies(axes):
        return None
    if operands.x.dtype == FLOAT32 and not operands.meets_ties:  # its transforms round
        return winograd_rule.for_floats(channels, shape, keeps_weights=keeps_weights)
    if operands.x.dtype == np.uint8 and keeps_weights:
        # Floats gain even if an activation must follow on its own, but int8 would be dequantised.
        with suppress(Declined):
            KernelEpilogue.of(operands.post_ops)
            return winograd_rule.for_int8(channels, shape)
    return None


def lower(
    plan: Builder,
    tile: int,
    operands: Operands,
    shape: Shape,
    padding: tuple[int, ...],
    rotates: bool = False,
) -> Value:
    epilogue = KernelEpilogue.of(operands.post_ops)
    if epilogue.output and operands.x.dtype == FLOAT32:
        raise Declined("Winograd's kernel does not scale a result of floats")
    weight, workers = plan.unblocked(operands.weight), plan.threads()
    transform = FilterTransform(weight.desc, tile, rotates)
    filters = plan.packed_by(transform, [weight], transform.result)
    block = _block(winograd_rule.tile_count(shape, tile), filters.size, shape[1], workers)
    result = channels_last(shape, operands.dtype)
    kernel = Winograd(
        transform, operands.x.shape, result, padding, operands.zero, block, workers, epilogue
    )
    others = [filters, operands.bias_or_zeros(plan, shape[1]), *filter(None, [operands.scales])]
    return operands.run(plan, kernel, others, result, kernel.scratch)


def _block(tiles: int, words: int, filters: int, workers: int) -> int:
    """Tiles in a task: few enough to stay in the cache, and enough to repay reading the weights."""
    is_cached = words <= winograd_rule.WORDS_IN_CACHE
    most = _TILES_WITH_CACHED_WEIGHTS if is_cached else _TILES_WITH_STREAMED_WEIGHTS
    blocks = -(-tiles // most)
    while blocks * -(-filters // SLICE) % workers and blocks < tiles:
        blocks += 1
    return -(-tiles // blocks)
