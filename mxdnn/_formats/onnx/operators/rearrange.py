"""Tiling, padding, and moving cells between depth and space."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...._ir.dim import Dim, is_static, maximum, minimum
from ...._ir.dispatch import apply
from ...._ir.op import Data, Tensor
from ...._ir.symbol import Symbol
from ...._native.errors import ParameterError
from ...._ops.broadcast import Broadcast
from ...._ops.elementwise import elementwise
from ...._ops.rearrange import DepthToSpace, Pad, SpaceToDepth, Tile, depth_to_space, pad
from ..arguments import axes_of, holding, one_of, per_axis, scalar, shape_of, sliced
from ..builder import GraphBuilder, ValueInfo, exports
from ..importers import imports


@imports("Tile", sizes="repeats")
def _tile(x: Symbol, repeats: Data) -> Tensor:
    return apply(Tile(shape_of("repeats", repeats)), x)


@exports(Tile)
def _write_tile(graph: GraphBuilder, op: Tile, x: ValueInfo) -> str:
    return graph.add("Tile", x, graph.integers(op.repeats)) if op.repeats else x.name


@imports("Pad", static="axes", sizes="pads")
def _pad(
    x: Symbol, pads: Any, value: Any = None, axes: Any = None, *, mode: str = "constant"
) -> Tensor:
    one_of("mode", mode, "constant", "edge", "reflect", "wrap")
    axes, pads = axes_of(axes, x.ndim) or range(x.ndim), per_axis("pads", pads, 2)
    if len(pads) != 2 * len(axes):
        raise ParameterError(f"pads={pads}, expected {2 * len(axes)} entries")
    pairs = dict(zip(axes, zip(pads, pads[len(axes) :])))
    width = [[maximum(n, 0) for n in pairs.get(axis, (0, 0))] for axis in range(x.ndim)]
    if all(pair == [0, 0] for pair in width):
        return _cropped(x, pairs)
    if mode == "constant":  # a crop may reach through `x` into the padding of its other end
        return _cropped(_filled(x, width, value), pairs)
    return pad(_cropped(x, pairs), width, mode)


def _filled(x: Symbol, width: list[list[int]], value: Symbol | float | None) -> Tensor:
    if value is None or (isinstance(value, Symbol) and value.size == 0):
        return pad(x, width)
    if not isinstance(value, Symbol):
        return pad(x, width, value=value)
    if (number := scalar(value)) is not None:
        return pad(x, width, value=number)
    is_inside = pad(apply(Broadcast(x.shape), holding(True, bool)), width)
    return elementwise("where", is_inside, pad(x, width), value.reshape(()).astype(x.dtype))


def _cropped(x: Symbol, pads: dict[int, tuple[int, int]]) -> Tensor:
    """Applies the negative ones."""
    crops = {}
    for axis, (before, after) in pads.items():
        start, cut = maximum(-before, 0), minimum(after, 0)
        if (start, cut) != (0, 0):
            stop = maximum(x.shape[axis] + cut, 0) if isinstance(cut, Dim) else cut or None
            crops[axis] = slice(start, stop)
    return sliced(x, crops)


@exports(Pad)
def _write_pad(graph: GraphBuilder, op: Pad, x: ValueInfo) -> str:
    pairs = list(op.pairs(x.shape))
    if op.mode == "constant":
        return graph.pad(x, pairs, op.value)
    if op.mode in ("symmetric", "wrap"):
        return _periodic(graph, x, pairs, mirrors=op.mode == "symmetric")
    y = x.name
    for axis, (size, pair) in enumerate(zip(x.shape, pairs)):
        # Runtimes refuse to reflect more than once.
        if op.mode == "reflect" and is_static([size, *pair]) and max(pair) >= size:
            cells = np.pad(np.arange(size), pair, "reflect")
            y, pairs[axis] = graph.add("Gather", y, graph.integers(cells), axis=axis), (0, 0)
    widths = [width for side in zip(*pairs) for width in side]
    return y if set(widths) <= {0} else graph.add("Pad", y, graph.integers(widths), mode=op.mode)


def _periodic(
    graph: GraphBuilder, x: ValueInfo, pairs: Sequence[tuple[int, int]], *, mirrors: bool
) -> str:
    """Pad has "wrap" only from opset 19, and never "symmetric"."""
    y = x.name
    for axis, (size, (before, after)) in enumerate(zip(x.shape, pairs)):
        if (before, after) != (0, 0):
            cells = graph.add("Range", *map(graph.scalar, (-before, size + after, 1)))
            cells = graph.add("Mod", cells, graph.scalar(2 * size if mirrors else size))
            if mirrors:
                cells = graph.add("Min", cells, graph.add("Sub", graph.scalar(2 * size - 1), cells))
            y = graph.add("Gather", y, cells, axis=axis)
    return y


@imports("DepthToSpace")
def _depth_to_space(x: Symbol, *, blocksize: int, mode: str = "DCR") -> Tensor:
    return depth_to_space(x, blocksize, mode)


@exports(DepthToSpace)
def _write_depth_to_space(graph: GraphBuilder, op: DepthToSpace, x: ValueInfo) -> str:
    return graph.add("DepthToSpace", x, blocksize=op.block, mode=op.mode)


@imports("SpaceToDepth")
def _space_to_depth(x: Symbol, *, blocksize: int, mode: str = "DCR") -> Tensor:
    one_of("mode", mode, "DCR", "CRD")
    return apply(SpaceToDepth(blocksize, mode), x)
