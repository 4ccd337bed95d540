"""Local response normalisation across channels, and its gradient."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._ir import dtypes
from .._ir.dim import minimum
from .._ir.dispatch import apply, call
from .._ir.op import Call, Data, Gradients, Op, Spec, Tensor
from .._native import primitives
from .._native.errors import Declined
from .._native.kernel import Primitive, Role
from .._native.layout import Desc
from .._plan.builder import Builder
from .._plan.emitter import first_accepted, layouts
from .._plan.steps import Value
from .arguments import integer, number, require_axes


@dataclass(frozen=True)
class Lrn(Op):
    name = "lrn"

    size: int
    alpha: float = 1e-4
    beta: float = 0.75
    k: float = 2.0

    def infer(self, x: Spec) -> Spec:
        require_axes("x", x, 2, "at least batch and channels")
        return Spec(x.shape, dtypes.inexact(dtypes.real(x)))

    def terms(self, x: Spec) -> int:
        return 16 + minimum(self.size, x.shape[1])

    def base(self, x: Data) -> Data:
        squares = _window_sums(x * x, (self.size - 1) // 2, self.size // 2)
        return self.k + self.alpha / self.size * squares

    def reference(self, x: Data) -> Data:
        return np.asarray(x / self.base(x) ** self.beta)

    def lower(self, plan: Builder, x: Value) -> Value:
        x = as_image(plan, x)
        primitive = first_accepted(layouts(x), lambda data: self.describe(plan, data, False))
        return plan.emit(primitive, {Role.SRC: x})

    def describe(self, plan: Builder, data: Desc, training: bool) -> Primitive:
        if self.size % 2 == 0:
            raise Declined("for an even size oneDNN's window is narrower than ONNX defines")
        return plan.primitive(
            primitives.lrn, data, self.size, self.alpha, self.beta, self.k, training
        )

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        return [apply(LrnGradient(self), call.inputs[0], dy)]


@dataclass(frozen=True)
class LrnGradient(Op):
    name = "lrn_gradient"

    forward: Lrn

    def infer(self, x: Spec, dy: Spec) -> Spec:
        return Spec(x.shape, dtypes.promoted(x, dy))

    def terms(self, x: Spec, dy: Spec) -> int:
        return self.forward.terms(x)

    def reference(self, x: Data, dy: Data) -> Data:
        op = self.forward
        base = op.base(x)
        direct = dy / base**op.beta
        through_sums = _window_sums(direct * x / base, op.size // 2, (op.size - 1) // 2)
        return np.asarray(direct - 2 * op.alpha * op.beta / op.size * x * through_sums)

    def lower(self, plan: Builder, x: Value, dy: Value) -> Value:
        if self.forward.size not in (3, 5):  # for others its kernel crashes or miscomputes
            raise Declined("oneDNN's gradient is right only for sizes 3 and 5")
        op, x, dy = self.forward, as_image(plan, x), as_image(plan, dy)

        def describe(data: Desc) -> tuple[Primitive, Primitive]:
            forward = op.describe(plan, data, True)
            constants = op.size, op.alpha, op.beta, op.k
            return forward, plan.primitive(primitives.lrn_backward, data, *constants, forward)

        forward, backward = first_accepted(layouts(x), describe)
        saved = plan.emit_all(forward, {Role.SRC: x}, [Role.DST, Role.WORKSPACE])[-1]
        reads = {Role.SRC: x, Role.DIFF_DST: dy, Role.WORKSPACE: saved}
        return plan.emit_all(backward, reads, [Role.DIFF_SRC])[0]


def as_image(plan: Builder, x: Value) -> Value:
    """oneDNN's fast kernels take four axes only."""
    batch, channels = x.shape[:2]
    return x if x.ndim == 4 else plan.reshape(x, (batch, channels, 1, x.size // batch // channels))


def _window_sums(x: Data, before: int, after: int) -> Data:
    total = x.copy()
    for shift in range(1, min(before + 1, x.shape[1])):
        total[:, shift:] += x[:, :-shift]
    for shift in range(1, min(after + 1, x.shape[1])):
        total[:, :-shift] += x[:, shift:]
    return total


def _parse(size: object, alpha: object, beta: object, k: object) -> Lrn:
    return Lrn(
        integer("size", size, 1), number("alpha", alpha), number("beta", beta), number("k", k)
    )


def lrn(
    x: Any,
    *,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 2.0,
    out: Any = None,
    req: str = "write",
) -> Tensor:
    """`x / (k + alpha / size * sum(x**2)) ** beta`, summing over `size` neighbouring channels."""
    return call("lrn", _parse, (x,), (size, alpha, beta, k), out, req)
