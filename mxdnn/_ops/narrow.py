"""Sums and averages from narrow values to narrow values, with no float32 array in between."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeGuard

import numpy as np

from .._ir.guards import may_equal
from .._ir.op import FLOAT32, Data, Op, Shape, Spec, several
from .._ir.quantization import BFLOAT16_GRID, Grid
from .._native import primitives
from .._native.errors import Declined
from .._native.kernel import Role
from .._native.layout import channels_last
from .._native.post_ops import Eltwise, PostOp, Scaled
from .._plan.builder import Builder
from .._plan.emitter import dense_desc
from .._plan.steps import Value
from .arithmetic import Arithmetic
from .fused import NO_EPILOGUE, Epilogue, Producer
from .pooling import Pooling
from .products import meets_ties, onto_integers


@dataclass(frozen=True)
class OnNarrow(Producer):
    """An addition or an average pooling whose inputs are known to be rounded."""

    takes_addend = False

    op: Arithmetic | Pooling

    @staticmethod
    def takes(op: Op | None, shapes: Sequence[Shape]) -> TypeGuard[Arithmetic | Pooling]:
        adds = op == Arithmetic("add") and may_equal(*shapes)
        return adds or (isinstance(op, Pooling) and op.pool_type == "avg")

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.op.name

    def infer(self, *inputs: Spec) -> Spec:
        return self.op.infer(*inputs)

    def terms(self, *inputs: Spec) -> int:
        return self.op.terms(*inputs)

    def reference(self, *inputs: Data) -> Data:
        return self.op.reference(*inputs)

    def lower(self, plan: Builder, *inputs: Value, epilogue: Epilogue = NO_EPILOGUE) -> Value:
        narrow = [known for value in inputs if (known := plan.precision.source(value))]
        if len(narrow) == len(inputs) and len({value.shape for value in inputs}) == 1:
            with suppress(Declined):
                values, grids = zip(*narrow)
                if epilogue.grid and meets_ties(*grids) and not epilogue.grid.has_scales_of(1):
                    epilogue = epilogue._replace(grid=None)  # post-ops multiply by the inverse
                if isinstance(self.op, Pooling):
                    y = _average(plan, self.op, values[0], grids[0], epilogue)
                else:
                    y = _add(plan, values, grids, epilogue)
                return y if epilogue.grid is None else plan.precision.widen(y, epilogue.grid)
        if epilogue.post_ops:
            raise Declined("the inputs are not narrow after all")
        result: Value = several(self.op.lower(plan, *inputs))[0]
        return result


def _around(epilogue: Epilogue, scale: float, shift: float, *sources: Grid) -> tuple[PostOp, ...]:
    """The epilogue, for a kernel's result that is real only once it is scaled and shifted."""
    grid = epilogue.grid
    steps = [Eltwise("linear", scale, shift), *epilogue.post_ops]
    if grid is not None:
        steps += onto_integers(1 / grid.scales[0], grid.zero_points[0], meets_ties(*sources))
    return tuple(step for step in steps if step != Eltwise("linear", 1, 0))


def _add(
    plan: Builder, values: tuple[Value, ...], grids: tuple[Grid, ...], epilogue: Epilogue
) -> Value:
    roles = Role.SRC, Role.SRC_1
    scaled = {role: grid for role, grid in zip(roles, grids) if grid != BFLOAT16_GRID}
    shift = -sum(grid.scales[0] * grid.zero_points[0] for grid in grids)
    layout = dense_desc(values[0])
    first, second = (layout.like(dtype=value.dtype) for value in values)
    dst = layout.like(dtype=epilogue.grid.dtype if epilogue.grid else FLOAT32)
    attributes = (*map(Scaled, scaled), *_around(epilogue, 1, shift, *grids))
    primitive = plan.primitive(primitives.binary, "add", first, second, dst, attributes)
    factors = {Role.SCALES | role: plan.literal(grid.scales) for role, grid in scaled.items()}
    return plan.emit(primitive, dict(zip(roles, values)), in_place=(Role.SRC,), factors=factors)


def _average(plan: Builder, op: Pooling, x: Value, grid: Grid, epilogue: Epilogue) -> Value:
    algorithm, axes, factors = op.native_form(x.shape)
    counts_padding = algorithm != "pool_avg" and any(axis.before or axis.after for axis in axes)
    stays_bfloat16 = (grid == BFLOAT16_GRID) == (epilogue.grid == BFLOAT16_GRID)
    if factors is not None or (counts_padding and grid.zero_points != (0,)) or not stays_bfloat16:
        raise Declined("oneDNN has no such average of narrow values")
    if any(axis.dilate > 1 for axis in axes) or np.prod([axis.kernel for axis in axes]) > 4096:
        raise Declined("oneDNN has no fast average over this window")
    (scale,), (zero,) = grid.scales, grid.zero_points
    src = channels_last(*x.spec)
    dst = channels_last(op.geometry(x.shape)[1], epilogue.grid.dtype if epilogue.grid else FLOAT32)
    post_ops = _around(epilogue, scale, -zero * scale, grid)
    primitive = plan.primitive(primitives.pooling, algorithm, src, dst, axes, post_ops, False)
    return plan.emit(primitive, {Role.SRC: x})
