"""Winograd's lowering of 3x3 convolutions on bytes, whose sums are exact, and when it wins."""

import math

from .._compile.builder import Builder
from .._compile.op import Shape
from .._compile.steps import Value
from .._native.errors import Declined
from .._native.layout import channels_last
from .._native.post_ops import Accumulate, Eltwise
from .._native.runtime import has_instructions
from .._native.winograd import (
    INSTRUCTIONS,
    INT8_MOST_CHANNELS,
    INT8_SLICE,
    LANES,
    Int8FilterTransform,
    Int8Winograd,
)
from .products import Operands
from .window import Axes
from .winograd import applies, as_ramps, round_up, tile_count

# Costs in VNNI's products of bytes, fitted to `ci/bench/run winograd --precision int8`.
_PER_PRODUCT, _PER_CHANNEL, _PER_FILTER, _PER_PARTIAL_STORE = 2, 650, 1150, 2000
_PER_WEIGHT_FROM_CACHE, _PER_WEIGHT_FROM_MEMORY = 4, 20

_WEIGHTS_IN_CACHE = 350_000
_TILES_WITH_CACHED_WEIGHTS, _TILES_WITH_STREAMED_WEIGHTS = 8, 16


def _per_direct_product() -> float:
    """oneDNN's cost on the same scale, or 0 where it has instructions that this kernel lacks."""
    if has_instructions("amx"):
        return 0
    if has_instructions("vnni"):
        return 0.95 if INSTRUCTIONS == "avx512" else 0
    return {"avx512": 1.1, "avx2": 1.6, "portable": 0}[INSTRUCTIONS]


def wins(channels: int, shape: Shape) -> bool:
    filters = round_up(shape[1], INT8_SLICE)
    weights = 36 * channels * filters
    transforms = _PER_CHANNEL * round_up(channels, INT8_SLICE) + _PER_FILTER * filters
    transforms += 16 * _PER_PARTIAL_STORE * bool(shape[1] % LANES)
    reading = _PER_WEIGHT_FROM_MEMORY if weights > _WEIGHTS_IN_CACHE else _PER_WEIGHT_FROM_CACHE
    cost = tile_count(shape, 4) * (_PER_PRODUCT * weights + transforms) + reading * weights
    return cost < _per_direct_product() * 9 * channels * math.prod(shape)


def lower(plan: Builder, given: Operands, groups: int, axes: Axes, shape: Shape) -> Value:
    channels = given.x.shape[1]
    is_possible = applies(axes) and groups == 1 and channels <= INT8_MOST_CHANNELS
    if not is_possible or not wins(channels, shape):
        raise Declined("the direct method is as fast")
    assert given.scales is not None
    post_ops, last = given.post_ops, (1.0, 0.0)
    if post_ops and isinstance(op := post_ops[-1], Eltwise) and op.algorithm == "linear":
        post_ops, last = post_ops[:-1], (op.alpha, op.beta)
    adding = next((op for op in post_ops if isinstance(op, Accumulate)), Accumulate())
    ramps, lines = as_ramps(post_ops), ((adding.scale, -adding.zero_point * adding.scale), last)

    weight, result = plan.unblocked(given.weight), channels_last(shape, given.dtype)
    transform = Int8FilterTransform(weight.desc)
    filters = plan.packed_by(transform, [weight], transform.result)
    padding, block = tuple(axis.before for axis in axes), _block(tile_count(shape, 4), filters.size)
    kernel = Int8Winograd(
        transform, given.x.shape, result, padding, given.zero, block, plan.threads(), ramps, lines
    )
    constants = [filters, given.scales, given.bias_or_zeros(plan, shape[1])]
    return given.run(plan, kernel, constants, result, kernel.scratch)


def _block(tiles: int, weights: int) -> int:
    is_cached = weights <= _WEIGHTS_IN_CACHE
    most = _TILES_WITH_CACHED_WEIGHTS if is_cached else _TILES_WITH_STREAMED_WEIGHTS
    return -(-tiles // -(-tiles // most))
