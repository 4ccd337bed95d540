"""Operators that reshape, slice, join and repeat."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import zip_longest

from ...._ir.dim import unequal
from ...._ir.dispatch import apply
from ...._ir.guards import mismatch, violated
from ...._ir.op import Shape, Tensor
from ...._native.errors import ModelError, ShapeError, UnsupportedError
from ...._native.layout import MAX_AXES
from ...._ops.concat import concat, split
from ...._ops.rearrange import SpaceToDepth, Tile, depth_to_space, pad
from ..attributes import Attributes
from ..graph import MOST_OUTPUTS
from ..layer import Layer, axis_in, on_axis, require_axes, translates

_KEEP, _INFER, _KEEP_REST, _MERGE, _SPLIT = 0, -1, -2, -3, -4
_NUMPY_CODES = {-1: _INFER, -2: _KEEP, -4: _KEEP_REST, -5: _MERGE, -6: _SPLIT}


def _decoded(codes: Sequence[int], shape: Shape) -> list[int]:
    """The sizes that `Reshape` asks for, with -1 still in place. Raises if the codes run over."""
    pending, sizes, result = list(codes), list(shape), list[int]()
    while pending:
        code = pending.pop(0)
        if code == _KEEP:
            result.append(sizes.pop(0))
        elif code == _KEEP_REST:
            result, sizes = result + sizes, []
        elif code == _MERGE:
            result.append(sizes.pop(0) * sizes.pop(0))
        elif code == _SPLIT:
            whole, first, second = sizes.pop(0), pending.pop(0), pending.pop(0)
            first = whole // second if first == _INFER else first
            second = whole // first if second == _INFER else second
            if mismatch(first * second, whole) or violated(first < 0):
                raise IndexError
            result += first, second
        else:
            result.append(code)
            del sizes[:1]
    return result


def _reshaped(x: Tensor, codes: Sequence[int], reverse: bool) -> Tensor:
    if len(codes) > 3 * MAX_AXES:  # a split takes three
        raise ShapeError(f"shape has {len(codes)} entries, but arrays have up to {MAX_AXES} axes")
    step = -1 if reverse else 1
    try:
        sizes = _decoded(codes[::step], x.shape[::step])[::step]
    except (IndexError, ZeroDivisionError):
        raise ShapeError(f"shape={codes} does not fit an input of shape {x.shape}") from None
    return x.reshape(sizes)


@translates("Reshape", "reshape")
def _reshape(attributes: Attributes) -> Layer:
    codes, reverse = attributes.integers("shape", ()), attributes.flag("reverse")
    older, keeps_batch = attributes.integers("target_shape", ()), attributes.flag("keep_highest")
    if not codes:
        if not older:
            raise ModelError("shape is missing, expected a tuple of integers")
        codes = tuple(size or _INFER for size in older)
        codes, reverse = (_KEEP, *codes[1:]) if keeps_batch else codes, False
    return Layer(lambda x: _reshaped(x, codes, reverse))


@translates("_npx_reshape", "_np_reshape")
def _numpy_reshape(attributes: Attributes) -> Layer:
    attributes.choice("order", ["C"], "C")
    sizes, reverse = attributes.integers("newshape", ()), attributes.flag("reverse")
    if any(size <= 0 and size not in _NUMPY_CODES for size in sizes):
        raise UnsupportedError(f"newshape={sizes}, expected no 0 or -3")
    codes = tuple(_NUMPY_CODES.get(size, size) for size in sizes)
    return Layer(lambda x: _reshaped(x, codes, reverse))


@translates("reshape_like")
def _reshape_like(attributes: Attributes) -> Layer:
    start, stop = attributes.integer("lhs_begin", 0), attributes.integer("lhs_end", None)
    taken = slice(attributes.integer("rhs_begin", 0), attributes.integer("rhs_end", None))

    def run(x: Tensor, like: Tensor) -> Tensor:
        rest = () if stop is None else x.shape[stop:]
        return x.reshape((*x.shape[:start], *like.shape[taken], *rest))

    return Layer(run, inputs=2)


@translates("Flatten", "flatten")
def _flatten(_: Attributes) -> Layer:
    return Layer(lambda x: x if x.ndim == 2 else x.reshape(*x.shape[:1], math.prod(x.shape[1:])))


@translates("expand_dims", "_npi_expand_dims")
def _expand_dims(attributes: Attributes) -> Layer:
    axis = attributes.integer("axis")
    return Layer(lambda x: x[on_axis(axis_in(x.ndim + 1, axis), None)])


@translates("squeeze")
def _squeeze(attributes: Attributes) -> Layer:
    requested = attributes.integers("axis", ())

    def run(x: Tensor) -> Tensor:
        axes = {axis_in(x.ndim, axis) for axis in requested}
        axes = axes or {axis for axis, size in enumerate(x.shape) if not unequal(size, 1)}
        if any(mismatch(x.shape[axis], 1) for axis in axes):
            raise ShapeError(f"axis={requested}, but the input has shape {x.shape}")
        return at_least_1d(x[tuple(0 if a in axes else slice(None) for a in range(x.ndim))])

    return Layer(run)


def at_least_1d(x: Tensor) -> Tensor:
    """MXNet's classic operators never give a scalar."""
    return x if x.ndim else x.reshape(1)


