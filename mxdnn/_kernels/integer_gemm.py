"""Products of bytes with any zero points, which are exact on every CPU."""

import math
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from .._ir.op import FLOAT32, DType, Shape
from .._ir.quantization import INT32, UINT8, QuantParams
from .._native.cpu_info import CPU
from .._native.errors import Declined
from .._native.integers import MOST_WINDOW_AXES, IntegerGemm, IntegerPacking
from .._native.layout import channels_last, packed
from .._native.post_ops import Clamp, KernelEpilogue
from .._ops.broadcast import broadcast_shape
from .._ops.convolution import Convolution
from .._ops.elementwise import Elementwise
from .._ops.integer_products import (
    IntegerProduct,
    ScaledProduct,
    filter_axes,
    has_narrow_groups,
    varies_only_along,
)
from .._ops.matmul import as_matrices
from .._ops.window import Axis
from .._plan.builder import Builder
from .._plan.emitter import alias
from .._plan.steps import Value
from .epilogue import NO_EPILOGUE, Epilogue
from .registry import kernel

_Product: TypeAlias = IntegerProduct | ScaledProduct

_BYTES_IN_A_BLOCK, _MOST_ROWS, _FEWEST_ROWS = CPU.share_of_l2(0.2), 128, 16
_TERMS_THAT_FLOATS_HOLD = 2**24 // 255**2


def _is_by_filter(op: _Product, x: Value, weight: Value, x_zero: Value, *others: Value) -> bool:
    """Whether the data has one zero point, and all else at most one entry for each filter."""
    if not (x.size and x_zero.size == 1 and weight.ndim >= 2):
        return False
    among_weights, among_results = filter_axes(op.layer, weight.shape)
    axes = among_weights, among_results, among_results
    return all(
        varies_only_along(axis, each.shape) and each.size in (1, weight.shape[among_weights])
        for axis, each in zip(axes, others)
    )


def _suits_floats(op: _Product, x: Value, weight: Value, *others: Value) -> bool:
    is_exact = op.terms(x.spec, weight.spec) <= _TERMS_THAT_FLOATS_HOLD
    return is_exact and has_narrow_groups(op.layer, weight.shape)


def _suits_gemm(op: _Product, x: Value, *others: Value) -> bool:
    has_too_many_axes = isinstance(op.layer, Convolution) and x.ndim - 2 > MOST_WINDOW_AXES
    is_for_others = has_too_many_axes or _suits_floats(op, x, *others)
    return not is_for_others and _is_by_filter(op, x, *others)


class _Output(NamedTuple):
    dtype: DType
    limits: tuple[float, float]
    qparams: QuantParams | None

    @classmethod
    def of(cls, op: _Product, epilogue: Epilogue) -> Self:
        fused, qparams = KernelEpilogue.of(epilogue.post_ops), epilogue.qparams
        clamp = fused.before_addend or Clamp()
        if any(fused._replace(before_addend=None)) or clamp.slope != 1:
            raise Declined("the integer kernel fuses only relu and clip")
        if qparams is not None and qparams.dtype == UINT8:
            return cls(UINT8, clamp[1:], qparams)
        return cls(FLOAT32 if isinstance(op, ScaledProduct) else INT32, clamp[1:], None)


@kernel(IntegerProduct, ScaledProduct, supports=_suits_gemm)
def gemm(
    plan: Builder,
    op: _Product,
    x: Value,
    weight: Value,
    *others: Value,
    epilogue: Epilogue = NO_EPILOGUE,
) -> Value:
    output = _Output.of(op, epilogue)
    if isinstance(op.layer, Convolution):
        y = _convolution(plan, op.layer, x, weight, others, output)
    else:
        y = _matmul(plan, x, weight, others, output)
    return y if output.qparams is None else plan.precision.dequantize(y, output.qparams)


