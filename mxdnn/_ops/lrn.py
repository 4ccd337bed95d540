"""Local response normalisation across channels, and its gradient."""

from typing import Any

import numpy as np

from .._ir import dtypes
from .._ir.dim import minimum
from .._ir.dispatch import apply, call
from .._ir.immutable import immutable
from .._ir.op import Call, Data, Gradients, Op, Spec, Tensor
from .arguments import integer, number, require_axes

__all__ = ["lrn"]


@immutable
class Lrn(Op):
    name = "lrn"
    is_heavy = True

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

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        return [apply(LrnGradient(self), call.inputs[0], dy)]


@immutable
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
