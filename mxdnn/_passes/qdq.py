"""Brings quantisation, whether from `quantize` or from a file, to the form that kernels want."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._ir.node import Node
from .._ir.op import FLOAT32, Op
from .._ir.quantization import Grid
from .._ir.symbol import Symbol, trace
from .._ir.walk import ordered, rewrite
from .._native.array import as_array
from .._native.indexing import permutation
from .._native.runtime import has_instructions
from .._ops.concat import Concat
from .._ops.narrow import OnNarrow
from .._ops.quantize import Dequantize, Quantize, Round
from .._ops.views import Transpose

_SEVEN_BITS = 127 / 63


def settle(outputs: Sequence[Symbol]) -> list[Symbol]:
    if not any(isinstance(node.op, Dequantize | Round) for node in ordered(outputs)):
        return list(outputs)
    rounded: dict[tuple[Symbol, Grid], Symbol] = {}

    def round_to(grid: Grid, x: Symbol) -> Symbol:
        if grid_of(x) == grid:
            return x
        if (x, grid) not in rounded:
            op = x._node.op
            if isinstance(op, Concat) and all(map(grid_of, x._node.inputs)):
                parts = [round_to(grid, part) for part in x._node.inputs]
                (rounded[x, grid],) = trace(Round(grid), trace(op, parts))
            else:
                (rounded[x, grid],) = trace(Round(grid), [x])
        return rounded[x, grid]

    def rule(node: Node, inputs: list[Symbol]) -> list[Symbol] | None:
        op = node.op
        if op is None or not inputs:
            return None
        source = inputs[0]._node
        if isinstance(op, Round):
            return [round_to(op.grid, inputs[0])]
        if isinstance(op, Dequantize) and source.op == Quantize(op.grid) and _suits_data(op.grid):
            x = source.inputs[0]
            if x.dtype == FLOAT32 and not _is_weight(x):
                return [round_to(_unsigned(op.grid), x)]
        if isinstance(op, Transpose) and isinstance(source.op, Dequantize):
            return _transposed(op, source.op.grid, source.inputs[0])
        if OnNarrow.takes(op, [x.shape for x in inputs]) and all(map(grid_of, inputs)):
            return trace(OnNarrow(op), inputs)
        if op.weights and len(inputs) > 1 and not has_instructions("vnni"):
            return trace(op, [inputs[0], _in_seven_bits(inputs[1]), *inputs[2:]])
        if isinstance(op, Dequantize) and _is_worth_marking(op.grid, inputs[0]):
            return trace(Dequantize(replace(op.grid, in_seven_bits=True)), inputs)
        return None

    return rewrite(outputs, rule)


def grid_of(x: Symbol) -> Grid | None:
    """The grid that `x` is known to lie on, looking back through a few moves."""
    moves: list[Op] = []
    while (op := x._node.op) is not None and len(moves) < 8:
        if grid := op.result_grid:
            return grid if all(move.keeps(grid) for move in moves) else None
        if len(x._node.inputs) != 1:
            return None
        moves.append(op)
        (x,) = x._node.inputs
    return None


def _suits_data(grid: Grid) -> bool:
    return grid.is_uniform and grid.dtype in (np.uint8, np.int8) and grid.scales[0] > 0


def _is_weight(x: Symbol) -> bool:
    return x._node.op is None and not x._node.is_variable


def _unsigned(grid: Grid) -> Grid:
    """The same values, as the bytes that x86's instructions multiply fastest."""
    shift = 128 if grid.dtype == np.int8 else 0
    return Grid(np.dtype(np.uint8), grid.scales, (grid.zero_points[0] + shift,))


def _transposed(op: Transpose, grid: Grid, q: Symbol) -> list[Symbol]:
    axis = None if grid.axis is None or grid.is_uniform else grid.axis % q.ndim
    moved = None if axis is None else permutation(op.axes, q.ndim).index(axis)
    return trace(Dequantize(replace(grid, axis=moved)), trace(op, [q]))


def _in_seven_bits(weight: Symbol) -> Symbol:
    """Gives up a bit for speed where each filter has its own scale, and so the bit to spare."""
    op = weight._node.op
    if not isinstance(op, Dequantize) or op.grid.dtype != np.int8 or any(op.grid.zero_points):
        return weight
    if op.grid.is_uniform or op.grid.in_seven_bits or weight._node.inputs[0]._node.is_variable:
        return weight
    scales = tuple(scale * _SEVEN_BITS for scale in op.grid.scales)
    grid = replace(op.grid, scales=scales, in_seven_bits=True)
    return trace(Dequantize(grid), trace(Quantize(grid), [weight]))[0]


def _is_worth_marking(grid: Grid, q: Symbol) -> bool:
    """Whether these are stored weights of 7 bits, which alone multiply as bytes without VNNI."""
    if has_instructions("vnni") or grid.dtype != np.int8 or not _is_weight(q) or q.ndim < 2:
        return False
    values = as_array(q._node.data).to_numpy()
    lowest, highest = replace(grid, in_seven_bits=True).limits
    return bool(lowest <= values.min(initial=0) and values.max(initial=0) <= highest)
