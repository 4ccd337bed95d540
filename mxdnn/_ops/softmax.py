"""Softmax and its logarithm, and their gradient."""

import math
from typing import Any

import numpy as np

from .._ir import dtypes
from .._ir.dispatch import apply, call
from .._ir.immutable import immutable
from .._ir.op import Call, Data, Gradients, Op, Spec, Tensor
from .arguments import axis_of, integer, positive

__all__ = ["log_softmax", "softmax"]


@immutable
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
        if not self.logarithmic:
            return np.asarray(weights / weights.sum(self.axis, keepdims=True))
        # Added to the largest weight, which is 1, small ones would lose their digits.
        others = np.where(shifted == 0, 0, weights).sum(self.axis, keepdims=True)
        ties = (shifted == 0).sum(self.axis, shifted.dtype, keepdims=True) - 1
        return np.asarray(shifted - np.log1p(others + ties))

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        return [apply(SoftmaxGradient(self), call.outputs[0], dy)]


@immutable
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