def _matmul(
    plan: Builder, x: Value, weight: Value, others: tuple[Value, ...], output: _Output
) -> Value:
    left, right = as_matrices(x.shape, weight.shape)
    if math.prod(right[:-2]) > 1:
        batch = broadcast_shape(left[:-2], right[:-2])
        x = plan.broadcast(plan.reshape(x, left), (*batch, *left[-2:]))
        weight = plan.broadcast(weight, (*batch, *right[-2:]))
    groups, (depth, filters) = math.prod(weight.shape[:-2]), right[-2:]
    rows = alias(plan.default(x), (groups, x.size // groups // depth, depth))
    y = plan.new(packed((*rows.shape[:2], filters), output.dtype))
    _emit(
        plan,
        rows,
        plan.reshape(weight, (groups, depth, filters)),
        others,
        y,
        output,
        (groups, filters),
    )
    return y


def _convolution(
    plan: Builder,
    op: Convolution,
    x: Value,
    weight: Value,
    others: tuple[Value, ...],
    output: _Output,
) -> Value:
    def by_group(image: Value) -> Value:
        cells, channels = image.size // image.shape[1], image.shape[1] // op.groups
        return plan.transpose(alias(image, (cells, op.groups, channels)), (1, 0, 2))

    axes, shape = op.geometry(x.shape, weight.shape)
    x, weight = (plan.convert(each, channels_last(*each.spec)) for each in (x, weight))
    filters = alias(weight, (op.groups, shape[1] // op.groups, weight.size // shape[1]))
    y = plan.new(channels_last(shape, output.dtype))
    windows = tuple(zip(x.shape[2:], shape[2:], axes))
    columns = plan.transpose(filters, (0, 2, 1))
    _emit(plan, by_group(x), columns, others, by_group(y), output, shape[1:2], windows)
    return y


def _emit(
    plan: Builder,
    x: Value,
    weight: Value,
    others: tuple[Value, ...],
    y: Value,
    output: _Output,
    filters: Shape,
    windows: tuple[tuple[int, int, Axis], ...] = (),
) -> None:
    """`others` are the zero points and then any scale and bias, which broadcast to `filters`."""
    x_zero, weight_zero, *affine = others
    if len(affine) == 1:
        affine.append(plan.literal(np.zeros(filters)))
    zeros, *affine = (
        plan.default(plan.broadcast(plan.reshape(each, (each.size,)), filters))
        for each in (weight_zero, *affine)
    )
    weight = plan.unblocked(weight)
    packing, workers = IntegerPacking(weight.desc), plan.threads()
    reads = [x, x_zero, plan.packed_by(packing, [weight, zeros], packing.result), *affine]
    block = _block(y.shape[1], weight.shape[1], y.shape[2], workers)
    routine = IntegerGemm(
        packing, x.desc, y.desc, windows, output.limits, output.qparams, block, workers
    )
    plan.add(routine, reads, [y, plan.new(routine.scratch)])


def _block(rows: int, depth: int, filters: int, workers: int) -> int:
    """Few enough rows to stay in the cache, and enough to repay reading the weights."""
    blocks = -(-rows // min(max(_BYTES_IN_A_BLOCK // depth, _FEWEST_ROWS), _MOST_ROWS))
    if rows > filters:  # then the workers had better share out the rows than the filters
        blocks += -blocks % workers
    return -(-rows // blocks)


@kernel(IntegerProduct, ScaledProduct, supports=_suits_floats)
def in_floats(
    plan: Builder, op: _Product, *inputs: Value, epilogue: Epilogue = NO_EPILOGUE
) -> Value:
    """For depthwise layers and their like, whose sums are short enough to be exact in float32."""
    if epilogue.post_ops:
        raise Declined("the scale and the bias come before the epilogue")
    x, weight, x_zero, weight_zero, *affine = (plan.cast(each, FLOAT32) for each in inputs)
    subtract = Elementwise("subtract")
    y = plan.apply(
        op.layer, plan.apply(subtract, x, x_zero), plan.apply(subtract, weight, weight_zero)
    )
    for kind, operand in zip(("multiply", "add"), affine):
        y = plan.apply(Elementwise(kind), y, operand)
    return y
