"""Convolutions along a very long last axis, such as audio, in tiles.

To create a kernel, oneDNN spends time and memory on every column of the result: it tries each block
size, and some kernels unroll the row. A tile also keeps the change of layout in the cache.
"""

import math
from dataclasses import replace

from .._native.errors import Declined
from .._native.index_map import padded
from .._native.layout import packed
from .._ops.convolution import Convolution, Deconvolution
from .._ops.filter_gradient import FilterGradient
from .._ops.window import Axis
from .._plan.builder import Builder
from .._plan.steps import Value
from .._plan.tiles import Region, TileTask, lower_tiled
from .convolution import AnyConvolution, ConvolutionLayer
from .epilogue import NO_EPILOGUE, Epilogue
from .onednn.convolution import backward_weights
from .onednn.defects import require_modest
from .registry import PREFERRED, kernel

LONGEST_ROW = 2**14
_SHORTEST_TILE, _LONGEST_TILE = 256, 2048
_ELEMENTS_IN_A_TILE = 2**17


def _has_long_rows(op: AnyConvolution, x: Value, weight: Value, *_: Value) -> bool:
    return op.geometry(x.shape, weight.shape)[1][-1] > LONGEST_ROW


@kernel(Convolution, Deconvolution, supports=_has_long_rows, cost=PREFERRED)
def in_tiles(
    plan: Builder,
    op: AnyConvolution,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    epilogue: Epilogue = NO_EPILOGUE,
) -> Value:
    """Tiles have three forms: the first and the last take the padding, and the rest are alike."""
    layer = ConvolutionLayer(op, weight, bias)
    (axes, shape), is_transposed = layer.geometry(x), layer.is_transposed
    axis, size, width = axes[-1], x.shape[-1], shape[-1]
    wanted = _ELEMENTS_IN_A_TILE // math.prod(shape[1:-1])
    length = max(
        _SHORTEST_TILE, min(wanted, _LONGEST_TILE, shape[0] * width // (4 * plan.threads()))
    )
    length += -length % axis.stride if is_transposed else 0
    advance = length // axis.stride if is_transposed else length * axis.stride
    read_by = _read_by_deconvolution if is_transposed else _read_by_convolution

    origin = read_by(axis, range(length))
    first = 1 + max(-(origin.start // advance), 0)
    last = min((size - origin.stop) // advance, width // length - 1)
    if last <= first:
        raise Declined("the padding leaves no tiles that are alike")
    addends = [] if epilogue.addend is None else [epilogue.addend]

    def tile(image: int, columns: range, count: int) -> TileTask:
        cells = read_by(axis, columns)
        cells = range(max(cells.start, 0), min(cells.stop, size))
        windows, covered = (cells, columns) if is_transposed else (columns, cells)
        before = covered.start - (windows.start * axis.stride - axis.before)
        after = axis._replace(before=before, after=0).extent(len(windows)) - len(covered)
        cut = axis._replace(before=before, after=after)
        images = range(image, image + 1)
        source = Region(images, cells, x.ndim - 1, advance)
        result = Region(images, columns, x.ndim - 1, length)
        return TileTask((cut, len(columns)), [source, *[result] * len(addends)], result, count)

    def lower_tile(tile: TileTask, sources: list[Value]) -> Value:
        assert isinstance(tile.form, tuple)
        cut, columns = tile.form
        own = epilogue._replace(addend=sources[1]) if addends else epilogue
        return layer.lower(plan, sources[0], (*axes[:-1], cut), (1, *shape[1:-1], columns), own)

    forms = [
        (range(first * length), 1),
        (range(first * length, (first + 1) * length), last - first),
        (range(last * length, width), 1),
    ]
    tiles = [tile(image, *form) for image in range(shape[0]) for form in forms]
    return lower_tiled(plan, [x, *addends], shape, tiles, lower_tile)


def _read_by_convolution(axis: Axis, columns: range) -> range:
    start = columns.start * axis.stride - axis.before
    return range(start, start + (len(columns) - 1) * axis.stride + axis.reach)


def _read_by_deconvolution(axis: Axis, columns: range) -> range:
    """The first window starts no later than the columns do, even if it ends before them."""
    start = (columns.start + axis.before - max(axis.reach - axis.stride, 0)) // axis.stride
    return range(start, (columns.stop - 1 + axis.before) // axis.stride + 1)


@kernel(FilterGradient, supports=lambda op, x, dy: dy.shape[-1] > LONGEST_ROW, cost=PREFERRED)
def tiles_as_a_batch(plan: Builder, op: FilterGradient, x: Value, dy: Value) -> tuple[Value, ...]:
    """The gradient of the weights sums over a batch anyway."""
    require_modest(op.axes)
    *others, axis = op.axes
    length = max(_LONGEST_TILE, -(-axis.reach // axis.stride))
    count, advance = -(-dy.shape[-1] // length), length * axis.stride
    x = _frames(plan, x, axis.before, count, advance, max(axis.reach - axis.stride, 0))
    dy = _frames(plan, dy, 0, count, length, 0)
    unread = max(axis.stride - axis.reach, 0)
    if unread:
        x = plan.index(x, [*map(range, x.shape[:-1]), range(advance - unread)])
    unpadded = replace(op, axes=(*others, axis._replace(before=0, after=0)))
    return backward_weights(plan, unpadded, x, dy)


def _frames(plan: Builder, x: Value, before: int, count: int, hop: int, overlap: int) -> Value:
    """A batch of `count` stretches of each padded row, which start `hop` cells apart."""
    *outer, size = x.shape
    total = (count + bool(overlap)) * hop
    kept = min(size, total - before)
    cells = padded(kept, before, total - before - kept)
    rows = plan.reshape(plan.remap(x, [*map(range, outer), cells]), (*outer, total // hop, hop))
    rows = plan.transpose(rows, (0, x.ndim - 1, *range(1, x.ndim - 1), x.ndim))
    shape = (outer[0], count, *outer[1:], hop + overlap)
    frames = plan.new(packed(shape, x.dtype, (0, 1, *range(3, len(shape)), 2)))
    for later, columns in enumerate([range(hop), range(hop, hop + overlap)]):
        if columns:
            source = [*map(range, shape[:-1]), range(len(columns))]
            source[1] = range(later, later + count)
            target = plan.index(frames, [*map(range, shape[:-1]), columns])
            plan.copy(plan.index(rows, source), target)
    return plan.reshape(frames, (outer[0] * count, *shape[2:]))
