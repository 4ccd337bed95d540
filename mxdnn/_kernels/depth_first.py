"""Convolutions in a row, run strip by strip so that the values between them stay in the cache."""

import math
from collections.abc import Sequence
from dataclasses import replace

from .._ir.op import Shape
from .._native import context
from .._native.cpu_info import CPU
from .._native.errors import Declined
from .._ops.convolution import Convolution
from .._ops.depth_first import DepthFirst
from .._ops.fused import Fused
from .._ops.window import Axes, Window
from .._plan.builder import Builder
from .._plan.steps import Value
from .._plan.tiles import Region, TileTask, lower_tiled
from .registry import PREFERRED, kernel

# Of the widest value, so that two of them about fill a core's cache. Below the floors, tiles lose
# more than they save: with 512 KB of L2, tiles of half that size slow MobileNetV2 by 5%.
_BYTES_IN_A_TILE = max(CPU.share_of_l2(0.572), 600_000)
# Elements of a value in between. Quantised ones are cheaper to move, so they must be many more.
_WORTH_TILING, _QUANTIZED_FACTOR = max(CPU.share_of_l2(0.244) // 4, 64_000), 24
_ARITHMETIC_BOUND_FACTOR = 12
_FEWEST_ROWS = 4  # strips overlap, and thinner ones would repeat too much work


@kernel(DepthFirst, cost=PREFERRED)
def in_tiles(plan: Builder, op: DepthFirst, x: Value, *others: Value) -> Value:
    shapes = [spec.shape for spec in op.specs(x.spec, tuple(value.spec for value in others))]
    if not _repays_tiles(op, shapes, x, others):
        raise Declined("the values in between fit the cache as they are")
    windows, results = zip(
        *(
            _convolution_of(link).geometry(shape, own[0].shape)
            for (link, own), shape in zip(op.parts(others), shapes)
        )
    )
    addend = others[-1:] if op.links[-1].has_addend else ()
    if any(value.shape != results[-1] for value in addend):
        raise Declined("the sum broadcasts")

    def lower_tile(tile: TileTask, sources: list[Value]) -> Value:
        y, *addends = sources
        inputs = (*others[: len(others) - len(addend)], *addends)
        assert isinstance(tile.form, tuple)
        for (link, own), (axes, _) in zip(op.parts(inputs), tile.form):
            cut = replace(_convolution_of(link), window=Window.of(axes))
            y = plan.apply(replace(link, head=cut), y, *own)
        return y

    regions = _regions_of_result(shapes, plan.threads(), _stored_itemsize(op.links[0]))
    tiles = [_tile(windows, shapes, region, len(addend)) for region in regions]
    return lower_tiled(plan, [x, *addend], shapes[-1], tiles, lower_tile)


def _repays_tiles(
    op: DepthFirst, shapes: Sequence[Shape], x: Value, others: Sequence[Value]
) -> bool:
    first, *between, last = map(math.prod, shapes)
    if op.links[0].result_qparams:
        return max(between) >= _WORTH_TILING * _QUANTIZED_FACTOR
    if context.settings.get().own_kernels and not x.desc.is_blocked:
        return False  # `depthwise.with_neighbours` takes all that gain
    # Without AVX-512 arithmetic takes most of the time. On a Zen 3, small values then gain only
    # if they are most of what is moved, and if strips overlap little.
    is_thin = all(own[0].shape[2] <= 3 for _, own in op.parts(others))
    is_memory_bound = CPU.vector_bytes >= 64 or (is_thin and max(between) >= 2 * (first + last))
    return max(between) >= _WORTH_TILING * (1 if is_memory_bound else _ARITHMETIC_BOUND_FACTOR)


@kernel(DepthFirst)
def layer_by_layer(plan: Builder, op: DepthFirst, x: Value, *others: Value) -> Value:
    for (link, own), name in zip(op.parts(others), op.names):
        (x,) = plan.apply_all(link, [x, *own], name)
    return x


def _stored_itemsize(link: Fused) -> int:
    return link.result_qparams.dtype.itemsize if link.result_qparams else 4


def _convolution_of(link: Fused) -> Convolution:
    assert isinstance(link.head, Convolution)
    return link.head


def _tile(
    windows: Sequence[Axes], shapes: Sequence[Shape], result: Region, addends: int
) -> TileTask:
    """Works back from the result's rows to the input's. Padding stays only at the image's edge."""
    rows, form = result.rows, []
    for (down, across), shape in zip(windows[::-1], shapes[-2::-1]):
        start = rows.start * down.stride - down.before
        stop = (rows.stop - 1) * down.stride - down.before + down.reach
        rows = range(max(start, 0), min(stop, shape[2]))
        if not rows:
            raise Declined("a strip lies wholly in the padding")
        cut = down._replace(before=rows.start - start, after=stop - rows.stop)
        form.append(((cut, across), (len(result.images), len(rows))))
    return TileTask(tuple(form[::-1]), [Region(result.images, rows), *[result] * addends], result)


def _regions_of_result(shapes: Sequence[Shape], threads: int, itemsize: int) -> list[Region]:
    """Strips of one image, or several whole images, in a number that the threads can share."""
    batch, _, height, _ = shapes[-1]
    widest = max(math.prod(shape[1:]) for shape in shapes[1:-1]) * itemsize
    most = max(height // _FEWEST_ROWS, 1)
    strips = min(-(-widest // _BYTES_IN_A_TILE), most)
    while batch * strips % threads and strips < most:
        strips += 1
    if batch * strips < threads:
        raise Declined("the images are too small to share out")
    rows, fitting = -(-height // strips), min(_BYTES_IN_A_TILE // widest, batch // threads)
    images = max((n for n in range(1, fitting + 1) if batch % (n * threads) == 0), default=1)
    return [
        Region(range(image, image + images), range(row, min(row + rows, height)))
        for image in range(0, batch, images)
        for row in range(0, height, rows)
    ]
