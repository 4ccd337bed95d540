"""What model files ask for now and then, and oneDNN lacks. It all runs in NumPy."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._ir import dtypes
from .._ir.op import Call, Data, Gradients, Op, Spec, Tensor
from .._native.errors import ParameterError, ShapeError
from .arguments import axis_of, has_empty_axis
from .broadcast import broadcast_shape
from .functions import normal_cdf


def _erf(x: Data) -> Any:
    return (2 * normal_cdf(x.astype(np.float64) * math.sqrt(2)) - 1).astype(dtypes.inexact(x.dtype))


def _truncated_divide(a: Data, b: Data) -> Any:
    return (a - np.fmod(a, b)) // b


_NUMPY_NAMES = """
    floor ceil rint sign isnan sin cos tan arcsin arccos arctan sinh cosh arcsinh arccosh arctanh
    mod fmod equal less less_equal greater greater_equal
    logical_not logical_and logical_or logical_xor where
"""

KINDS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _NUMPY_NAMES.split()},
    "erf": _erf,
    "truncated_divide": _truncated_divide,
}


@dataclass(frozen=True)
class Pointwise(Op):
    """One of `KINDS`, with NumPy's broadcasting and types."""

    promotes = False

    kind: str

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.kind

    def infer(self, *inputs: Spec) -> Spec:
        try:
            sample = self.reference(*(np.empty(0, spec.dtype) for spec in inputs))
        except TypeError:
            given = ", ".join(str(spec.dtype) for spec in inputs)
            raise ParameterError(f"it is not defined for inputs of dtype {given}") from None
        return Spec(functools.reduce(broadcast_shape, (s.shape for s in inputs)), sample.dtype)

    def reference(self, *inputs: Data) -> Data:
        return np.asarray(KINDS[self.kind](*inputs))

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        return [None] if self.kind == "sign" else super().gradient(call, dy)


@dataclass(frozen=True)
class ArgExtreme(Op):
    """The position of the first "max" or "min" along an axis."""

    promotes = False

    kind: str
    axis: int
    keepdims: bool = False

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"arg{self.kind}"

    def infer(self, x: Spec) -> Spec:
        axis = axis_of(x.shape, self.axis)
        if has_empty_axis(x.shape[axis : axis + 1]):
            raise ShapeError(f"axis={self.axis} of shape {x.shape} has no element to choose")
        shape = x.shape[:axis] + (1,) * self.keepdims + x.shape[axis + 1 :]
        return Spec(shape, np.dtype(np.int64))

    def reference(self, x: Data) -> Data:
        return np.asarray(getattr(np, self.name)(x, self.axis, keepdims=self.keepdims))


@dataclass(frozen=True)
class Product(Op):
    name = "prod"
    promotes = False

    axes: tuple[int, ...]
    keepdims: bool = False

    def infer(self, x: Spec) -> Spec:
        axes = {axis_of(x.shape, axis) for axis in self.axes}
        kept = (axis for axis in range(x.ndim) if self.keepdims or axis not in axes)
        return Spec(tuple(1 if axis in axes else x.shape[axis] for axis in kept), x.dtype)

    def reference(self, x: Data) -> Data:
        return np.asarray(x.prod(self.axes, x.dtype, keepdims=self.keepdims))
