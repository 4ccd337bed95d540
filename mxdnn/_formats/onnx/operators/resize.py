"""Resizing."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...._ir import dtypes
from ...._ir.dim import is_static
from ...._ir.dispatch import apply
from ...._ir.guards import mismatch
from ...._ir.op import FLOAT32, Tensor
from ...._ir.symbol import Symbol
from ...._native.errors import ParameterError
from ...._ops.arguments import LARGEST
from ...._ops.concat import concat
from ...._ops.elementwise import elementwise
from ...._ops.resize import COORDINATES, ROUNDINGS, CropAndResize, Resize
from ..arguments import axes_of, holding, listed, one_of, per_axis, shape_of
from ..builder import GraphBuilder, ValueInfo, exports, fixed
from ..importers import imports

_POLICIES = {"not_larger": min, "not_smaller": max}
_CROP = "tf_crop_and_resize"
_COORDINATES = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", _CROP)
"""Those that opset 17 has."""


@imports("Upsample", static="scales")
@imports("Resize", static="scales")
def _upsample(x: Symbol, scales: Any, *, mode: str = "nearest") -> Tensor:
    """Before opset 11, the nearest cell is the one before if enlarging, and else the one after."""
    factors, mode = per_axis("scales", scales), mode.removeprefix("bi")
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


@imports("Resize", since=11, static="scales", sizes="sizes")
def _resize(
    x: Symbol,
    roi: Symbol | None = None,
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
    one_of("coordinate_transformation_mode", coordinate_transformation_mode, *COORDINATES, _CROP)
    one_of("keep_aspect_ratio_policy", keep_aspect_ratio_policy, "stretch", *_POLICIES)
    scales, sizes = per_axis("scales", scales), shape_of("sizes", sizes)
    targets = _targets(x, axes, scales, sizes, keep_aspect_ratio_policy)
    op = Resize(
        *targets,
        mode=mode,
        coordinates=coordinate_transformation_mode,
        rounding=nearest_mode,
        cubic_coefficient=cubic_coeff_a,
        antialias=bool(antialias),
        exclude_outside=bool(exclude_outside),
    )
    # Integers are interpolated as floats, and ONNX Runtime has only float32 for that.
    is_rounded = mode != "nearest" and not dtypes.is_floating(x.dtype)
    source = x.astype(FLOAT32 if x.dtype.itemsize <= 4 else np.float64) if is_rounded else x
    if coordinate_transformation_mode == _CROP:
        y = apply(CropAndResize(op, extrapolation_value), source, _region(x, roi, axes))
    else:
        y = apply(op, source)
    if not is_rounded:
        return y
    limits = np.iinfo(x.dtype)
    lost = max(limits.max.bit_length() - np.finfo(y.dtype).nmant - 1, 0)
    highest = limits.max >> lost << lost  # that a float holds
    return np.minimum(np.maximum(elementwise("rint", y), limits.min), highest).astype(x.dtype)


def _region(x: Symbol, roi: Symbol | None, axes: list[int] | None) -> Tensor:
    """With a start and an end for every axis."""
    if roi is None:
        raise ParameterError(f"{_CROP} needs the input roi")
    if not (chosen := axes_of(axes, x.ndim)):
        return roi
    pairs, whole = roi.reshape(2, len(chosen)), holding([[0], [1]], roi.dtype)
    columns = [pairs[:, chosen.index(a), None] if a in chosen else whole for a in range(x.ndim)]
    return concat(columns, 1).reshape(-1)


def _targets(x: Symbol, axes: Any, scales: list[float], sizes: Any, policy: str) -> tuple[Any, Any]:
    """The sizes and scales of a Resize."""
    axes = axes_of(axes, x.ndim) or range(x.ndim)
    if len(sizes or scales) != len(axes) or (sizes and scales):
        raise ParameterError(f"scales={scales} and sizes={sizes}, expected {len(axes)} of either")
    if not all(0 < scale <= LARGEST for scale in scales):
        raise ParameterError(f"scales={scales}, expected positive numbers")
    if sizes and policy in _POLICIES:
        before = [int(x.shape[axis]) for axis in axes]
        scales = [_POLICIES[policy](int(m) / n for n, m in zip(before, sizes))] * len(axes)
        sizes = [int(n * scales[0] + 0.5) for n in before]
    size_of = {axis: m for axis, m in zip(axes, sizes) if axis > 1 or m != x.shape[axis] or scales}
    scale_of = {axis: scale for axis, scale in zip(axes, scales) if scale != 1}
    return tuple(map(size_of.get, range(x.ndim))), tuple(map(scale_of.get, range(x.ndim)))


def _tie_batch(op: Resize, x: ValueInfo) -> None:
    """A constant size ties the batch, which is not meant to be resized."""
    if x.ndim > 2 and (batch := op.targets(x.shape)[0][0]) is not None:
        mismatch(x.shape[0], batch)


@exports(Resize)
def _write_resize(graph: GraphBuilder, op: Resize, x: ValueInfo) -> str:
    if op.is_spatial:
        return _spatial(graph, op, x)
    _tie_batch(op, x)
    if y := _standard(graph, op, x):
        return y
    y = x.name
    for axis, (size, scale) in enumerate(op.targets(x.shape)):
        if size is None and scale in (None, 1):
            continue
        (length,) = fixed([x.shape[axis]])
        by_rows = replace(op, sizes=(None, *fixed([size])), scales=(None, scale))
        if op.mode == "nearest":
            cells = by_rows.reference(np.arange(length)[None])[0]
            y = graph.add("Gather", y, graph.integers(cells), axis=axis)
            continue
        order = [*range(x.ndim)]
        order[axis], order[-1] = order[-1], axis
        matrix = graph.constant(by_rows.reference(np.eye(length)))
        y = graph.add("MatMul", graph.add("Transpose", y, perm=order), matrix)
        y = graph.add("Transpose", y, perm=order)
    return y


@exports(CropAndResize)
def _write_crop(graph: GraphBuilder, op: CropAndResize, x: ValueInfo, roi: ValueInfo) -> Any:
    _tie_batch(op.resize, x)
    sized = replace(op.resize, sizes=graph.result.shape, scales=None)
    return _standard(graph, sized, x, roi.name, extrapolation_value=op.fill) or NotImplemented


def _standard(
    graph: GraphBuilder, op: Resize, x: ValueInfo, roi: str = "", **options: Any
) -> str | None:
    """A Resize, if this opset has one for it."""
    sizes, scales = zip(*op.targets(x.shape))
    has_sizes, has_scales = (set(entries) != {None} for entries in (sizes, scales))
    coordinates = op.coordinates
    if coordinates == "half_pixel_symmetric" and all(n is None or n % 1 == 0 for n in scales):
        coordinates = "half_pixel"
    if coordinates not in _COORDINATES or (has_sizes and has_scales) or op.antialias:
        return None
    options |= {"mode": op.mode, "coordinate_transformation_mode": coordinates}
    if op.mode == "nearest":
        options["nearest_mode"] = op.rounding
    elif op.mode == "cubic":
        options["cubic_coeff_a"] = float(op.cubic_coefficient)
        options["exclude_outside"] = int(op.exclude_outside)
    if has_sizes:
        shape = (n if size is None else size for n, size in zip(x.shape, sizes))
        return graph.add("Resize", x, roi, "", graph.integers(shape), **options)
    factors = graph.constant([scale or 1 for scale in fixed(scales)], FLOAT32)
    return graph.add("Resize", x, roi, factors, **options)


def _spatial(graph: GraphBuilder, op: Resize, x: ValueInfo) -> str:
    sizes = list(graph.result.shape[2:])
    factors = list(map(_whole_factor, x.shape[2:], sizes))
    options = {"mode": "linear", "coordinate_transformation_mode": "half_pixel"}
    if op.mode == "nearest":
        if None in factors:
            return _nearest_cells(graph, x, sizes)
        options |= {"mode": "nearest", "nearest_mode": "round_prefer_ceil"}
    if None in factors:
        return graph.add("Resize", x, "", "", graph.integers([*x.shape[:2], *sizes]), **options)
    scales = graph.constant([1, 1, *factors], FLOAT32)
    return graph.add("Resize", x, "", scales, **options)


def _whole_factor(size: int, target: int) -> int | None:
    factor = target // size
    return factor if is_static([factor]) and factor * size == target else None


def _nearest_cells(graph: GraphBuilder, x: ValueInfo, targets: list[int]) -> str:
    """In integers: runtimes work out a Resize's positions in float32, which breaks ties anyhow."""
    y = x.name
    for axis, (size, target) in enumerate(zip(x.shape[2:], targets), 2):
        if isinstance(size, int) and isinstance(target, int):
            cells = graph.integers((2 * np.arange(target) + 1) * size // (2 * target))
        else:
            centres = graph.add("Range", *map(graph.scalar, (size, 2 * target * size, 2 * size)))
            cells = graph.add("Div", centres, graph.scalar(2 * target))
        y = graph.add("Gather", y, cells, axis=axis)
    return y
