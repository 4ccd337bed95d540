"""When Winograd's method wins. Costs are fitted to `ci/bench/run winograd` on a Zen 4.

The rule looks at shapes alone, never at a clock, so the same call gives the same bits each time.
"""

import math
from typing import NamedTuple

from .._ir.op import Shape
from .._native import context
from .._native.cpu_info import CPU
from .._native.winograd import MOST_INT8_CHANNELS, SLICE
from .._ops.window import Axes

WORDS_IN_CACHE = CPU.share_of_l2(0.763) // 4
_LANES = CPU.vector_bytes // 4

# In multiply-adds of floats.
_PER_TRANSFORMED_VALUE = 14 if _LANES == 16 else 20
_PER_WEIGHT_FROM_CACHE, _PER_WEIGHT_FROM_MEMORY = 3, 9
_PER_WEIGHT_TRANSFORMED = 60
_PER_CALL = 500_000
_WORTH_THE_RISK = 0.85

# In int8 products, by a dot product instruction.
_PER_PRODUCT, _PER_CHANNEL, _PER_FILTER, _PER_RAGGED_TILE = 2, 650, 1150, 32_000
_PER_SHORT_FROM_CACHE, _PER_SHORT_FROM_MEMORY = 4, 20


class Estimate(NamedTuple):
    tile: int
    """The side of the tiles that are fastest."""
    cost: float
    """Their time, relative to that of oneDNN's direct kernel."""


def tile_count(shape: Shape, tile: int) -> int:
    return shape[0] * -(-shape[2] // tile) * -(-shape[3] // tile)


def for_floats(
    channels: int, shape: Shape, *, keeps_weights: bool, rival_speed: float = 1
) -> Estimate | None:
    """For a result of `shape`, or None where the direct kernel wins.

    `rival_speed` is how much faster than in float32 the direct kernel would run.
    """
    depth, breadth = _round_up(channels, 16), _round_up(shape[1], 16)

    def cost(tile: int) -> float:
        cells = (tile + 2) ** 2
        weights = cells * depth * breadth
        per_tile = weights + cells * _PER_TRANSFORMED_VALUE * (depth + breadth)
        reading = _PER_WEIGHT_FROM_MEMORY if weights > WORDS_IN_CACHE else _PER_WEIGHT_FROM_CACHE
        per_weight = reading + _PER_WEIGHT_TRANSFORMED * (not keeps_weights)
        return _PER_CALL + tile_count(shape, tile) * per_tile + weights * per_weight

    # The direct kernel skips the padding, and fills whole vectors with filters only.
    products = shape[0] * math.prod(3 * size - 2 for size in shape[2:])
    direct = products * channels * _round_up(shape[1], _LANES) / rival_speed
    best = min((4, 2), key=cost)
    return _if_faster(best, cost(best), _WORTH_THE_RISK * direct)


def for_int8(channels: int, shape: Shape) -> Estimate | None:
    """Only the larger tiles make up for multiplying 16 bits."""
    if channels > MOST_INT8_CHANNELS:
        return None
    breadth = _round_up(shape[1], SLICE)
    weights = 36 * channels * breadth
    per_tile = _PER_PRODUCT * weights + _PER_RAGGED_TILE * bool(shape[1] % 16)
    per_tile += _PER_CHANNEL * _round_up(channels, 32) + _PER_FILTER * breadth
    reading = _PER_SHORT_FROM_MEMORY if weights > 2 * WORDS_IN_CACHE else _PER_SHORT_FROM_CACHE
    direct = _per_direct_product() * 9 * channels * math.prod(shape)
    return _if_faster(4, tile_count(shape, 4) * per_tile + reading * weights, direct)


def _if_faster(tile: int, cost: float, direct: float) -> Estimate | None:
    return Estimate(tile, cost / direct) if cost < direct else None


def _per_direct_product() -> float:
    """oneDNN's cost on int8, or 0 where it has instructions that Winograd's kernel lacks."""
    if CPU.has_matrix_unit:
        return 0
    if not CPU.int8_products_saturate:
        return 0.95 if _LANES == 16 else 0
    return {16: 1.1, 8: 1.6, 4: 0}[_LANES]


def applies(axes: Axes) -> bool:
    settings = context.settings.get()
    return settings.winograd and settings.own_kernels and [a[:3] for a in axes] == [(3, 1, 1)] * 2


def _round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit
