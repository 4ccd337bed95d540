"""Low precision within a plan.

To the graph, a bfloat16 or quantised array is float32 on a coarse grid. Widening one adds a step
and notes where the result came from. A kernel that can read the narrow value looks it up and reads
that, and then the widening, which nothing reads, is dropped. So an operator that knows nothing of
precision is always right, and no operator has a second definition.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._ir import dtypes
from .._ir.op import FLOAT32
from .._ir.quantization import BFLOAT16_GRID, Grid
from .._native.errors import Declined
from .._native.exact import QuantizeRoutine
from .._native.kernel import Role
from .._native.post_ops import PostOp, Scaled, Shifted
from .._native.routines import LayoutRoutine
from .emitter import Emitter, Task, dense_desc, is_movable
from .steps import Value


class Narrow(NamedTuple):
    value: Value
    grid: Grid


class Precision:
    def __init__(self, plan: Emitter) -> None:
        self._plan = plan
        self._sources: dict[Value, Narrow] = {}

    def source(self, x: Value) -> Narrow | None:
        """The narrow value that `x` was widened from, if any."""
        return self._sources.get(x)

    def note(self, wide: Value, narrow: Value, grid: Grid) -> Value:
        self._sources[wide] = Narrow(narrow, grid)
        return wide

    def as_float32(self, x: Value) -> Value:
        if dtypes.is_bfloat16(x.dtype):
            return self.widen(self._plan.cast(x, BFLOAT16_GRID.dtype), BFLOAT16_GRID)
        return self._plan.cast(x, FLOAT32)

    def widen(self, narrow: Value, grid: Grid) -> Value:
        wide = self._plan.new(dense_desc(narrow).like(dtype=FLOAT32))
        self._dequantize(narrow, grid, wide)
        return self.note(wide, narrow, grid)

    def narrow(self, x: Value, grid: Grid) -> Value:
        if not is_movable(grid.dtype):
            raise Declined(f"oneDNN does not round to {grid.dtype}")
        known = self.source(x)
        if known is not None and known.grid == grid:
            return known.value
        if grid == BFLOAT16_GRID:
            narrow = self._plan.new(dense_desc(x).like(dtype=grid.dtype))
            self._plan.reorder(x, narrow, (), self._plan.moving(x, narrow))
            return narrow
        if known is not None and known.grid.is_uniform and known.grid.dtype.itemsize == 1:
            return self._quantize(known.value, known.grid, grid)
        return self._quantize(self.as_float32(x), None, grid)

    def rounded(self, x: Value, grid: Grid) -> Value:
        known = self.source(x)
        return x if known and known.grid == grid else self.widen(self.narrow(x, grid), grid)

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        known = self.source(x)
        if x.shape == tuple(shape) or known is None or not known.grid.is_uniform:
            return self._plan.reshape(x, shape)
        return self.widen(self._plan.reshape(known.value, shape), known.grid)

    def _quantize(self, x: Value, source: Grid | None, grid: Grid) -> Value:
        x = self._plan.dense(x)
        narrow = self._plan.new(x.desc.like(dtype=grid.dtype))
        task = replace(self._plan.moving(x, narrow), op="quantize")
        self._plan.add(QuantizeRoutine(narrow.desc.nbytes, source, grid), [x], [narrow], task)
        if narrow.desc.has_padding:
            self._plan.add(LayoutRoutine("zero_padding", narrow.desc), [], [narrow], Task(""))
        return narrow

    def _dequantize(self, narrow: Value, grid: Grid, wide: Value) -> None:
        attributes: list[PostOp] = []
        factors: dict[int, Value] = {}
        if grid.scales != (1,):
            attributes.append(Scaled(Role.SRC))
            factors[Role.SCALES | Role.SRC] = self._plan.literal(grid.scales)
        if grid.zero_points != (0,):
            attributes.append(Shifted(Role.SRC))
            factors[Role.ZERO_POINT | Role.SRC] = self._plan.literal(
                grid.zero_points, np.dtype("i4")
            )
        task = self._plan.moving(narrow, wide)
        if grid != BFLOAT16_GRID:
            task.op = "dequantize"
        self._plan.reorder(narrow, wide, tuple(attributes), task).reads.update(factors)
