"""Matrix products, and the fully connected layer that is one."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._ir import dtypes
from .._ir.dispatch import call
from .._ir.guards import mismatch
from .._ir.op import Call, Data, Gradients, Op, Shape, Spec, Tensor
from .._ir.symbol import implements
from .._native import primitives
from .._native.errors import ShapeError
from .._native.kernel import Primitive
from .._native.layout import Desc, packed, unspecified
from .._plan.builder import Builder
from .._plan.emitter import first_accepted
from .._plan.steps import Value
from .arguments import flag, require_axes, require_shape
from .broadcast import broadcast_shape, sum_to
from .fused import NO_EPILOGUE, Epilogue, with_activation
from .products import Operands, candidates


@dataclass(frozen=True)
class MatMul(Op):
    name = "matmul"
    takes_epilogue = takes_addend = True

    def infer(self, a: Spec, b: Spec) -> Spec:
        require_axes("a", a, 1, "at least one axis")
        require_axes("b", b, 1, "at least one axis")
        left, right = _as_matrices(a.shape, b.shape)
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

    def lower(
        self, plan: Builder, a: Value, b: Value, *, epilogue: Epilogue = NO_EPILOGUE
    ) -> Value:
        left, right = _as_matrices(a.shape, b.shape)
        if math.prod(right[:-2]) == 1:
            left, right = (math.prod(left[:-1]), left[-1]), right[-2:]
        ndim = max(len(left), len(right))
        left, right = ((1,) * (ndim - len(shape)) + shape for shape in (left, right))

        def multiply(given: Operands) -> Value:
            rows, columns = plan.reshape(given.x, left), plan.reshape(given.weight, right)
            return _product(plan, given._replace(x=rows, weight=columns))

        return first_accepted(
            candidates(plan, a, b, None, epilogue, max(b.ndim - 1, 1), right[-1]), multiply
        )

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        a, b = call.inputs
        left, right = _as_matrices(a.shape, b.shape)
        if len(right) == 2:
            left = (math.prod(left[:-1]), left[-1])
        dy = dy.reshape((*broadcast_shape(left[:-2], right[:-2]), left[-2], right[-1]))
        da, db = dy @ _swapped(b.reshape(right)), _swapped(a.reshape(left)) @ dy
        return [sum_to(da, left).reshape(a.shape), sum_to(db, right).reshape(b.shape)]


@dataclass(frozen=True)
class FullyConnected(Op):
    name = "fully_connected"
    weights = (1, 2)
    takes_epilogue = takes_addend = True

    flatten: bool = True

    def _rows(self, x: Shape) -> tuple[Shape, int]:
        """The axes that are kept, and the number of features."""
        return (x[:1], math.prod(x[1:])) if self.flatten else (x[:-1], x[-1])

    def infer(self, x: Spec, weight: Spec, bias: Spec | None = None) -> Spec:
        require_axes("x", x, 1, "at least one axis")
        require_axes("weight", weight, 2, "(out, in)")
        kept, features = self._rows(x.shape)
        reason = f"for x of shape {x.shape}, flatten={self.flatten}"
        require_shape("weight", weight, (weight.shape[0], features), reason)
        require_shape("bias", bias, weight.shape[:1], "one for each row of weight")
        return Spec((*kept, weight.shape[0]), dtypes.promoted(x, weight, bias))

    def terms(self, x: Spec, weight: Spec, bias: Spec | None = None) -> int:
        return weight.shape[1]

    def reference(self, x: Data, weight: Data, bias: Data | None = None) -> Data:
        kept, features = self._rows(x.shape)
        y = x.reshape(*kept, features) @ weight.T
        return np.asarray(y if bias is None else y + bias)

    def lower(
        self,
        plan: Builder,
        x: Value,
        weight: Value,
        bias: Value | None = None,
        *,
        epilogue: Epilogue = NO_EPILOGUE,
    ) -> Value:
        kept, features = self._rows(x.shape)

        def multiply(given: Operands) -> Value:
            rows = plan.reshape(given.x, (math.prod(kept), features))
            return _product(
                plan, given._replace(x=rows, weight=plan.transpose(given.weight, (1, 0)))
            )

        return first_accepted(candidates(plan, x, weight, bias, epilogue, filter_axis=0), multiply)

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        x, weight, *bias = call.inputs
        count = math.prod(self._rows(x.shape)[0])
        rows, dy = x.reshape(count, weight.shape[1]), dy.reshape(count, weight.shape[0])
        by_bias = [sum_to(dy, b.shape) for b in bias]
        return [(dy @ weight).reshape(x.shape), _swapped(dy) @ rows, *by_bias]


def _as_matrices(a: Shape, b: Shape) -> tuple[Shape, Shape]:
    return (1, *a) if len(a) == 1 else a, (*b, 1) if len(b) == 1 else b


def _swapped(x: Tensor) -> Tensor:
    return x.transpose(*range(x.ndim - 2), x.ndim - 1, x.ndim - 2)


def _product(plan: Builder, given: Operands) -> Value:
    """`x @ weight + bias`, for arrays with equally many axes."""
    a, b = given.x, given.weight
    shape = (*broadcast_shape(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    bias = given.bias and plan.default(plan.reshape(given.bias, (1, shape[1])))
    given = given._replace(bias=bias, addend=given.addend and plan.reshape(given.addend, shape))
    others = bias.desc if bias else None, packed(shape, given.dtype)
    attributes = given.attributes(filter_mask=1 << (len(shape) - 1))

    def describe(descs: tuple[Desc, Desc]) -> Primitive:
        return plan.primitive(primitives.matmul, *descs, *others, attributes)

    right = unspecified(*b.spec) if b.is_constant else _as_it_lies(b)
    choices = [(_as_it_lies(a), right), (packed(*a.spec), packed(*b.spec))]
    return given.emit(plan, first_accepted(choices, describe))


def _as_it_lies(x: Value) -> Desc:
    """Kernels read rows or columns in place, but nothing more scattered."""
    by_columns = packed(x.shape, x.dtype, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))
    return x.desc if x.desc == by_columns else packed(x.shape, x.dtype)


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
