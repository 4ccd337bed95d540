"""ONNX's operators that measure, move or resize."""

import math
from typing import Any

import numpy as np

from ..._ir import dtypes
from ..._ir.op import Data, Tensor
from ..._ir.symbol import Symbol
from ..._native.errors import ModelError, ParameterError, ShapeError, UnsupportedError
from ..._native.layout import MAX_AXES
from ..._ops.arguments import LARGEST, axis_of
from ..._ops.broadcast import Broadcast
from ..._ops.concat import concat
from ..._ops.concat import split as pieces
from ..._ops.interpolate import COORDINATES, ROUNDINGS, Interpolate, Nearest, Sampling
from ..._ops.rearrange import Pad, Remap, Tile, depth_to_space, pad
from ..._ops.resize import ResizeLinear, ResizeNearest, Target
from ..._plan.eager import apply
from .translation import Constant, listed, one_of, positive_axes, translates, widened

MEASURES = ("Shape", "Size")
"""Their results are known whatever their inputs hold."""

_LONGEST_RANGE = 2**27
_MOST_LISTED_INDICES = 2**16
"""More than these stay an array, since an operator holds them as Python numbers."""


def _per_axis(name: str, value: Any, each: int = 1) -> list[Any]:
    """The length is checked first, as a few bytes of a file can compute a list of any length."""
    if (count := np.size(value)) > each * MAX_AXES:
        raise ParameterError(f"{name} has {count} entries, but arrays have up to {MAX_AXES} axes")
    return listed(value)


def _axes(value: Any, ndim: int) -> list[int]:
    return positive_axes(_per_axis("axes", value), ndim)


@translates("Shape")
def _shape(x: Symbol, *, start: int = 0, end: int | None = None) -> Tensor:
    return Constant(np.array(x.shape[start:end], np.int64))


@translates("Size")
def _size(x: Symbol) -> Tensor:
    return Constant(np.array(x.size, np.int64))


@translates("If", static="condition", outputs=None)
def _if(condition: Data, *results: Symbol | None, output_count: int) -> Tensor:
    """Its other inputs are the outputs of each branch in turn, of which one has run."""
    half = len(results) // 2
    chosen = results[:half] if condition.item() else results[half:]
    if len(chosen) < output_count or None in chosen:
        raise ModelError(f"its branch does not give {output_count} outputs")
    return list(chosen)


@translates("ConstantOfShape", static="shape")
def _constant_of_shape(shape: Data, *, value: Data | None = None) -> Tensor:
    filling = np.zeros((), np.float32) if value is None else widened(value.reshape(()))
    return _expand(Constant(filling), shape)


@translates("Range", static="start limit delta")
def _range(start: Data, limit: Data, delta: Data, *, stash_type: int = 1) -> Tensor:
    count = max(math.ceil((limit.item() - start.item()) / delta.item()), 0)
    if count > _LONGEST_RANGE:
        raise UnsupportedError(f"a range of {count} numbers is too long")
    return Constant((start.item() + np.arange(count) * delta.item()).astype(start.dtype))


@translates("Expand", static="shape")
def _expand(x: Symbol, shape: Data) -> Tensor:
    return apply(Broadcast(_shape_of("shape", shape)), x)


def _shape_of(name: str, value: Any) -> tuple[int, ...]:
    return _sizes(name, _per_axis(name, value))


def _sizes(name: str, value: Any) -> tuple[int, ...]:
    sizes = tuple(listed(value))
    if not all(isinstance(size, int) and 0 <= size <= LARGEST for size in sizes):
        raise ParameterError(f"{name}={list(sizes)}, expected sizes from 0 to {LARGEST}")
    return sizes


@translates("Reshape", static="shape")
def _reshape(x: Symbol, shape: Data, *, allowzero: int = 0) -> Tensor:
    sizes = enumerate(_per_axis("shape", shape))
    return x.reshape([size if size or allowzero else x.shape[axis] for axis, size in sizes])


@translates("Flatten")
def _flatten(x: Symbol, *, axis: int = 1) -> Tensor:
    axis = axis if axis == x.ndim else axis_of(x.shape, axis)
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@translates("Squeeze", static="axes")
def _squeeze(x: Symbol, axes: Any = None) -> Tensor:
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    dropped = _axes(axes, x.ndim) or ones
    if not set(dropped) <= set(ones):
        raise ShapeError(f"axes={dropped} of shape {x.shape} do not all have size 1")
    return x.reshape([size for axis, size in enumerate(x.shape) if axis not in dropped])


@translates("Unsqueeze", static="axes")
def _unsqueeze(x: Symbol, axes: Any) -> Tensor:
    ndim = x.ndim + len(_per_axis("axes", axes))
    added, sizes = positive_axes(axes, ndim), iter(x.shape)
    return x.reshape([1 if axis in added else next(sizes) for axis in range(ndim)])


@translates("Transpose")
def _transpose(x: Symbol, *, perm: list[int] | None = None) -> Tensor:
    return x.transpose(perm)


@translates("Concat")
def _concat(*arrays: Symbol, axis: int) -> Tensor:
    return concat(arrays, axis)


@translates("Split", static="split", outputs=None)
def _split(
    x: Symbol,
    split: Any = None,
    *,
    output_count: int,
    axis: int = 0,
    num_outputs: int | None = None,
) -> Tensor:
    size = x.shape[axis_of(x.shape, axis)]
    if num_outputs not in (None, output_count):
        raise ModelError(f"num_outputs={num_outputs}, but the node has {output_count}")
    if split is not None and (count := np.size(split)):
        if count != output_count:
            raise ShapeError(f"split has {count} sizes, but the node has {output_count} outputs")
        if sum(sizes := _sizes("split", split)) != size:
            raise ShapeError(f"split={sizes} does not fit axis={axis} of shape {x.shape}")
        return pieces(x, np.cumsum(sizes[:-1], dtype=int).tolist(), axis)
    if num_outputs is None or size % num_outputs == 0:
        return pieces(x, output_count, axis)
    return pieces(x, [min(n * -(-size // num_outputs), size) for n in range(1, num_outputs)], axis)


def _along(x: Symbol, items: dict[int, Any]) -> Tensor:
    return x[tuple(items.get(axis, slice(None)) for axis in range(max(items) + 1))] if items else x


@translates("Slice", static="starts ends axes steps")
def _slice(x: Symbol, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Tensor:
    starts, ends = _per_axis("starts", starts), _per_axis("ends", ends)
    axes = _axes(axes, x.ndim) or _axes(range(len(starts)), x.ndim)
    spans = zip(axes, starts, ends, _per_axis("steps", steps) or [1] * len(starts), strict=True)
    items = {}
    for axis, start, end, step in spans:
        # Going backwards from before the first element, ONNX takes that one and Python none.
        start = 0 if step < 0 and start < -x.shape[axis] else start
        start, stop, step = (max(-LARGEST, min(n, LARGEST)) for n in (start, end, step))
        items[axis] = slice(start, None if stop == LARGEST * np.sign(step) else stop, step)
    return _along(x, items)


@translates("Gather")
def _gather(x: Symbol, indices: Symbol, *, axis: int = 0) -> Tensor:
    axis = axis_of(x.shape, axis)
    if not isinstance(indices, Constant):
        return _along(x, {axis: indices})
    size, picks = x.shape[axis], indices.value
    if picks.size and not -size <= picks.min() <= picks.max() < size:
        shown = listed(picks.flat[:20])
        raise ShapeError(f"the indices {shown!s:.60} do not fit axis={axis} of shape {x.shape}")
    if not indices.ndim or indices.size > _MOST_LISTED_INDICES:
        return _along(x, {axis: indices if indices.ndim else picks.item()})
    positions = tuple(pick % size for pick in listed(picks))
    y = apply(Remap(tuple(positions if a == axis else None for a in range(x.ndim))), x)
    shape = x.shape[:axis] + indices.shape + x.shape[axis + 1 :]
    return y if indices.ndim == 1 else y.reshape(shape)


@translates("Tile", static="repeats")
def _tile(x: Symbol, repeats: Data) -> Tensor:
    return apply(Tile(_shape_of("repeats", repeats)), x)


@translates("Pad", static="pads value axes")
def _pad(
    x: Symbol, pads: Any, value: Any = None, axes: Any = None, *, mode: str = "constant"
) -> Tensor:
    one_of("mode", mode, "constant", "edge", "reflect", "wrap")
    axes, pads = _axes(axes, x.ndim) or range(x.ndim), _per_axis("pads", pads, 2)
    if len(pads) != 2 * len(axes):
        raise ParameterError(f"pads={pads}, expected {2 * len(axes)} entries")
    pairs = dict(zip(axes, zip(pads, pads[len(axes) :])))
    crops = {a: slice(max(-b, 0), min(e, 0) or None) for a, (b, e) in pairs.items()}
    crops = {axis: crop for axis, crop in crops.items() if crop != slice(0, None)}
    width = [[max(n, 0) for n in pairs.get(axis, (0, 0))] for axis in range(x.ndim)]
    if not any(map(any, width)):
        return _along(x, crops)
    if mode == "constant":  # a crop may reach through `x` into the padding of its other end
        return _along(pad(x, width, mode, *_per_axis("constant_value", value)[:1]), crops)
    x = _along(x, crops)
    if mode != "wrap":
        return pad(x, width, mode)
    return apply(Pad(tuple((b, e) for b, e in (_sizes("pads", pair) for pair in width)), mode), x)


@translates("DepthToSpace")
def _depth_to_space(x: Symbol, *, blocksize: int, mode: str = "DCR") -> Tensor:
    return depth_to_space(x, blocksize, mode)


@translates("SpaceToDepth")
def _space_to_depth(x: Symbol, *, blocksize: int, mode: str = "DCR") -> Tensor:
    one_of("mode", mode, "DCR", "CRD")
    if x.ndim != 4 or x.shape[2] % blocksize or x.shape[3] % blocksize:
        raise ShapeError(f"x has shape {x.shape}, expected an image of whole {blocksize}-blocks")
    n, channels, h, w = *x.shape[:2], x.shape[2] // blocksize, x.shape[3] // blocksize
    blocks = x.reshape(n, channels, h, blocksize, w, blocksize)
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return blocks.transpose(order).reshape(n, channels * blocksize**2, h, w)


@translates("Upsample", static="scales")
@translates("Resize", static="scales")
def _upsample(x: Symbol, scales: Any, *, mode: str = "nearest") -> Tensor:
    """Before opset 11, the nearest cell is the one before if enlarging, and else the one after."""
    factors = _per_axis("scales", scales)
    if mode == "nearest" and min(factors) < 1 < max(factors):
        x = _upsample(x, np.minimum(factors, 1))
        factors = listed(np.maximum(factors, 1))
    return _resize(
        x,
        scales=factors,
        mode=mode,
        coordinate_transformation_mode="asymmetric",
        nearest_mode="ceil" if min(factors) < 1 else "floor",
    )


@translates("Resize", since=11, static="scales sizes")
def _resize(
    x: Symbol,
    roi: Symbol | None = None,  # concerns only tf_crop_and_resize, as does extrapolation_value
    scales: Any = None,
    sizes: Any = None,
    *,
    antialias: int = 0,
    axes: list[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Tensor:
    one_of("mode", mode, "nearest", "linear", "cubic")
    one_of("nearest_mode", nearest_mode, *ROUNDINGS)
    one_of("coordinate_transformation_mode", coordinate_transformation_mode, *COORDINATES)
    one_of("keep_aspect_ratio_policy", keep_aspect_ratio_policy, "stretch", *_POLICIES)
    scales, sizes = _per_axis("scales", scales), _shape_of("sizes", sizes)
    targets = _targets(x, axes, scales, sizes, keep_aspect_ratio_policy)
    sampling = Sampling(coordinate_transformation_mode, *targets)
    if mode == "nearest":
        return apply(_plainest(Nearest(sampling, nearest_mode), x), x)
    if not dtypes.is_floating(x.dtype):
        raise UnsupportedError(f"mode={mode!r} is not supported for dtype {x.dtype}")
    cubic = cubic_coeff_a if mode == "cubic" else None
    op = Interpolate(sampling, cubic, bool(antialias), bool(exclude_outside))
    return apply(_plainest(op, x), x)


_POLICIES = {"not_larger": min, "not_smaller": max}


def _targets(x: Symbol, axes: Any, scales: list[float], sizes: Any, policy: str) -> Any:
    """The sizes and scales of a Sampling."""
    axes = _axes(axes, x.ndim) or range(x.ndim)
    if len(sizes or scales) != len(axes) or (sizes and scales):
        raise ParameterError(f"scales={scales} and sizes={sizes}, expected {len(axes)} of either")
    if not all(0 < scale <= LARGEST for scale in scales):
        raise ParameterError(f"scales={scales}, expected positive numbers")
    if sizes and policy in _POLICIES:
        scales = [_POLICIES[policy](m / x.shape[a] for a, m in zip(axes, sizes))] * len(axes)
        sizes = [int(x.shape[axis] * scales[0] + 0.5) for axis in axes]
    size_of = {axis: m for axis, m in zip(axes, sizes) if axis > 1 or m != x.shape[axis] or scales}
    scale_of = {axis: scale for axis, scale in zip(axes, scales) if scale != 1}
    return tuple(map(size_of.get, range(x.ndim))), tuple(map(scale_of.get, range(x.ndim)))


def _plainest(op: Nearest | Interpolate, x: Symbol) -> Any:
    """mxdnn's own `resize` where that means the same, since it has a kernel and a gradient."""
    sampling, shape = op.sampling, op.sampling.shape(x.shape)
    scales = tuple(scale or 1.0 for scale in sampling.scales)
    if not 3 <= x.ndim <= 5 or not x.size or shape[:2] != x.shape[:2] or scales[:2] != (1, 1):
        return op
    if not any(sampling.sizes) and all(scale.is_integer() for scale in scales):
        target = Target(scale=scales[2:])
    elif not any(sampling.scales):
        target = Target(size=shape[2:])
    else:
        return op
    if isinstance(op, Nearest):
        rules = ("asymmetric", "floor"), ("half_pixel", "round_prefer_floor")
        is_same = target.size is None and (sampling.coordinates, op.rounding) in rules
        return ResizeNearest(target) if is_same else op
    is_centred = sampling.coordinates in ("half_pixel", "half_pixel_symmetric") or (
        sampling.coordinates == "pytorch_half_pixel" and (target.size is None or 1 not in shape[2:])
    )
    return ResizeLinear(target) if is_centred and op.cubic is None and not op.antialias else op
