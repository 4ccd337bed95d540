"""Sums and averages that read and write bfloat16 or 8-bit integers."""

import numpy as np

from ..._ir.op import FLOAT32
from ..._ir.quantization import BFLOAT16_QPARAMS, QuantParams
from ..._native import primitives
from ..._native.errors import Declined
from ..._native.kernel import Role
from ..._native.layout import channels_last
from ..._native.post_ops import Eltwise, PostOp, Scaled
from ..._ops.low_precision import LowPrecision
from ..._ops.pooling import Pooling
from ..._plan.builder import Builder
from ..._plan.emitter import dense_desc
from ..._plan.steps import Value
from ..epilogue import NO_EPILOGUE, Epilogue
from ..operands import meets_ties, onto_integers
from ..registry import FALLBACK, kernel
from .pooling import native_form


@kernel(LowPrecision, supports=lambda op, *inputs: len({x.shape for x in inputs}) == 1)
def quantized(
    plan: Builder, op: LowPrecision, *inputs: Value, epilogue: Epilogue = NO_EPILOGUE
) -> Value:
    sources = [known for x in inputs if (known := plan.precision.source(x))]
    if len(sources) < len(inputs):
        raise Declined("an input is not in low precision")
    values, all_qparams = zip(*sources)
    if epilogue.qparams and meets_ties(*all_qparams) and not epilogue.qparams.has_scales_of(1):
        epilogue = epilogue._replace(qparams=None)  # post-ops multiply by the inverse
    if isinstance(op.op, Pooling):
        y = _average(plan, op.op, values[0], all_qparams[0], epilogue)
    else:
        y = _add(plan, values, all_qparams, epilogue)
    return y if epilogue.qparams is None else plan.precision.dequantize(y, epilogue.qparams)


@kernel(LowPrecision, cost=FALLBACK)
def in_float32(
    plan: Builder, op: LowPrecision, *inputs: Value, epilogue: Epilogue = NO_EPILOGUE
) -> Value:
    if epilogue.post_ops:
        raise Declined("only the low-precision kernel has post-ops")
    y: Value = plan.lower(op.op, *inputs)
    return y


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
    algorithm, axes, factors = native_form(op, x.shape)
    counts_padding = algorithm != "pool_avg" and any(axis.before or axis.after for axis in axes)
    stays_bfloat16 = (qparams == BFLOAT16_QPARAMS) == (epilogue.qparams == BFLOAT16_QPARAMS)
    if (
        factors is not None
        or (counts_padding and qparams.zero_points != (0,))
        or not stays_bfloat16
    ):
        raise Declined("oneDNN has no such average in low precision")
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
