"""Softmax and its logarithm, and their gradient."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._compile import dtypes
from .._compile.builder import Builder
from .._compile.eager import apply, call
from .._compile.emitter import dense_desc, first_accepted
from .._compile.op import Call, Data, Gradients, Op, Spec, Tensor
from .._compile.steps import Value
from .._native import primitives
from .._native.kernel import Role
from .._native.layout import Desc, packed
from .._native.post_ops import Eltwise
from .activation import eltwise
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
            inner = math.prod(x.shape[n] for n in desc.order[desc.order.index(axis) + 1 :])
            return x.shape[axis] < 32 if desc.is_blocked or inner == 1 else inner < 16

        return sorted([dense_desc(x), packed(x.shape, x.dtype), axis_last], key=wastes_lanes)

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
        primitive = first_accepted(
            op.layouts(y),
            lambda data: plan.primitive(primitives.softmax_backward, op.name, data, axis),
        )
        (dx,) = plan.emit_all(primitive, {Role.DST: y, Role.DIFF_DST: dy}, [Role.DIFF_SRC])
        return op.cooled(plan, dx)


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