@translates("transpose", "_np_transpose", "_npi_transpose")
def _transpose(attributes: Attributes) -> Layer:
    axes = attributes.integers("axes", ())
    return Layer(lambda x: x.transpose(*axes))


@translates("SwapAxis", "swapaxes")
def _swap_axes(attributes: Attributes) -> Layer:
    pair = attributes.integer("dim1", 0), attributes.integer("dim2", 0)

    def run(x: Tensor) -> Tensor:
        first, second = (axis_in(x.ndim, axis) for axis in pair)
        return x.transpose([{first: second, second: first}.get(a, a) for a in range(x.ndim)])

    return Layer(run)


@translates("depth_to_space")
def _depth_to_space(attributes: Attributes) -> Layer:
    block = attributes.integer("block_size")
    return Layer(lambda x: depth_to_space(x, block))


@translates("space_to_depth")
def _space_to_depth(attributes: Attributes) -> Layer:
    block = attributes.integer("block_size", least=1)
    return Layer(partial(apply, SpaceToDepth(block)))


@translates("slice", "crop")
def _slice(attributes: Attributes) -> Layer:
    bounds = zip_longest(*map(attributes.bounds, ("begin", "end", "step")))
    index = tuple(slice(*entry) for entry in bounds)

    def run(x: Tensor) -> Tensor:
        if len(index) > x.ndim:
            raise ShapeError(f"begin has {len(index)} entries, but the input has shape {x.shape}")
        return x[index]

    return Layer(run)


@translates("slice_axis")
def _slice_axis(attributes: Attributes) -> Layer:
    axis = attributes.integer("axis")
    begin, end = attributes.integer("begin"), attributes.integer("end", None)

    def run(x: Tensor) -> Tensor:
        position = axis_in(x.ndim, axis)
        if violated(max(abs(begin), abs(end or 0)) > x.shape[position]):
            raise ShapeError(f"begin={begin} and end={end} overrun axis {axis} of shape {x.shape}")
        return x[on_axis(position, slice(begin, end))]

    return Layer(run)


def _cut(x: Tensor, spans: dict[int, tuple[int, int]]) -> Tensor:
    """From the start and for the length given with each axis."""
    index = [slice(None)] * x.ndim
    for axis, (start, length) in spans.items():
        if any(map(violated, (start < 0, length < 0, start + length > x.shape[axis]))):
            raise ShapeError(f"axis {axis} of shape {x.shape} has no {length} cells from {start}")
        index[axis] = slice(start, start + length)
    return x[tuple(index)]


@translates("slice_like")
def _slice_like(attributes: Attributes) -> Layer:
    requested = attributes.integers("axes", ())

    def run(x: Tensor, like: Tensor) -> Tensor:
        axes = [axis_in(x.ndim, axis) for axis in requested or range(x.ndim)]
        return _cut(x, {axis: (0, like.shape[axis_in(like.ndim, axis)]) for axis in axes})

    return Layer(run, inputs=2)


