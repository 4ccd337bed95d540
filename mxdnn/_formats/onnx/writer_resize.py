"""ONNX for the operators that resize images."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._ir.dim import is_static
from ..._ir.guards import mismatch
from ..._ir.op import FLOAT32
from ..._ops.resize import Resize
from .builder import GraphBuilder, ValueInfo, exports, fixed

_COORDINATES = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")


def _whole_factor(size: int, target: int) -> int | None:
    factor = target // size
    return factor if is_static([factor]) and factor * size == target else None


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


def _standard(graph: GraphBuilder, op: Resize, x: ValueInfo) -> str | None:
    """A Resize, if this opset has one for it."""
    sizes, scales = zip(*op.targets(x.shape))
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


@exports(Resize)
def _write_resize(graph: GraphBuilder, op: Resize, x: ValueInfo) -> str:
    if op.is_spatial:
        return _spatial(graph, op, x)
    if x.ndim > 2 and (batch := op.targets(x.shape)[0][0]) is not None:
        mismatch(
            x.shape[0], batch
        )  # constant sizes tie the batch, which is not meant to be resized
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
