"""The operands of a sum of products, in the lowest precision that they came in."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._ir.op import FLOAT32, DType, Shape
from .._ir.quantization import BFLOAT16_QPARAMS, QuantParams
from .._native.cpu_info import CPU
from .._native.errors import Declined
from .._native.kernel import Primitive, Role
from .._native.post_ops import Accumulate, Eltwise, PostOp, Scaled, Shifted
from .._ops.elementwise import Elementwise
from .._ops.window import Axes
from .._plan.builder import Builder
from .._plan.precision import Quantized
from .._plan.steps import Value
from .epilogue import Epilogue
from .onednn.eltwise import limits_of

_SHORT_SCALE = 8  # significant bits
_ROUNDER = 1.5 * 2**23  # float32s near it are one apart, so adding it rounds to an integer


class Operands(NamedTuple):
    x: Value
    weight: Value
    bias: Value | None
    addend: Value | None
    post_ops: tuple[PostOp, ...]
    qparams: QuantParams | None = None
    """The result's, if the kernel stores it in low precision."""
    scales: Value | None = None
    """What each filter's integer sums are multiplied by."""
    zero: int = 0
    """The value of `x` that stands for 0."""
    may_saturate: bool = False
    """Whether oneDNN would sum two products in 16 bits that they can overflow, as without VNNI."""
    meets_ties: bool = False
    """Whether the sums are exact, so that a kernel's least error could round a tie wrongly."""
    allows_int16: bool = False
    """Whether a kernel may round these floats to 16-bit integers, each row with its own scale."""

    @property
    def dtype(self) -> DType:
        return FLOAT32 if self.qparams is None else self.qparams.dtype

    def attributes(self, filter_mask: int) -> tuple[PostOp, ...]:
        scaled = [Scaled(Role.WEIGHTS, filter_mask)] if self.scales else []
        return (*scaled, *([Shifted(Role.SRC)] if self.zero else []), *self.post_ops)

    def emit(self, plan: Builder, primitive: Primitive) -> Value:
        if self.may_saturate and not self._sums_in_32_bits(primitive):
            raise Declined(f"{primitive.impl} saturates on weights of 8 bits without VNNI")
        factors: dict[int, Value] = {Role.SCALES | Role.WEIGHTS: self.scales} if self.scales else {}
        if self.zero:
            factors[Role.ZERO_POINT | Role.SRC] = plan.literal([self.zero], np.dtype(np.int32))
        reads = {Role.SRC: self.x, Role.WEIGHTS: self.weight, Role.BIAS: self.bias}
        return self.dequantized(
            plan, plan.emit(primitive, reads, onto=self.addend, factors=factors)
        )

    def _sums_in_32_bits(self, primitive: Primitive) -> bool:
        """The direct kernels pair neighbouring channels, and a depthwise filter has only one."""
        is_depthwise = self.weight.ndim > self.x.ndim and self.weight.shape[1:3] == (1, 1)
        return is_depthwise and primitive.impl.startswith(("jit_uni_int8:", "jit_int8:"))

    def bias_or_zeros(self, plan: Builder, filters: int) -> Value:
        return plan.literal(np.zeros(filters)) if self.bias is None else plan.default(self.bias)

    def dequantized(self, plan: Builder, y: Value) -> Value:
        return y if self.qparams is None else plan.precision.dequantize(y, self.qparams)


class ConvolutionProblem(NamedTuple):
    """A convolution or a deconvolution whose window and types are worked out."""

    operands: Operands
    """A deconvolution's weights are as oneDNN takes them: any groups, then out, then in."""
    groups: int
    axes: Axes
    shape: Shape
    """The result's."""
    is_transposed: bool

    @property
    def name(self) -> str:
        return "deconvolution" if self.is_transposed else "convolution"


class ProductProblem(NamedTuple):
    """`x @ weight + bias`, for arrays with equally many axes."""

    operands: Operands
    shape: Shape
    """The result's, and any addend's."""

    @property
    def name(self) -> str:
        return "matmul"


