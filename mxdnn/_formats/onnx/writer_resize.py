"""ONNX for the operators that resize images."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..._ir.op import FLOAT32, Shape
from ..._ops.interpolate import Interpolate, Nearest, Sampling
from ..._ops.resize import ResizeLinear, ResizeNearest, Target
from ..._ops.window import spread
from ..._tracing.sizes import Integer, Size, combined
from .writer_graph import Graph, Tensor, fixed

_COORDINATES = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")


def _target_sizes(target: Target, x: Tensor) -> list[Integer]:
    shape: Any = x.shape
    if target.size is not None:
        return list(spread("size", target.size, shape))
    factors = fixed(spread("scale", target.scale, shape))
    return [
        size * int(factor) if factor == math.floor(factor) else combined("scale", size, factor)
        for size, factor in zip(shape[2:], factors)
    ]


def _whole_factor(size: Integer, target: Integer) -> int | None:
    if isinstance(size, int) and isinstance(target, int):
        return None if target % size else target // size
    if isinstance(target, Size) and target.kind == "multiply" and target.operands[0] == size:
        return target.operands[1] if isinstance(target.operands[1], int) else None
    return 1 if target == size else None


def _resize(graph: Graph, op: ResizeNearest | ResizeLinear, x: Tensor) -> str:
    sizes = _target_sizes(op.target, x)
    factors = list(map(_whole_factor, x.shape[2:], sizes))
    options = {"mode": "linear", "coordinate_transformation_mode": "half_pixel"}
    if isinstance(op, ResizeNearest):
        if None in factors:
            return _nearest_cells(graph, x, sizes)
        options |= {"mode": "nearest", "nearest_mode": "round_prefer_ceil"}
    if None in factors:
        return graph.add("Resize", x, "", "", graph.integers([*x.shape[:2], *sizes]), **options)
    scales = graph.constant([1, 1, *factors], FLOAT32)
    return graph.add("Resize", x, "", scales, **options)


def _nearest_cells(graph: Graph, x: Tensor, targets: list[Integer]) -> str:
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


def _standard(graph: Graph, sampling: Sampling, x: Tensor, **options: Any) -> str | None:
    """A Resize, if this opset has one for it."""
    sizes, scales = (
        any(entry is not None for entry in entries) for entries in (sampling.sizes, sampling.scales)
    )
    if sampling.coordinates not in _COORDINATES or (sizes and scales):
        return None
    options["coordinate_transformation_mode"] = sampling.coordinates
    if sizes:
        shape = (n if size is None else size for n, size in zip(x.shape, sampling.sizes))
        return graph.add("Resize", x, "", "", graph.integers(shape), **options)
    factors = graph.constant([scale or 1 for scale in fixed(sampling.scales)], FLOAT32)
    return graph.add("Resize", x, "", factors, **options)


def _resized_axes(sampling: Sampling, x: Tensor) -> tuple[list[int], Shape]:
    """The axes that may change, and a shape that has their sizes and is 1 elsewhere."""
    wishes = enumerate(zip(fixed(sampling.sizes), fixed(sampling.scales)))
    axes = [axis for axis, (size, scale) in wishes if size is not None or scale not in (None, 1)]
    return axes, tuple(fixed([n if axis in axes else 1 for axis, n in enumerate(x.shape)]))


def _nearest(graph: Graph, op: Nearest, x: Tensor) -> str:
    if y := _standard(graph, op.sampling, x, mode="nearest", nearest_mode=op.rounding):
        return y
    (axes, shape), y = _resized_axes(op.sampling, x), x.name
    for axis in axes:
        y = graph.add(
            "Gather", y, graph.integers(op.index_maps(shape)[axis].positions()), axis=axis
        )
    return y


def _interpolate(graph: Graph, op: Interpolate, x: Tensor) -> str:
    options: dict[str, Any] = {"mode": "linear"}
    if op.cubic is not None:
        options = {"mode": "cubic", "cubic_coeff_a": float(op.cubic)}
        options["exclude_outside"] = int(op.exclude_outside)
    if not op.antialias and (y := _standard(graph, op.sampling, x, **options)):
        return y
    (axes, shape), y = _resized_axes(op.sampling, x), x.name
    for axis in axes:
        size, scale = op.sampling.sizes[axis], op.sampling.scales[axis]
        by_rows = replace(
            op, sampling=replace(op.sampling, sizes=(None, size), scales=(None, scale))
        )
        order = [*range(x.ndim)]
        order[axis], order[-1] = order[-1], axis
        matrix = graph.constant(by_rows.reference(np.eye(shape[axis])))
        y = graph.add("MatMul", graph.add("Transpose", y, perm=order), matrix)
        y = graph.add("Transpose", y, perm=order)
    return y


TRANSLATIONS = {
    Interpolate: _interpolate,
    Nearest: _nearest,
    ResizeLinear: _resize,
    ResizeNearest: _resize,
}
