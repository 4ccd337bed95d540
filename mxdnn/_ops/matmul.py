"""Matrix products, and the fully connected layer that is one."""

import math
from typing import Any

import numpy as np

from .._ir import dtypes
from .._ir.dispatch import call
from .._ir.guards import mismatch
from .._ir.immutable import immutable
from .._ir.op import Call, Data, Gradients, Op, Shape, Spec, Tensor
from .._ir.symbol import implements
from .._native.errors import ShapeError
from .arguments import flag, require_axes, require_shape
from .broadcast import broadcast_shape, sum_to
from .fused import with_activation

__all__ = ["fully_connected", "matmul"]


@immutable
class MatMul(Op):
    name = "matmul"
    is_heavy = True
    takes_epilogue = takes_addend = True

    def infer(self, a: Spec, b: Spec) -> Spec:
        require_axes("a", a, 1, "at least one axis")
        require_axes("b", b, 1, "at least one axis")
        left, right = as_matrices(a.shape, b.shape)
        if mismatch(left[-1], right[-2]):
            raise ShapeError(
                f"a of shape {a.shape} has {left[-1]} columns, "
                f"but b of shape {b.shape} has {right[-2]} rows"
            )
        batch = broadcast_shape(left[:-2], right[:-2])
        return Spec(batch + a.shape[-2:-1] + right[-1:] * (b.ndim > 1), dtypes.promoted(a, b))

    def terms(self, a: Spec, b: Spec) -> int:
        return a.shape[-1]

    def reference(self, a: Data, b: Data) -> Data:
        return np.asarray(a @ b)

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        a, b = call.inputs
        left, right = as_matrices(a.shape, b.shape)
        if len(right) == 2:
            left = (math.prod(left[:-1]), left[-1])
        dy = dy.reshape((*broadcast_shape(left[:-2], right[:-2]), left[-2], right[-1]))
        da, db = dy @ _swapped(b.reshape(right)), _swapped(a.reshape(left)) @ dy
        return [sum_to(da, left).reshape(a.shape), sum_to(db, right).reshape(b.shape)]


@immutable
class FullyConnected(Op):
    name = "fully_connected"
    is_heavy = True
    weights = (1, 2)
    takes_epilogue = takes_addend = True

    flatten: bool = True

    def rows(self, x: Shape) -> tuple[Shape, int]:
        """The axes that are kept, and the number of features."""
        return (x[:1], math.prod(x[1:])) if self.flatten else (x[:-1], x[-1])

    def infer(self, x: Spec, weight: Spec, bias: Spec | None = None) -> Spec:
        require_axes("x", x, 1, "at least one axis")
        require_axes("weight", weight, 2, "(out, in)")
        kept, features = self.rows(x.shape)
        reason = f"for x of shape {x.shape}, flatten={self.flatten}"
        require_shape("weight", weight, (weight.shape[0], features), reason)
        require_shape("bias", bias, weight.shape[:1], "one for each row of weight")
        return Spec((*kept, weight.shape[0]), dtypes.promoted(x, weight, bias))

    def terms(self, x: Spec, weight: Spec, bias: Spec | None = None) -> int:
        return weight.shape[1]

    def reference(self, x: Data, weight: Data, bias: Data | None = None) -> Data:
        kept, features = self.rows(x.shape)
        y = x.reshape(*kept, features) @ weight.T
        return np.asarray(y if bias is None else y + bias)

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        x, weight, *bias = call.inputs
        count = math.prod(self.rows(x.shape)[0])
        rows, dy = x.reshape(count, weight.shape[1]), dy.reshape(count, weight.shape[0])
        by_bias = [sum_to(dy, b.shape) for b in bias]
        return [(dy @ weight).reshape(x.shape), _swapped(dy) @ rows, *by_bias]


def as_matrices(a: Shape, b: Shape) -> tuple[Shape, Shape]:
    return (1, *a) if len(a) == 1 else a, (*b, 1) if len(b) == 1 else b


def _swapped(x: Tensor) -> Tensor:
    return x.transpose(*range(x.ndim - 2), x.ndim - 1, x.ndim - 2)


def _parse(flatten: object, activation: object) -> Op:
    return with_activation(FullyConnected(flag("flatten", flatten)), activation)


def fully_connected(
    x: Any,
    weight: Any,
    bias: Any = None,
    *,
    flatten: bool = True,
    activation: str | None = None,
    out: Any = None,
    req: str = "write",
) -> Tensor:
    """`x @ weight.T + bias`, on all axes but the first, or on the last if not `flatten`."""
    inputs = (x, weight) if bias is None else (x, weight, bias)
    return call("fully_connected", _parse, inputs, (flatten, activation), out, req)


@implements(np.matmul)
def matmul(a: Any, b: Any, *, out: Any = None, req: str = "write") -> Tensor:
    """`a @ b`, as in NumPy."""
    return call("matmul", MatMul, (a, b), (), out, req)