def candidates(
    plan: Builder,
    x: Value,
    weight: Value,
    bias: Value | None,
    epilogue: Epilogue,
    filter_axis: int,
    filters: int,
) -> Iterator[Operands]:
    """The operands in bfloat16 or in int8, if both came so, and then in float32."""
    floats = Operands(x, weight, bias, epilogue.addend, epilogue.post_ops)
    data, weights = plan.precision.source(x), plan.precision.source(weight)
    if data and weights:
        floats = floats._replace(meets_ties=meets_ties(data.qparams, weights.qparams))
        quantized = floats._replace(x=data.value, weight=weights.value)
        if data.qparams == weights.qparams == BFLOAT16_QPARAMS:
            yield _in_bfloat16(plan, quantized, epilogue.qparams)
        elif _multiply_in_int8(data, weights, filter_axis):
            scales = np.resize(weights.qparams.scales, filters)
            scales = scales * data.qparams.scales[0]
            quantized = quantized._replace(
                zero=data.qparams.zero_points[0],
                may_saturate=not weights.qparams.in_seven_bits and CPU.int8_products_saturate,
            )
            if stored := _requantizing(plan, quantized, scales, epilogue.qparams):
                yield stored
            yield quantized._replace(scales=plan.literal(scales))
    yield floats._replace(allows_int16=plan.allows_int16 and not floats.meets_ties)


def meets_ties(*all_qparams: QuantParams) -> bool:
    """Whether arithmetic with these scales is exact in float32, and so often ends on a tie.

    With other scales the definition's own rounding errors decide which way a near tie goes.
    """
    return all(
        qparams != BFLOAT16_QPARAMS and qparams.has_scales_of(_SHORT_SCALE)
        for qparams in all_qparams
    )


def _multiply_in_int8(data: Quantized, weights: Quantized, filter_axis: int) -> bool:
    qparams = weights.qparams
    by_filter = qparams.is_uniform or (qparams.axis or 0) % weights.value.ndim == filter_axis
    symmetric = qparams.dtype == np.int8 and not any(qparams.zero_points)
    return by_filter and symmetric and data.qparams.dtype == np.uint8 and data.qparams.is_uniform


def _in_bfloat16(plan: Builder, operands: Operands, qparams: QuantParams | None) -> Operands:
    addend = plan.precision.source(operands.addend) if operands.addend else None
    if qparams != BFLOAT16_QPARAMS or (
        operands.addend and (addend is None or addend.qparams != qparams)
    ):
        return operands
    return operands._replace(qparams=qparams, addend=addend.value if addend else None)


def _requantizing(
    plan: Builder, operands: Operands, scales: np.ndarray, qparams: QuantParams | None
) -> Operands | None:
    """The operands for a kernel that rounds to `qparams` as it stores, if one can."""
    addend = plan.precision.source(operands.addend) if operands.addend else None
    addend_fits = (
        addend is not None and addend.qparams.dtype == np.uint8 and addend.qparams.is_uniform
    )
    if qparams is None or qparams.dtype != np.uint8 or (operands.addend and not addend_fits):
        return None
    if operands.meets_ties and not qparams.has_scales_of(1):  # post-ops multiply by the inverse
        return None

    factor, post_ops = _quantizing(operands.post_ops, qparams, operands.meets_ties)
    if addend is not None:
        adding = Accumulate(addend.qparams.scales[0] * factor, addend.qparams.zero_points[0])
        post_ops = tuple(adding if isinstance(op, Accumulate) else op for op in post_ops)
    bias = operands.bias and plan.apply(
        Elementwise("multiply"), operands.bias, plan.literal(factor)
    )
    return operands._replace(
        bias=bias,
        addend=addend.value if addend else None,
        post_ops=post_ops,
        qparams=qparams,
        scales=plan.literal(scales * factor),
    )


def _quantizing(
    post_ops: tuple[PostOp, ...], qparams: QuantParams, meets_ties: bool
) -> tuple[float, tuple[PostOp, ...]]:
    """Post-ops that end in quantised integers, and a factor for everything that goes into them."""
    (scale,), (zero,), (lowest, highest) = qparams.scales, qparams.zero_points, qparams.bounds
    if post_ops and (limits := limits_of(post_ops[-1])):
        low, high = limits
        if low < lowest + abs(scale) / 2 and highest - abs(scale) / 2 < high:
            post_ops = post_ops[:-1]  # storing saturates, which does the same
    if any(isinstance(op, Eltwise) for op in post_ops):
        return 1, (*post_ops, *onto_integers(1 / scale, zero, meets_ties))
    return 1 / scale, (*post_ops, *onto_integers(1, zero, meets_ties))


def onto_integers(factor: float, zero: int, meets_ties: bool) -> tuple[Eltwise, ...]:
    """Post-ops that scale and add a zero point. Storing rounds, which for a tie is too late."""
    if zero and meets_ties:
        return Eltwise("linear", factor, _ROUNDER), Eltwise("linear", 1, zero - _ROUNDER)
    return (Eltwise("linear", factor, zero),) if (factor, zero) != (1, 0) else ()
