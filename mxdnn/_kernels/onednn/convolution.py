"""Convolution, deconvolution, and the gradient of their weights."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from ..._ir.op import FLOAT32, DType, Shape
from ..._native import primitives
from ..._native.errors import Declined
from ..._native.kernel import Primitive, Role
from ..._native.layout import Desc, channels_last, packed, unspecified
from ..._ops.filter_gradient import FilterGradient
from ..._ops.filters import grouped
from ..._ops.window import Axes, Axis
from ..._plan.builder import Builder
from ..._plan.emitter import first_accepted
from ..._plan.steps import Value
from ..operands import ConvolutionProblem, Operands
from ..registry import PREFERRED, kernel
from . import defects
from .eltwise import require_nan_kept

_BRIEF = 1500  # nanoseconds of work, below which oneDNN's older kernel wins by starting sooner

_Format = Callable[[Shape, DType], Desc]


def with_groups(shape: Shape, groups: int) -> Shape:
    """The shape in which oneDNN takes weights."""
    return shape if groups == 1 else grouped(shape, groups)


@kernel(ConvolutionProblem, supports=lambda problem: not problem.is_transposed)
def convolution(plan: Builder, problem: ConvolutionProblem) -> Value:
    operands = problem.operands
    x, axes = defects.without_large_padding(plan, operands.x, problem.axes, operands.zero)
    weight = plan.reshape(operands.weight, with_groups(operands.weight.shape, problem.groups))
    operands = operands._replace(x=x, weight=weight)
    return _emit(plan, primitives.convolution, operands, problem.shape, axes)


def _is_pointwise(problem: ConvolutionProblem) -> bool:
    x, addend = problem.operands.x, problem.operands.addend
    return (
        problem.axes == (Axis(1), Axis(1))
        and problem.groups == 1
        and not problem.is_transposed
        and x.dtype == FLOAT32
        and all(v.desc == channels_last(*v.spec) for v in (x, addend) if v)
    )


@kernel(ConvolutionProblem, supports=_is_pointwise, cost=PREFERRED)
def pointwise(plan: Builder, problem: ConvolutionProblem) -> Value:
    """Takes an image as one column. That runs as fast, and sizes of equal area share a kernel."""

    def column(shape: Shape) -> Shape:
        return *shape[:2], shape[2] * shape[3], 1

    def as_column(x: Value) -> Value:
        return x._replace(desc=channels_last(column(x.shape), x.dtype))

    x, addend = problem.operands.x, problem.operands.addend
    operands = problem.operands._replace(x=as_column(x), addend=addend and as_column(addend))
    y = _emit(plan, primitives.convolution, operands, column(problem.shape), problem.axes)
    if y.desc != channels_last(*y.spec):
        raise Declined("oneDNN wants another layout")
    return y._replace(desc=channels_last(problem.shape, y.dtype))


@kernel(ConvolutionProblem, supports=lambda problem: problem.is_transposed)
def deconvolution(plan: Builder, problem: ConvolutionProblem) -> Value:
    defects.require_sound_deconvolution(problem.operands, problem.axes)
    return _emit(plan, primitives.deconvolution, problem.operands, problem.shape, problem.axes)


@kernel(FilterGradient)
def backward_weights(plan: Builder, op: FilterGradient, x: Value, dy: Value) -> tuple[Value, ...]:
    defects.require_modest(op.axes)
    x, axes = defects.without_large_padding(plan, x, op.axes)
    weights = unspecified(with_groups(op.weight_shape(x.shape, dy.shape), op.groups), FLOAT32)
    bias = packed(dy.shape[1:2], FLOAT32) if op.with_bias else None

    def describe(layout: _Format) -> Primitive:
        src, dst = layout(x.shape, x.dtype), layout(dy.shape, dy.dtype)
        return plan.primitive(
            primitives.convolution_backward_weights, src, weights, bias, dst, axes
        )

    primitive = _fastest(_formats(x), describe)
    roles = [Role.DIFF_WEIGHTS, Role.DIFF_BIAS]
    results = plan.emit_all(primitive, {Role.SRC: x, Role.DIFF_DST: dy}, roles)
    return tuple(map(plan.default, results))


def _emit(
    plan: Builder, kind: Callable[..., Primitive], operands: Operands, shape: Shape, axes: Axes
) -> Value:
    require_nan_kept(operands.post_ops, operands.x)
    x, weights = operands.x, unspecified(*operands.weight.spec)
    attributes = operands.attributes(filter_mask=0b1 if weights.ndim == x.ndim else 0b11)
    biases = None if operands.bias is None else packed(*operands.bias.spec)

    def describe(layout: _Format) -> Primitive:
        src, dst = layout(x.shape, x.dtype), layout(shape, operands.dtype)
        arguments = src, weights, biases, dst, axes, attributes
        primitive = plan.primitive(kind, *arguments)
        defects.require_sound_kernel(primitive.impl, operands, shape, axes)
        is_brief = plan.task.nanoseconds < _BRIEF and x.dtype == FLOAT32
        if is_brief and primitive.impl.startswith("brg_conv_fwd"):
            with suppress(Declined):
                older = plan.primitive(primitives.runner_up, kind, *arguments)
                return older if older.impl.startswith("jit:") else primitive
        return primitive

    return operands.emit(plan, _fastest(_formats(x), describe))


def _formats(x: Value) -> list[_Format]:
    """Layouts to try for the data: blocked data stays so, and the rest goes channels-last."""
    own: list[_Format] = [x.desc.like] if [axis for axis, _ in x.desc.blocks] == [1] else []
    return [*own, channels_last, unspecified]


def _fastest(choices: Iterable[_Format], describe: Callable[[_Format], Primitive]) -> Primitive:
    """The first direct kernel, or else one that unfolds its input for a matrix product."""
    choices = list(choices)
    for layout in choices:
        with suppress(Declined):
            primitive = describe(layout)
            if "gemm:" not in primitive.impl and "ref:" not in primitive.impl:
                return primitive
    return first_accepted(choices, describe)