@translates("Crop")
def _crop(attributes: Attributes) -> Layer:
    fixed, offsets = attributes.integers("h_w", (0, 0)), attributes.integers("offset", (0, 0))
    is_centred, count = attributes.flag("center_crop"), attributes.integer("num_args")
    if count not in (1, 2) or not len(fixed) == len(offsets) == 2:
        raise ModelError("expected one or two inputs, and two entries in h_w and in offset")

    def run(x: Tensor, like: Tensor = None) -> Tensor:
        require_axes(x, 4)
        require_axes(x if like is None else like, 4)
        sizes = fixed if like is None else like.shape[2:]
        starts = [(n - m) // 2 for n, m in zip(x.shape[2:], sizes)] if is_centred else offsets
        return _cut(x, dict(enumerate(zip(starts, sizes), 2)))

    return Layer(run, inputs=count)


@translates("reverse", "flip")
def _reverse(attributes: Attributes) -> Layer:
    requested = attributes.integers("axis")

    def run(x: Tensor) -> Tensor:
        axes = {axis_in(x.ndim, axis) for axis in requested}
        return x[tuple(slice(None, None, -1 if a in axes else None) for a in range(x.ndim))]

    return Layer(run)


def _concat(key: str, default: int, attributes: Attributes) -> Layer:
    attributes.ignore("num_args")
    axis = attributes.integer(key, default)
    if attributes.is_none(key):
        return Layer(lambda *parts: concat([x.reshape(-1) for x in parts], 0), inputs=None)
    return Layer(lambda *parts: concat(parts, axis), inputs=None)


translates("Concat", "concat", "_rnn_param_concat")(partial(_concat, "dim", 1))
translates("_npi_concatenate")(partial(_concat, "axis", 0))


@translates("stack", "_npi_stack")
def _stack(attributes: Attributes) -> Layer:
    attributes.ignore("num_args")
    axis = attributes.integer("axis", 0)

    def run(*parts: Tensor) -> Tensor:
        return concat([x[on_axis(axis_in(x.ndim + 1, axis), None)] for x in parts], axis)

    return Layer(run, inputs=None)


@translates("SliceChannel", "split")
def _slice_channel(attributes: Attributes) -> Layer:
    return _split(attributes, attributes.integer("num_outputs", least=1))


@translates("_split_v2")
def _split_v2(attributes: Attributes) -> Layer:
    starts, count = attributes.integers("indices", ()), attributes.integer("sections", 0, least=0)
    return _split(attributes, count) if count else _split(attributes, len(starts), starts[1:])


def _split(attributes: Attributes, count: int, cuts: Sequence[int] = ()) -> Layer:
    axis, squeezes = attributes.integer("axis", 1), attributes.flag("squeeze_axis")
    if count > MOST_OUTPUTS:
        raise ModelError(f"num_outputs={count}, expected at most {MOST_OUTPUTS}")

    def run(x: Tensor) -> list[Tensor]:
        if not squeezes:
            return split(x, cuts or count, axis)
        if mismatch(x.shape[position := axis_in(x.ndim, axis)], count):
            raise ShapeError(f"squeeze_axis needs {count} cells on axis {axis} of shape {x.shape}")
        return [at_least_1d(x[on_axis(position, cell)]) for cell in range(count)]

    return Layer(run)


@translates("Pad", "pad")
def _pad(attributes: Attributes) -> Layer:
    widths, value = attributes.integers("pad_width"), attributes.number("constant_value", 0)
    mode = attributes.choice("mode", ("constant", "edge", "reflect"))
    if len(widths) % 2:
        raise ModelError(f"pad_width={widths}, expected a before and an after for each axis")
    pairs = list(zip(widths[::2], widths[1::2]))
    return Layer(lambda x: pad(x, pairs, mode, value) if any(widths) else x)


def _tiled(x: Tensor, counts: Sequence[int]) -> Tensor:
    if 0 in counts:
        raise ShapeError(f"an input of shape {x.shape} cannot be repeated {tuple(counts)} times")
    return apply(Tile(tuple(counts)), x)


@translates("tile")
def _tile(attributes: Attributes) -> Layer:
    counts = attributes.integers("reps", ())

    def run(x: Tensor) -> Tensor:
        x = x[(None,) * (len(counts) - x.ndim)]
        return _tiled(x, (1,) * (x.ndim - len(counts)) + counts)

    return Layer(run)


@translates("repeat")
def _repeat(attributes: Attributes) -> Layer:
    count, axis = attributes.integer("repeats"), attributes.integer("axis", None)

    def run(x: Tensor) -> Tensor:
        x = x.reshape(-1) if axis is None else x
        position = axis_in(x.ndim, axis or 0)
        counts = [count if a == position + 1 else 1 for a in range(x.ndim + 1)]
        copies = _tiled(x[on_axis(position + 1, None)], counts)
        return copies.reshape([n * count if a == position else n for a, n in enumerate(x.shape)])

    return Layer(run)


def _broadcast(x: Tensor, sizes: dict[int, int]) -> Tensor:
    """`sizes` is by axis, and 0 keeps the axis as it is."""
    counts = [1] * x.ndim
    for axis, size in sizes.items():
        if size != 0 and x.shape[axis_in(x.ndim, axis)] == 1:
            counts[axis] = size
        elif size != 0 and unequal(size, x.shape[axis]):
            if mismatch(x.shape[axis], 1):
                raise ShapeError(f"axis {axis} of shape {x.shape} cannot be broadcast to {size}")
            counts[axis] = size
    return _tiled(x, counts)


@translates("broadcast_to")
def _broadcast_to(attributes: Attributes) -> Layer:
    sizes = dict(enumerate(attributes.integers("shape")))
    return Layer(lambda x: _broadcast(x, sizes))


@translates("broadcast_axis", "broadcast_axes")
def _broadcast_axis(attributes: Attributes) -> Layer:
    sizes = dict(zip(attributes.integers("axis", ()), attributes.integers("size", ())))
    return Layer(lambda x: _broadcast(x, sizes))


@translates("broadcast_like")
def _broadcast_like(attributes: Attributes) -> Layer:
    own, others = attributes.integers("lhs_axes", ()), attributes.integers("rhs_axes", ())

    def run(x: Tensor, like: Tensor) -> Tensor:
        sizes = [like.shape[axis_in(like.ndim, axis)] for axis in others] or like.shape
        return _broadcast(x, dict(zip(own or range(like.ndim), sizes)))

    return Layer(run, inputs=2)
