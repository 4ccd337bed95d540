"""The operands of a sum of products, in the narrowest types that they came in."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._compile.builder import Builder
from .._compile.grid import BFLOAT16_GRID, Grid
from .._compile.op import FLOAT32, DType
from .._compile.precision import Narrow
from .._compile.steps import Value
from .._native.kernel import Kernel, Primitive, Role
from .._native.layout import Desc, channels_last
from .._native.post_ops import Accumulate, Eltwise, PostOp, Scaled, Shifted
from .arithmetic import Arithmetic
from .fused import Epilogue


class Operands(NamedTuple):
    x: Value
    weight: Value
    bias: Value | None
    addend: Value | None
    post_ops: tuple[PostOp, ...]
    grid: Grid | None = None
    """The result's, if the kernel stores it narrow."""
    scales: Value | None = None
    """What each filter's integer sums are multiplied by."""
    zero: int = 0
    """The value of `x` that stands for 0."""

    @property
    def dtype(self) -> DType:
        return FLOAT32 if self.grid is None else self.grid.dtype

    def attributes(self, filter_mask: int) -> tuple[PostOp, ...]:
        scaled = [Scaled(Role.WEIGHTS, filter_mask)] if self.scales else []
        return (*scaled, *([Shifted(Role.SRC)] if self.zero else []), *self.post_ops)

    def emit(self, plan: Builder, primitive: Primitive) -> Value:
        factors: dict[int, Value] = {Role.SCALES | Role.WEIGHTS: self.scales} if self.scales else {}
        if self.zero:
            factors[Role.ZERO_POINT | Role.SRC] = plan.literal([self.zero], np.dtype(np.int32))
        reads = {Role.SRC: self.x, Role.WEIGHTS: self.weight, Role.BIAS: self.bias}
        return self._widened(plan, plan.emit(primitive, reads, onto=self.addend, factors=factors))

    def bias_or_zeros(self, plan: Builder, filters: int) -> Value:
        return plan.literal(np.zeros(filters)) if self.bias is None else plan.default(self.bias)

    def run(
        self, plan: Builder, own: Kernel, others: list[Value], result: Desc, scratch: Desc | None
    ) -> Value:
        """For mxdnn's own kernels, which take channels-last `x`, `others`, then any addend."""
        reads = [plan.convert(self.x, channels_last(*self.x.spec)), *others]
        addend = [plan.convert(self.addend, result)] if self.addend else []
        writes = [plan.new(desc) for desc in (result, scratch) if desc is not None]
        plan.add(own, [*reads, *addend], writes).in_place = (len(reads),) if addend else ()
        return self._widened(plan, writes[0])

    def _widened(self, plan: Builder, y: Value) -> Value:
        return y if self.grid is None else plan.precision.widen(y, self.grid)


def offers(
    plan: Builder,
    x: Value,
    weight: Value,
    bias: Value | None,
    epilogue: Epilogue,
    filter_axis: int,
    filters: int | None = None,
) -> Iterator[Operands]:
    """The operands in bfloat16 or in bytes, if both came so, and then in float32."""
    wide = Operands(x, weight, bias, epilogue.addend, epilogue.post_ops)
    data, weights = plan.precision.source(x), plan.precision.source(weight)
    if data and weights:
        narrow = wide._replace(x=data.value, weight=weights.value)
        if data.grid == weights.grid == BFLOAT16_GRID:
            yield _in_bfloat16(plan, narrow, epilogue.grid)
        elif _multiply_as_bytes(data, weights, filter_axis):
            scales = np.resize(weights.grid.scales, filters or weight.shape[filter_axis])
            narrow = narrow._replace(zero=data.grid.zero_points[0])
            yield _in_bytes(plan, narrow, scales * data.grid.scales[0], epilogue.grid)
    yield wide


def _multiply_as_bytes(data: Narrow, weights: Narrow, filter_axis: int) -> bool:
    grid = weights.grid
    by_filter = grid.is_uniform or (grid.axis or 0) % weights.value.ndim == filter_axis
    symmetric = grid.dtype == np.int8 and not any(grid.zero_points)
    return by_filter and symmetric and data.grid.dtype == np.uint8 and data.grid.is_uniform


def _in_bfloat16(plan: Builder, given: Operands, grid: Grid | None) -> Operands:
    addend = plan.precision.source(given.addend) if given.addend else None
    if grid != BFLOAT16_GRID or (given.addend and (addend is None or addend.grid != grid)):
        return given
    return given._replace(grid=grid, addend=addend.value if addend else None)


def _in_bytes(plan: Builder, given: Operands, scales: np.ndarray, grid: Grid | None) -> Operands:
    addend = plan.precision.source(given.addend) if given.addend else None
    addend_fits = addend is not None and addend.grid.dtype == np.uint8 and addend.grid.is_uniform
    if grid is None or grid.dtype != np.uint8 or (given.addend and not addend_fits):
        return given._replace(scales=plan.literal(scales))

    factor, post_ops = into_grid(given.post_ops, grid)
    if addend is not None:
        adding = Accumulate(addend.grid.scales[0] * factor, addend.grid.zero_points[0])
        post_ops = tuple(adding if isinstance(op, Accumulate) else op for op in post_ops)
    bias = given.bias and plan.apply(Arithmetic("multiply"), given.bias, plan.literal(factor))
    return given._replace(
        bias=bias,
        addend=addend.value if addend else None,
        post_ops=post_ops,
        grid=grid,
        scales=plan.literal(scales * factor),
    )


def limits_of(op: PostOp) -> tuple[float, float] | None:
    """The lowest and the highest result, if all that it does is to clip."""
    if isinstance(op, Eltwise) and op.algorithm == "clip":
        return op.alpha, op.beta
    return (0, math.inf) if op == Eltwise("relu") else None


def into_grid(post_ops: tuple[PostOp, ...], grid: Grid) -> tuple[float, tuple[PostOp, ...]]:
    """Post-ops that end in a grid's integers, and a factor for everything that goes into them."""
    (scale,), (zero,), (lowest, highest) = grid.scales, grid.zero_points, grid.bounds
    if post_ops and (limits := limits_of(post_ops[-1])):
        low, high = limits
        if low < lowest + scale / 2 and highest - scale / 2 < high:
            post_ops = post_ops[:-1]  # storing saturates, which does the same
    if any(isinstance(op, Eltwise) for op in post_ops):
        return 1, (*post_ops, Eltwise("linear", 1 / scale, zero))
    return 1 / scale, (*post_ops, Eltwise("linear", 1, zero)) if zero else post_ops
