"""ONNX for the operators that resize images."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..._ir.op import FLOAT32
from ..._ops.resize import Resize
from ..._ops.window import spread
from ..._tracing.sizes import Integer, Size, combined
from .writer_graph import Graph, Tensor, fixed

_COORDINATES = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")


def _target_sizes(op: Resize, x: Tensor) -> list[Integer]:
    shape: Any = x.shape
    if op.sizes is not None:
        sizes: Any = op.sizes
        return list(spread("size", sizes, shape))
    factors = fixed(spread("scale", op.scales, shape))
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


def _spatial(graph: Graph, op: Resize, x: Tensor) -> str:
    sizes = _target_sizes(op, x)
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


def _standard(graph: Graph, op: Resize, x: Tensor) -> str | None:
    """A Resize, if this opset has one for it."""
    sizes, scales = zip(*op.targets(x.shape))  # type: ignore[arg-type]
    has_sizes, has_scales = (set(entries) != {None} for entries in (sizes, scales))
    coordinates = op.coordinates
    if coordinates == "half_pixel_symmetric" and all(n is None or n % 1 == 0 for n in scales):
        coordinates = "half_pixel"
    if coordinates not in _COORDINATES or (has_sizes and has_scales) or op.antialias:
        return None
    options: dict[str, Any] = {"mode": op.mode, "coordinate_transformation_mode": coordinates}
    if op.mode == "nearest":
        options["nearest_mode"] = op.rounding
    elif op.mode == "cubic":
        options["cubic_coeff_a"] = float(op.cubic_coefficient)
        options["exclude_outside"] = int(op.exclude_outside)
    if has_sizes:
        shape = (n if size is None else size for n, size in zip(x.shape, sizes))
        return graph.add("Resize", x, "", "", graph.integers(shape), **options)
    factors = graph.constant([scale or 1 for scale in fixed(scales)], FLOAT32)
    return graph.add("Resize", x, "", factors, **options)


def _resize(graph: Graph, op: Resize, x: Tensor) -> str:
    if op.is_spatial:
        return _spatial(graph, op, x)
    if y := _standard(graph, op, x):
        return y
    y = x.name
    for axis, (size, scale) in enumerate(op.targets(x.shape)):  # type: ignore[arg-type]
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


TRANSLATIONS: dict[type, Any] = {Resize: _resize}
