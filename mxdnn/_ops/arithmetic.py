"""Arithmetic on two arrays, with NumPy's broadcasting."""

import functools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._ir import dtypes
from .._ir.dispatch import apply, call
from .._ir.op import Call, Data, DType, Gradients, Op, Spec, Tensor
from .._ir.symbol import implements
from .._native import primitives
from .._native.array import as_array
from .._native.dispatch import Traced
from .._native.errors import Declined, ParameterError
from .._native.kernel import Role
from .._native.layout import packed
from .._native.routines import ElementwiseRoutine
from .._plan.builder import Builder
from .._plan.emitter import dense_desc
from .._plan.steps import Value
from .activation import Activation, as_vectors
from .broadcast import Share, broadcast_shape
from .fused import NO_EPILOGUE, Epilogue, Producer
from .reduce import sum_to

_COMMUTATIVE = ("add", "multiply", "maximum", "minimum")
_OF_ONEDNN = ("add", "subtract", "multiply", "divide")  # its maximum and minimum drop a NaN
_PYTHON_NUMBERS = (bool, int, float, complex)


@dataclass(frozen=True)
class Arithmetic(Producer):
    takes_addend = False

    kind: str

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.kind

    def infer(self, a: Spec, b: Spec) -> Spec:
        dtype = dtypes.promoted(a, b)
        if dtype.kind == "b" and self.kind == "subtract":
            raise ParameterError("dtype=bool, expected numbers")
        if dtype.kind in "biu":
            dtype = getattr(np, self.kind).resolve_dtypes((dtype, dtype, None))[2]
        return Spec(broadcast_shape(a.shape, b.shape), dtype)

    def terms(self, a: Spec, b: Spec) -> int:
        return 32 if self.kind == "power" else 1

    def reference(self, a: Data, b: Data) -> Data:
        if self.kind == "power" and b.dtype.kind == "i" and (b < 0).any():
            raise ParameterError(f"dtype={b.dtype} has no negative powers; convert to a float type")
        return np.asarray(getattr(np, self.kind)(a, b))

    def lower(
        self, plan: Builder, a: Value, b: Value, *, epilogue: Epilogue = NO_EPILOGUE
    ) -> Value:
        shape = broadcast_shape(a.shape, b.shape) or (1,)
        a, b = (plan.reshape(v, (1,) * (len(shape) - v.ndim) + v.shape) for v in (a, b))
        if self.kind in _COMMUTATIVE and a.shape != shape:
            a, b = b, a
        # oneDNN broadcasts its second input only, and gains by it only where blocks can stay.
        if self.kind in _OF_ONEDNN and a.shape == shape and (b.shape == shape or a.desc.is_blocked):
            dst = dense_desc(preferred([v for v in (a, b) if v.shape == shape]))
            with suppress(Declined):
                primitive = plan.primitive(
                    primitives.binary, self.kind, dst, dst.like(b.shape), dst, epilogue.post_ops
                )
                return plan.emit(primitive, {Role.SRC: a, Role.SRC_1: b}, in_place=(Role.SRC,))
        if epilogue.post_ops:
            raise Declined("only oneDNN's kernel has post-ops")
        own = functools.partial(combine, plan, self.kind)
        if self.kind in _COMMUTATIVE and a.shape == b.shape:
            first = preferred([a, b])
            if first.desc.is_blocked:
                return as_vectors(plan, own, first, b if first is a else a)
        if a.desc.is_blocked and b.size == 1:
            return as_vectors(plan, lambda vector: own(vector, plan.reshape(b, (1,))), a)
        return own(a, b)

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        (a, b), (y,) = call
        match self.kind:
            case "add":
                da, db = dy, dy
            case "subtract":
                da, db = dy, -dy
            case "multiply":
                da, db = dy * b, dy * a
            case "divide":
                da = dy / b
                db = -(da * y)
            case "power":
                da, db = apply(PowerGradient(), a, b, dy)
            case _:
                share = apply(Share(), a, b) if self.kind == "maximum" else apply(Share(), b, a)
                da, db = dy * share, dy * (1 - share)
        return [sum_to(da, a.shape), sum_to(db, b.shape)]


