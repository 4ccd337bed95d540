"""Winograd's lowering of 3x3 convolutions, and the rule for when it wins.

The rule looks at shapes alone, never at a clock, so the same call gives the same bits each time.
"""

import math

from .._compile.builder import Builder
from .._compile.op import Shape
from .._compile.steps import Value
from .._native import context
from .._native.errors import Declined
from .._native.layout import channels_last
from .._native.post_ops import Accumulate, Eltwise, PostOp
from .._native.winograd import INSTRUCTIONS, LANES, WIDEST_SLICE, FilterTransform, Winograd
from .products import Operands
from .window import Axes

Ramp = tuple[float, float, float]

# Costs in multiply-adds, fitted to `ci/bench/run winograd`.
_PER_TRANSFORMED_VALUE = {"avx512": 14, "avx2": 20, "portable": 20}[INSTRUCTIONS]
_PER_WEIGHT_FROM_CACHE, _PER_WEIGHT_FROM_MEMORY = 3, 9
_PER_WEIGHT_TRANSFORMED = 60
_PER_CALL = 500_000
_WORTH_THE_RISK = 0.85
_DIRECT_LANES = {"avx512": 16, "avx2": 8, "portable": 4}[INSTRUCTIONS]

_FLOATS_IN_CACHE = 1 << 18
_TILES_WITH_CACHED_WEIGHTS, _TILES_WITH_STREAMED_WEIGHTS = 20, 66


def applies(axes: Axes) -> bool:
    return context.settings.get().winograd and [axis[:3] for axis in axes] == [(3, 1, 1)] * 2


def choose_tile(
    axes: Axes, channels: int, shape: Shape, *, keeps_weights: bool, rival_speed: float = 1
) -> int | None:
    """The side of the tiles that are fastest for a result of `shape`, or None for no tiles.

    `rival_speed` is how much faster than in float32 the direct kernel would run.
    """
    if not applies(axes):
        return None
    depth, breadth = round_up(channels, LANES), round_up(shape[1], _slice_width(shape[1]))

    def cost(tile: int) -> float:
        positions = (tile + 2) ** 2
        weights = positions * depth * breadth
        per_tile = weights + positions * _PER_TRANSFORMED_VALUE * (depth + breadth)
        reading = _PER_WEIGHT_FROM_MEMORY if weights > _FLOATS_IN_CACHE else _PER_WEIGHT_FROM_CACHE
        per_weight = reading + _PER_WEIGHT_TRANSFORMED * (not keeps_weights)
        return _PER_CALL + tile_count(shape, tile) * per_tile + weights * per_weight

    # The direct kernel skips the padding, and fills whole vectors with filters only.
    products = shape[0] * math.prod(3 * size - 2 for size in shape[2:])
    direct = products * channels * round_up(shape[1], _DIRECT_LANES) / rival_speed
    best = min((4, 2), key=cost)
    return best if cost(best) < _WORTH_THE_RISK * direct else None


def lower(
    plan: Builder,
    tile: int,
    given: Operands,
    shape: Shape,
    padding: tuple[int, ...],
    flips: bool = False,
) -> Value:
    ramps, weight, workers = as_ramps(given.post_ops), plan.unblocked(given.weight), plan.threads()
    transform = FilterTransform(weight.desc, tile, _slice_width(shape[1]), flips)
    filters = plan.packed_by(transform, [weight], transform.result)
    block = _block(tile_count(shape, tile), filters.shape, workers)
    kernel = Winograd(transform, given.x.shape, shape, padding, block, workers, ramps)
    constants = [filters, given.bias_or_zeros(plan, shape[1])]
    return given.run(plan, kernel, constants, channels_last(shape, given.dtype), kernel.scratch)


def as_ramps(post_ops: tuple[PostOp, ...]) -> tuple[Ramp | None, ...]:
    """The activation before the addend and the one after, in the form that the kernel applies."""
    ramps: list[Ramp | None] = [None]
    for op in post_ops:
        if isinstance(op, Accumulate):
            ramps.append(None)
        elif not isinstance(op, Eltwise) or ramps[-1] or op.algorithm not in ("relu", "clip"):
            raise Declined("Winograd's kernel fuses only one relu or clip on each side of a sum")
        elif op.algorithm == "clip":
            ramps[-1] = 1, op.alpha, op.beta
        else:
            ramps[-1] = (op.alpha, -math.inf, math.inf) if op.alpha else (1, 0, math.inf)
    return tuple(ramps)


def round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def tile_count(shape: Shape, tile: int) -> int:
    return shape[0] * -(-shape[2] // tile) * -(-shape[3] // tile)


def _slice_width(filters: int) -> int:
    slices = -(-filters // WIDEST_SLICE)
    return round_up(-(-filters // slices), LANES)


def _block(tiles: int, filters: Shape, workers: int) -> int:
    """Tiles in a task: few enough to stay in the cache, and enough to repay reading the weights."""
    cached = math.prod(filters) <= _FLOATS_IN_CACHE
    blocks = -(-tiles // (_TILES_WITH_CACHED_WEIGHTS if cached else _TILES_WITH_STREAMED_WEIGHTS))
    while blocks * filters[0] % workers and blocks < tiles:
        blocks += 1
    return -(-tiles // blocks)
