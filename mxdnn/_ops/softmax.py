"""Softmax and its logarithm, and their gradient."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._ir import dtypes
from .._ir.dispatch import apply, call
from .._ir.op import Call, Data, Gradients, Op, Spec, Tensor, several
from .._kernels.onednn.eltwise import eltwise
from .._native import primitives
from .._native.errors import Declined
from .._native.kernel import OFFSET_LIMIT, Role
from .._native.layout import Desc, packed
from .._native.post_ops import Eltwise
from .._plan.builder import Builder
from .._plan.emitter import alias, dense_desc, first_accepted
from .._plan.steps import Value
from .arguments import all_but, axis_of, integer, positive


@dataclass(frozen=True)
class Softmax(Op):
    is_approximate = True

    logarithmic: bool = False
    axis: int = -1
    temperature: float = 1.0

    @property
    def name(self) -> str:  # type: ignore[override]
        return "log_softmax" if self.logarithmic else "softmax"

    def infer(self, x: Spec) -> Spec:
        axis_of(x.shape, self.axis)
        return Spec(x.shape, dtypes.inexact(dtypes.real(x)))

    def terms(self, x: Spec) -> int:
        return 24 + math.isqrt(x.shape[self.axis])

    def reference(self, x: Data) -> Data:
        shifted = (x - x.max(self.axis, keepdims=True)) / self.temperature
        weights = np.exp(shifted)
        total = weights.sum(self.axis, keepdims=True)
        return np.asarray(shifted - np.log(total) if self.logarithmic else weights / total)

    def lower(self, plan: Builder, x: Value) -> Value:
        if _span(x.desc, self.axis) >= OFFSET_LIMIT:
            return _in_slices(plan, replace(self, axis=1), self.axis, x)
        x, axis = self.cooled(plan, x), self.axis % x.ndim
        primitive = first_accepted(
            self.layouts(x), lambda data: plan.primitive(primitives.softmax, self.name, data, axis)
        )
        return plan.emit(primitive, {Role.SRC: x}, in_place=(Role.SRC,))

    def cooled(self, plan: Builder, x: Value) -> Value:
        return (
            x
            if self.temperature == 1
            else eltwise(plan, x, Eltwise("linear", 1 / self.temperature))
        )

    def layouts(self, x: Value) -> list[Desc]:
        axis = self.axis % x.ndim
        axis_last = packed(x.shape, x.dtype, (*all_but(axis, x.ndim), axis))

        def wastes_lanes(desc: Desc) -> bool:
            """The kernel's vectors run along the axis if it is innermost, else across it."""
            inner = _inner(desc, axis)
            return x.shape[axis] < 32 if desc.is_blocked or inner == 1 else inner < 16

        choices = [dense_desc(x), packed(x.shape, x.dtype), axis_last]
        in_reach = (desc for desc in choices if _span(desc, axis) < OFFSET_LIMIT)
        return sorted(in_reach, key=wastes_lanes)

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        return [apply(SoftmaxGradient(self), call.outputs[0], dy)]


@dataclass(frozen=True)
class SoftmaxGradient(Op):
    name = "softmax_gradient"

    forward: Softmax

    def infer(self, y: Spec, dy: Spec) -> Spec:
        return Spec(y.shape, dtypes.promoted(y, dy))

    def terms(self, y: Spec, dy: Spec) -> int:
        return self.forward.terms(y)

    def reference(self, y: Data, dy: Data) -> Data:
        op = self.forward
        if op.logarithmic:
            return np.asarray((dy - np.exp(y) * dy.sum(op.axis, keepdims=True)) / op.temperature)
        return np.asarray(y * (dy - (dy * y).sum(op.axis, keepdims=True)) / op.temperature)

    def lower(self, plan: Builder, y: Value, dy: Value) -> Value:
        op, axis = self.forward, self.forward.axis % y.ndim
        if _span(y.desc, axis) >= OFFSET_LIMIT:
            return _in_slices(plan, SoftmaxGradient(replace(op, axis=1)), axis, y, dy)
        primitive = first_accepted(
            op.layouts(y),
            lambda data: plan.primitive(primitives.softmax_backward, op.name, data, axis),
        )
        (dx,) = plan.emit_all(primitive, {Role.DST: y, Role.DIFF_DST: dy}, [Role.DIFF_SRC])
        return op.cooled(plan, dx)


def _inner(desc: Desc, axis: int) -> int:
    return math.prod(desc.shape[n] for n in desc.order[desc.order.index(axis % desc.ndim) + 1 :])


def _span(desc: Desc, axis: int) -> int:
    """The bytes that the axis runs through. The kernel steps back over them by a constant."""
    if desc.is_blocked:
        return desc.nbytes
    return desc.shape[axis] * _inner(desc, axis) * desc.dtype.itemsize


def _in_slices(plan: Builder, op: Op, axis: int, *inputs: Value) -> Value:
    """Applies `op` along the middle of (outer, axis, inner), to some inner cells at a time."""
    desc = dense_desc(plan.unblocked(inputs[0]))
    size, inner = desc.shape[axis], _inner(desc, axis)
    shape = inputs[0].size // (size * inner), size, inner
    step = OFFSET_LIMIT // 8 // (size * desc.dtype.itemsize)
    if not step:
        raise Declined(f"oneDNN's kernel does not reach along an axis of {size}")
    wholes, result = [alias(plan.convert(x, desc), shape) for x in inputs], plan.new(desc)
    for start in range(0, inner, step):
        index = range(shape[0]), range(size), range(start, min(start + step, inner))
        (y,) = several(op.lower(plan, *(plan.remap(x, index) for x in wholes)))
        plan.copy(plan.default(y), plan.index(alias(result, shape), index))
    return result


def _parse(logarithmic: bool, axis: object, temperature: object) -> Softmax:
    return Softmax(logarithmic, integer("axis", axis), positive("temperature", temperature))


def softmax(
    x: Any, axis: int = -1, *, temperature: float = 1.0, out: Any = None, req: str = "write"
) -> Tensor:
    """`exp(x / temperature)`, scaled to sum to 1 along `axis`."""
    return call("softmax", _parse, (x,), (False, axis, temperature), out, req)


def log_softmax(
    x: Any, axis: int = -1, *, temperature: float = 1.0, out: Any = None, req: str = "write"
) -> Tensor:
    """The logarithm of `softmax`, without its underflow."""
    return call("log_softmax", _parse, (x,), (True, axis, temperature), out, req)
