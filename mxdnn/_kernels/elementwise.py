"""Arithmetic on two arrays, in oneDNN's kernel or our own, and the clip that keeps NaN."""

import functools
import math
from collections.abc import Sequence

from .._native import primitives
from .._native.errors import Declined
from .._native.kernel import Role
from .._native.layout import packed
from .._native.routines import ClipRoutine, ElementwiseRoutine
from .._ops.broadcast import broadcast_shape
from .._ops.elementwise import Elementwise
from .._ops.fused import NO_EPILOGUE, Epilogue
from .._plan.builder import Builder
from .._plan.emitter import dense_desc
from .._plan.steps import Value
from .onednn.eltwise import as_vectors, limits_of, post_ops_of
from .registry import kernel

_COMMUTATIVE = ("add", "multiply", "maximum", "minimum")
_OF_ONEDNN = ("add", "subtract", "multiply", "divide")  # its maximum and minimum drop a NaN
_OUR_OWN = (*_OF_ONEDNN, "maximum", "minimum", "power")


def _clip_cost(plan: Builder, op: Elementwise, *inputs: Value, **_: object) -> float:
    """oneDNN's kernel is no rival, as it would turn a NaN into a bound."""
    is_clip = op.kind in ("relu", "relu6", "clip", "leaky_relu") and limits_of(*post_ops_of(op))
    return 0 if is_clip else math.inf


@kernel(Elementwise, cost=_clip_cost)
def _clip(plan: Builder, op: Elementwise, x: Value) -> Value:
    limits = limits_of(*post_ops_of(op))
    assert limits is not None

    def clip(vector: Value) -> Value:
        y = plan.new(vector.desc)
        plan.add(ClipRoutine(y.size, *limits), [vector], [y]).in_place = (0,)
        return y

    return as_vectors(plan, clip, x)


def _aligned(plan: Builder, op: Elementwise, a: Value, b: Value) -> tuple[Value, Value]:
    """With equally many axes, and the one that is broadcast second if they may change places."""
    shape = broadcast_shape(a.shape, b.shape) or (1,)
    a, b = (plan.reshape(v, (1,) * (len(shape) - v.ndim) + v.shape) for v in (a, b))
    return (b, a) if op.kind in _COMMUTATIVE and a.shape != shape else (a, b)


@kernel(Elementwise, cost=lambda plan, op, *_, **__: 1 if op.kind in _OF_ONEDNN else math.inf)
def _binary(
    plan: Builder, op: Elementwise, a: Value, b: Value, *, epilogue: Epilogue = NO_EPILOGUE
) -> Value:
    a, b = _aligned(plan, op, a, b)
    shape = broadcast_shape(a.shape, b.shape)
    if a.shape != shape or not (b.shape == shape or a.desc.is_blocked):
        raise Declined("oneDNN broadcasts its second input only, and fast only into blocks")
    dst = dense_desc(preferred([v for v in (a, b) if v.shape == shape]))
    primitive = plan.primitive(
        primitives.binary, op.kind, dst, dst.like(b.shape), dst, epilogue.post_ops
    )
    return plan.emit(primitive, {Role.SRC: a, Role.SRC_1: b}, in_place=(Role.SRC,))


@kernel(Elementwise, cost=lambda plan, op, *_, **__: 2 if op.kind in _OUR_OWN else math.inf)
def _broadcasting(
    plan: Builder, op: Elementwise, a: Value, b: Value, *, epilogue: Epilogue = NO_EPILOGUE
) -> Value:
    if epilogue.post_ops:
        raise Declined("only oneDNN's kernel has post-ops")
    a, b = _aligned(plan, op, a, b)
    own = functools.partial(combine, plan, op.kind)
    if op.kind in _COMMUTATIVE and a.shape == b.shape:
        first = preferred([a, b])
        if first.desc.is_blocked:
            return as_vectors(plan, own, first, b if first is a else a)
    if a.desc.is_blocked and b.size == 1:
        return as_vectors(plan, lambda vector: own(vector, plan.reshape(b, (1,))), a)
    return own(a, b)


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
