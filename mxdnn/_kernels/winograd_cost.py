"""When Winograd's method wins. Costs are fitted to `ci/bench/run winograd` on a Zen 4.

The rule looks at shapes alone, never at a clock, so the same call gives the same bits each time.
"""

import math
from typing import NamedTuple

from .._ir.op import Shape
from .._native import context
from .._native.cpu_info import CPU
from .._native.winograd import MOST_INT8_CHANNELS, SLICE, TILES
from .._ops.window import Axes, Axis

WORDS_IN_CACHE = CPU.share_of_l2(0.763) // 4

# In multiply-adds of floats.
_PER_TRANSFORMED_VALUE = 14 if CPU.lanes == 16 else 20
_PER_WEIGHT_FROM_CACHE, _PER_WEIGHT_FROM_MEMORY = 3, 9
_PER_WEIGHT_TRANSFORMED = 60
_PER_SEGMENT, _PER_CALL = 800, 500_000
_WORTH_THE_RISK = 0.85

# In int8 products, by a dot product instruction.
_PER_PRODUCT, _PER_CHANNEL, _PER_FILTER, _PER_RAGGED_TILE = 2, 650, 1150, 32_000
_PER_SHORT_FROM_CACHE, _PER_SHORT_FROM_MEMORY = 4, 20


Tile = tuple[int, int]
_THREE_BY_THREE = Axis(3), Axis(3)


class Estimate(NamedTuple):
    tile: Tile
    """The rows and columns of the tiles that are fastest."""
    cost: float
    """Their time, relative to that of the direct method."""


def tile_count(shape: Shape, tile: Tile, axes: Axes = _THREE_BY_THREE) -> int:
    count = shape[0]
    for size, side, axis in zip(shape[:1:-1], (*tile[::-1], 1), axes[::-1]):
        whole, rest = divmod(size, side * axis.dilate)
        count *= whole * axis.dilate + min(rest, axis.dilate)
    return count


def for_floats(
    channels: int,
    shape: Shape,
    axes: Axes = _THREE_BY_THREE,
    *,
    keeps_weights: bool,
    rival_speed: float = 1,
) -> Estimate | None:
    """For a result of `shape`, or None where the direct kernel wins.

    `rival_speed` is how much faster than in float32 the direct kernel would run.
    """
    depth, down, across = (Axis(1), Axis(1), *axes)[-3:]
    if across.stride > 1 or across.kernel < 3:
        return None
    breadth, taps = _round_up(shape[1], 16), depth.kernel * down.kernel * across.kernel

    def reading(weights: int) -> int:
        return weights * (
            _PER_WEIGHT_FROM_MEMORY if weights > WORDS_IN_CACHE else _PER_WEIGHT_FROM_CACHE
        )

    def cost(tile: Tile) -> float:
        rows, columns = tile
        cells, height, width = (8, 1, 9 - columns) if rows == 1 else ((rows + 2) ** 2, 3, 3)
        segments = depth.kernel * -(-down.kernel // height) * -(-across.kernel // width)
        weights = cells * segments * channels * breadth
        transformed = cells * (segments * _round_up(channels, 16) + breadth)
        per_tile = weights + transformed * _PER_TRANSFORMED_VALUE + segments * _PER_SEGMENT
        packing = weights * _PER_WEIGHT_TRANSFORMED * (not keeps_weights)
        return _PER_CALL + tile_count(shape, tile, axes) * per_tile + reading(weights) + packing

    weights = taps * channels * _round_up(shape[1], CPU.lanes)
    direct = (math.prod(shape) // shape[1] * weights + reading(weights) / 2) / rival_speed
    is_square = down.stride == 1 and down.kernel >= 3
    best = min((tile for tile in TILES if is_square or tile[0] == 1), key=cost)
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
    return _if_faster((4, 4), tile_count(shape, (4, 4)) * per_tile + reading * weights, direct)


def _if_faster(tile: Tile, cost: float, direct: float) -> Estimate | None:
    return Estimate(tile, cost / direct) if cost < direct else None


def _per_direct_product() -> float:
    """oneDNN's cost on int8, or 0 where it has instructions that Winograd's kernel lacks."""
    if CPU.has_matrix_unit:
        return 0
    if not CPU.int8_products_saturate:
        return 0.95 if CPU.lanes == 16 else 0
    return {16: 1.1, 8: 1.6, 4: 0}[CPU.lanes]


def is_allowed() -> bool:
    settings = context.settings.get()
    return settings.winograd and settings.own_kernels


def applies(axes: Axes) -> bool:
    """Whether it is the one window that the low precisions have to consider."""
    return is_allowed() and [axis[:3] for axis in axes] == [(3, 1, 1)] * 2


def _round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit
