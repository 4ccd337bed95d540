"""ONNX's operators that measure, move or resize."""

import itertools
import math
from typing import Any, NoReturn

import numpy as np

from ..._ir import dtypes
from ..._ir.dim import Dim, is_static, maximum, minimum, unequal, where
from ..._ir.dispatch import apply
from ..._ir.guards import mismatch, violated
from ..._ir.op import Data, DType, Tensor
from ..._ir.symbol import Symbol, trace
from ..._native.errors import ModelError, ParameterError, ShapeError, UnsupportedError
from ..._native.layout import MAX_AXES
from ..._ops.arguments import LARGEST, axis_of
from ..._ops.broadcast import Broadcast
from ..._ops.concat import concat
from ..._ops.concat import split as pieces
from ..._ops.control import NonZero, nonzero
from ..._ops.rearrange import Pad, Remap, SpaceToDepth, Tile, depth_to_space, pad
from ..._ops.resize import COORDINATES, ROUNDINGS, Resize
from ..._ops.sizes import Arange
from .translation import (
    Constant,
    holding,
    listed,
    one_of,
    positive_axes,
    translates,
    widened,
)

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
    return holding(x.shape[start:end])


@translates("Size")
def _size(x: Symbol) -> Tensor:
    return holding(x.size)


@translates("If", outputs=None)
def _if(condition: Symbol, *results: Symbol, output_count: int) -> NoReturn:
    raise AssertionError("the interpreter, which knows the branches, translates this itself")


@translates("NonZero")
def _non_zero(x: Symbol) -> Tensor:
    return Constant(NonZero(0).reference(x.value)) if isinstance(x, Constant) else nonzero(x)


@translates("ConstantOfShape", sizes="shape")
def _constant_of_shape(shape: Data, *, value: Data | None = None) -> Tensor:
    filling = np.zeros((), np.float32) if value is None else widened(value.reshape(()))
    return _expand(Constant(filling), shape)


@translates("Range", sizes="start limit delta")
def _range(
    start: Data, limit: Data, delta: Data, *, input_dtype: DType, stash_type: int = 1
) -> Tensor:
    bounds, dtype = (start.item(), limit.item(), delta.item()), input_dtype
    if not is_static(bounds) and all(isinstance(n, Dim) or n == int(n) for n in bounds):
        first, last, step = (n if isinstance(n, Dim) else int(n) for n in bounds)
        (y,) = trace(Arange(maximum(-((first - last) // step), 0), dtype), [])
        y = y if step == 1 else y * holding(step, dtype)
        return y if first == 0 else y + holding(first, dtype)
    first, last, step = (int(n) if isinstance(n, Dim) else n for n in bounds)
    count = max(math.ceil((last - first) / step), 0)
    if count > _LONGEST_RANGE:
        raise UnsupportedError(f"a range of {count} numbers is too long")
    return Constant((first + np.arange(count) * step).astype(dtype))


@translates("Expand", sizes="shape")
def _expand(x: Symbol, shape: Data) -> Tensor:
    return apply(Broadcast(_shape_of("shape", shape)), x)


def _shape_of(name: str, value: Any) -> tuple[int, ...]:
    return _sizes(name, _per_axis(name, value))


def _sizes(name: str, value: Any) -> tuple[int, ...]:
    sizes = tuple(listed(value))
    if not all(isinstance(n, int | Dim) and not violated((n < 0) + (n > LARGEST)) for n in sizes):
        raise ParameterError(f"{name}={list(sizes)}, expected sizes from 0 to {LARGEST}")
    return sizes


@translates("Reshape", sizes="shape")
def _reshape(x: Symbol, shape: Data, *, allowzero: int = 0) -> Tensor:
    sizes = _per_axis("shape", shape)
    for axis, size in enumerate(sizes):
        if isinstance(size, Dim) and x.shape[axis : axis + 1] != (size,):
            violated(size < (0 if allowzero else 1))  # or it would be a code, and not a size
    return x.reshape([x.shape[a] if n == 0 and not allowzero else n for a, n in enumerate(sizes)])


@translates("Flatten")
def _flatten(x: Symbol, *, axis: int = 1) -> Tensor:
    axis = axis if axis == x.ndim else axis_of(x.shape, axis)
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@translates("Squeeze", static="axes")
def _squeeze(x: Symbol, axes: Any = None) -> Tensor:
    dropped = _axes(axes, x.ndim) or [a for a, size in enumerate(x.shape) if not unequal(size, 1)]
    if any(mismatch(x.shape[axis], 1) for axis in dropped):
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


@translates("Split", sizes="split", outputs=None)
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
        if mismatch(sum(sizes := _sizes("split", split)), size):
            raise ShapeError(f"split={sizes} does not fit axis={axis} of shape {x.shape}")
        return pieces(x, list(itertools.accumulate(sizes[:-1])), axis)
    if num_outputs is None or size % num_outputs == 0:
        return pieces(x, output_count, axis)
    longest = (size + num_outputs - 1) // num_outputs
    return pieces(x, [minimum(n * longest, size) for n in range(1, num_outputs)], axis)


def _along(x: Symbol, items: dict[int, Any]) -> Tensor:
    return x[tuple(items.get(axis, slice(None)) for axis in range(max(items) + 1))] if items else x


@translates("Slice", static="axes steps", sizes="starts ends")
def _slice(x: Symbol, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Tensor:
    starts, ends = _per_axis("starts", starts), _per_axis("ends", ends)
    axes = _axes(axes, x.ndim) or _axes(range(len(starts)), x.ndim)
    spans = zip(axes, starts, ends, _per_axis("steps", steps) or [1] * len(starts), strict=True)
    items = {}
    for axis, start, end, step in spans:
        # Going backwards from before the first element, ONNX takes that one and Python none.
        start, stop, step = (
            n if isinstance(n, Dim) else max(-LARGEST, min(n, LARGEST)) for n in (start, end, step)
        )
        if step < 0 and start != -1:
            start = where(start < -x.shape[axis], 0, start)
        items[axis] = slice(start, None if stop == LARGEST * np.sign(step) else stop, step)
    return _along(x, items)


@translates("Gather")
def _gather(x: Symbol, indices: Symbol, *, axis: int = 0) -> Tensor:
    axis = axis_of(x.shape, axis)
    if not isinstance(indices, Constant):
        return _along(x, {axis: indices})
    size, picks = x.shape[axis], indices.value
    if picks.size and violated(maximum(-picks.min().item(), picks.max().item() + 1) > size):
        shown = listed(picks.flat[:20])
        raise ShapeError(f"the indices {shown!s:.60} do not fit axis={axis} of shape {x.shape}")
    counts_back = isinstance(size, Dim) and (picks < 0).any()
    if not indices.ndim or counts_back or indices.size > _MOST_LISTED_INDICES:
        return _along(x, {axis: indices if indices.ndim else picks.item()})
    positions = tuple(pick + size * (pick < 0) for pick in listed(picks))
    y = apply(Remap(tuple(positions if a == axis else None for a in range(x.ndim))), x)
    shape = x.shape[:axis] + indices.shape + x.shape[axis + 1 :]
    return y if indices.ndim == 1 else y.reshape(shape)


@translates("Tile", sizes="repeats")
def _tile(x: Symbol, repeats: Data) -> Tensor:
    return apply(Tile(_shape_of("repeats", repeats)), x)


@translates("Pad", static="value axes", sizes="pads")
def _pad(
    x: Symbol, pads: Any, value: Any = None, axes: Any = None, *, mode: str = "constant"
) -> Tensor:
    one_of("mode", mode, "constant", "edge", "reflect", "wrap")
    axes, pads = _axes(axes, x.ndim) or range(x.ndim), _per_axis("pads", pads, 2)
    if len(pads) != 2 * len(axes):
        raise ParameterError(f"pads={pads}, expected {2 * len(axes)} entries")
    pairs = dict(zip(axes, zip(pads, pads[len(axes) :])))
    width = [[maximum(n, 0) for n in pairs.get(axis, (0, 0))] for axis in range(x.ndim)]
    if all(pair == [0, 0] for pair in width):
        return _cropped(x, pairs)
    if mode == "constant":  # a crop may reach through `x` into the padding of its other end
        return _cropped(pad(x, width, mode, *_per_axis("constant_value", value)[:1]), pairs)
    x = _cropped(x, pairs)
    if mode != "wrap":
        return pad(x, width, mode)
    return apply(Pad(tuple((b, e) for b, e in (_sizes("pads", pair) for pair in width)), mode), x)


def _cropped(x: Symbol, pads: dict[int, tuple[int, int]]) -> Tensor:
    """Applies the negative ones."""
    crops = {}
    for axis, (before, after) in pads.items():
        start, cut = maximum(-before, 0), minimum(after, 0)
        if (start, cut) != (0, 0):
            stop = maximum(x.shape[axis] + cut, 0) if isinstance(cut, Dim) else cut or None
            crops[axis] = slice(start, stop)
    return _along(x, crops)


@translates("DepthToSpace")
def _depth_to_space(x: Symbol, *, blocksize: int, mode: str = "DCR") -> Tensor:
    return depth_to_space(x, blocksize, mode)


@translates("SpaceToDepth")
def _space_to_depth(x: Symbol, *, blocksize: int, mode: str = "DCR") -> Tensor:
    one_of("mode", mode, "DCR", "CRD")
    return apply(SpaceToDepth(blocksize, mode), x)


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


@translates("Resize", since=11, static="scales", sizes="sizes")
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
    if mode != "nearest" and not dtypes.is_floating(x.dtype):
        raise UnsupportedError(f"mode={mode!r} is not supported for dtype {x.dtype}")
    op = Resize(
        *targets,
        mode=mode,
        coordinates=coordinate_transformation_mode,
        rounding=nearest_mode,
        cubic_coefficient=cubic_coeff_a,
        antialias=bool(antialias),
        exclude_outside=bool(exclude_outside),
    )
    return apply(op, x)


_POLICIES = {"not_larger": min, "not_smaller": max}


def _targets(x: Symbol, axes: Any, scales: list[float], sizes: Any, policy: str) -> tuple[Any, Any]:
    """The sizes and scales of a Resize."""
    axes = _axes(axes, x.ndim) or range(x.ndim)
    if len(sizes or scales) != len(axes) or (sizes and scales):
        raise ParameterError(f"scales={scales} and sizes={sizes}, expected {len(axes)} of either")
    if not all(0 < scale <= LARGEST for scale in scales):
        raise ParameterError(f"scales={scales}, expected positive numbers")
    if sizes and policy in _POLICIES:
        given = [int(x.shape[axis]) for axis in axes]
        scales = [_POLICIES[policy](int(m) / n for n, m in zip(given, sizes))] * len(axes)
        sizes = [int(n * scales[0] + 0.5) for n in given]
    size_of = {axis: m for axis, m in zip(axes, sizes) if axis > 1 or m != x.shape[axis] or scales}
    scale_of = {axis: scale for axis, scale in zip(axes, scales) if scale != 1}
    return tuple(map(size_of.get, range(x.ndim))), tuple(map(scale_of.get, range(x.ndim)))