@dataclass(frozen=True)
class PowerGradient(Op):
    name = "power_gradient"

    @property
    def output_count(self) -> int:
        return 2

    def infer(self, a: Spec, b: Spec, dy: Spec) -> tuple[Spec, Spec]:
        return dy, dy

    def reference(self, a: Data, b: Data, dy: Data) -> tuple[Data, Data]:
        # Where a factor is zero the limit is zero, though the other is infinite.
        by_base = np.where(b == 0, 0, b * a ** (b - 1))
        by_exponent = np.where((a == 0) & (b >= 0), 0, a**b * np.log(a))
        return dy * by_base, dy * by_exponent


def preferred(values: Sequence[Value]) -> Value:
    """The value whose layout the others should take: one that a kernel chose, if any is."""
    return min(values, key=lambda v: (v.is_constant, v.desc.is_default, not v.desc.is_dense))


def combine(plan: Builder, kind: str, a: Value, b: Value) -> Value:
    """Arithmetic, or "prelu", in mxdnn's own kernel, which reads views and broadcasts in place."""
    shape = broadcast_shape(a.shape, b.shape)
    a, b = (plan.unblocked(v if v.desc.is_native else plan.dense(v)) for v in (a, b))
    largest = max(a.size, b.size)
    order = preferred([v for v in (a, b) if v.size == largest]).desc.order
    a, b = (
        v if v.desc.order == order else plan.convert(v, packed(v.shape, v.dtype, order))
        for v in (a, b)
    )
    y = plan.new(packed(shape, a.dtype, order))
    plan.add(ElementwiseRoutine(kind, a.desc, b.desc, y.desc), [a, b], [y]).in_place = (0, 1)
    return y


def _weak(scalar: complex, other: Any) -> Any:
    """A Python number takes the type of the array that it meets."""
    if isinstance(other, Traced):
        return other._weak(scalar)
    return _scalar_array(as_array(other).dtype, scalar, scalar or str(scalar))


@functools.lru_cache(256, typed=True)
def _scalar_array(partner: DType, scalar: complex, _sign_of_zero: object) -> Any:
    try:
        return as_array(np.array(scalar, dtypes.with_scalar(partner, scalar)))
    except OverflowError as error:
        raise ParameterError(str(error)) from None


def _combine(kind: str, a: Any, b: Any, out: Any, req: str) -> Tensor:
    if type(b) in _PYTHON_NUMBERS:
        b = _weak(b, a)
    elif type(a) in _PYTHON_NUMBERS:
        a = _weak(a, b)
    return call(kind, Arithmetic, (a, b), (kind,), out, req)


@implements(np.add)
def add(a: Any, b: Any, *, out: Any = None, req: str = "write") -> Tensor:
    """`a + b`, with NumPy's broadcasting."""
    return _combine("add", a, b, out, req)


@implements(np.subtract)
def subtract(a: Any, b: Any, *, out: Any = None, req: str = "write") -> Tensor:
    """`a - b`, with NumPy's broadcasting."""
    return _combine("subtract", a, b, out, req)


@implements(np.multiply)
def multiply(a: Any, b: Any, *, out: Any = None, req: str = "write") -> Tensor:
    """`a * b`, with NumPy's broadcasting."""
    return _combine("multiply", a, b, out, req)


@implements(np.divide)
def divide(a: Any, b: Any, *, out: Any = None, req: str = "write") -> Tensor:
    """`a / b`, with NumPy's broadcasting."""
    return _combine("divide", a, b, out, req)


@implements(np.maximum)
def maximum(a: Any, b: Any, *, out: Any = None, req: str = "write") -> Tensor:
    """The larger of each pair, with NumPy's broadcasting."""
    return _combine("maximum", a, b, out, req)


@implements(np.minimum)
def minimum(a: Any, b: Any, *, out: Any = None, req: str = "write") -> Tensor:
    """The smaller of each pair, with NumPy's broadcasting."""
    return _combine("minimum", a, b, out, req)


@implements(np.power)
def power(a: Any, b: Any, *, out: Any = None, req: str = "write") -> Tensor:
    """`a ** b`, with NumPy's broadcasting."""
    if type(b) is int and b == 2 and isinstance(a, Traced):  # for its cheaper gradient
        return apply(Activation("square"), a, out=out, req=req)
    return _combine("power", a, b, out, req)


implements(np.negative)(functools.partial(multiply, b=-1))
