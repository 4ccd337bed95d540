"""Sums and averages from narrow values to narrow values, with no float32 array in between."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeGuard

import numpy as np

from .._ir.guards import may_equal
from .._ir.op import FLOAT32, Data, Op, Shape, Spec, several
from .._ir.quantization import BFLOAT16_QPARAMS, QuantParams
from .._native import primitives
from .._native.errors import Declined
from .._native.kernel import Role
from .._native.layout import channels_last
from .._native.post_ops import Eltwise, PostOp, Scaled
from .._plan.builder import Builder
from .._plan.emitter import dense_desc
from .._plan.steps import Value
from .elementwise import Elementwise
from .fused import NO_EPILOGUE, Epilogue
from .pooling import Pooling
from .products import meets_ties, onto_integers


@dataclass(frozen=True)
class OnQuantized(Op):
    """An addition or an average pooling whose inputs are known to be rounded."""

    takes_epilogue = True

    op: Elementwise | Pooling

    @staticmethod
    def takes(op: Op | None, shapes: Sequence[Shape]) -> TypeGuard[Elementwise | Pooling]:
        adds = op == Elementwise("add") and may_equal(*shapes)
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
                values, all_qparams = zip(*narrow)
                if (
                    epilogue.qparams
                    and meets_ties(*all_qparams)
                    and not epilogue.qparams.has_scales_of(1)
                ):
                    epilogue = epilogue._replace(qparams=None)  # post-ops multiply by the inverse
                if isinstance(self.op, Pooling):
                    y = _average(plan, self.op, values[0], all_qparams[0], epilogue)
                else:
                    y = _add(plan, values, all_qparams, epilogue)
                return (
                    y
                    if epilogue.qparams is None
                    else plan.precision.dequantize(y, epilogue.qparams)
                )
        if epilogue.post_ops:
            raise Declined("the inputs are not narrow after all")
        result: Value = several(plan.lower(self.op, *inputs))[0]
        return result


def _around(
    epilogue: Epilogue, scale: float, shift: float, *sources: QuantParams
) -> tuple[PostOp, ...]:
    """The epilogue, for a kernel's result that is real only once it is scaled and shifted."""
    qparams = epilogue.qparams
    steps = [Eltwise("linear", scale, shift), *epilogue.post_ops]
    if qparams is not None:
        steps += onto_integers(1 / qparams.scales[0], qparams.zero_points[0], meets_ties(*sources))
    return tuple(step for step in steps if step != Eltwise("linear", 1, 0))


def _add(
    plan: Builder,
    values: tuple[Value, ...],
    all_qparams: tuple[QuantParams, ...],
    epilogue: Epilogue,
) -> Value:
    roles = Role.SRC, Role.SRC_1
    scaled = {
        role: qparams for role, qparams in zip(roles, all_qparams) if qparams != BFLOAT16_QPARAMS
    }
    shift = -sum(qparams.scales[0] * qparams.zero_points[0] for qparams in all_qparams)
    layout = dense_desc(values[0])
    first, second = (layout.like(dtype=value.dtype) for value in values)
    dst = layout.like(dtype=epilogue.qparams.dtype if epilogue.qparams else FLOAT32)
    attributes = (*map(Scaled, scaled), *_around(epilogue, 1, shift, *all_qparams))
    primitive = plan.primitive(primitives.binary, "add", first, second, dst, attributes)
    factors = {Role.SCALES | role: plan.literal(qparams.scales) for role, qparams in scaled.items()}
    return plan.emit(primitive, dict(zip(roles, values)), in_place=(Role.SRC,), factors=factors)


def _average(
    plan: Builder, op: Pooling, x: Value, qparams: QuantParams, epilogue: Epilogue
) -> Value:
    algorithm, axes, factors = op.native_form(x.shape)
    counts_padding = algorithm != "pool_avg" and any(axis.before or axis.after for axis in axes)
    stays_bfloat16 = (qparams == BFLOAT16_QPARAMS) == (epilogue.qparams == BFLOAT16_QPARAMS)
    if (
        factors is not None
        or (counts_padding and qparams.zero_points != (0,))
        or not stays_bfloat16
    ):
        raise Declined("oneDNN has no such average of narrow values")
    if any(axis.dilate > 1 for axis in axes) or np.prod([axis.kernel for axis in axes]) > 4096:
        raise Declined("oneDNN has no fast average over this window")
    (scale,), (zero,) = qparams.scales, qparams.zero_points
    src = channels_last(*x.spec)
    dst = channels_last(
        op.geometry(x.shape)[1], epilogue.qparams.dtype if epilogue.qparams else FLOAT32
    )
    post_ops = _around(epilogue, scale, -zero * scale, qparams)
    primitive = plan.primitive(primitives.pooling, algorithm, src, dst, axes, post_ops, False)
    return plan.emit(primitive, {Role.SRC: x})
