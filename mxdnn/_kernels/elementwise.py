"""Our element-wise kernels: arithmetic that broadcasts, prelu, and the clip that keeps NaN."""

import functools

from .._native.errors import Declined
from .._native.layout import packed
from .._native.routines import ClipRoutine, ElementwiseRoutine
from .._ops.add_n import AddN
from .._ops.broadcast import broadcast_shape
from .._ops.elementwise import Elementwise
from .._ops.prelu import PRelu, per_channel
from .._plan.builder import Builder
from .._plan.emitter import dense_desc
from .._plan.steps import Value
from .epilogue import NO_EPILOGUE, Epilogue
from .layouts import as_vectors, preferred
from .onednn.binary import COMMUTATIVE, aligned
from .onednn.eltwise import limits_of, post_ops_of
from .registry import FALLBACK, PREFERRED, kernel

_ARITHMETIC = ("add", "subtract", "multiply", "divide", "maximum", "minimum", "power")
_MAY_CLIP = ("relu", "relu6", "clip", "leaky_relu")


def _only_clips(op: Elementwise, *inputs: Value) -> bool:
    return op.kind in _MAY_CLIP and limits_of(*post_ops_of(op)) is not None


@kernel(Elementwise, supports=_only_clips, cost=PREFERRED)
def clip(plan: Builder, op: Elementwise, x: Value) -> Value:
    """oneDNN's kernel would turn a NaN into a bound."""
    limits = limits_of(*post_ops_of(op))
    assert limits is not None

    def clipped(vector: Value) -> Value:
        y = plan.new(vector.desc)
        plan.add(ClipRoutine(y.size, *limits), [vector], [y]).in_place = (0,)
        return y

    return as_vectors(plan, clipped, x)


@kernel(Elementwise, supports=lambda op, *_: op.kind in _ARITHMETIC, cost=FALLBACK)
def broadcasting(
    plan: Builder, op: Elementwise, a: Value, b: Value, *, epilogue: Epilogue = NO_EPILOGUE
) -> Value:
    if epilogue.post_ops:
        raise Declined("only oneDNN's kernel has post-ops")
    a, b = aligned(plan, op, a, b)
    own = functools.partial(binary, plan, op.kind)
    if op.kind in COMMUTATIVE and a.shape == b.shape:
        first = preferred([a, b])
        if first.desc.is_blocked:
            return as_vectors(plan, own, first, b if first is a else a)
    if a.desc.is_blocked and b.size == 1:
        return as_vectors(plan, lambda vector: own(vector, plan.reshape(b, (1,))), a)
    return own(a, b)


@kernel(PRelu)
def prelu(plan: Builder, op: PRelu, x: Value, slope: Value) -> Value:
    x = plan.reshape(x, x.shape or (1,))
    return binary(plan, "prelu", x, plan.reshape(slope, per_channel(slope.size, x.ndim)))


@kernel(AddN, supports=lambda op, *arrays: op.scales is None and len(arrays) > 1, cost=PREFERRED)
def running_sum(plan: Builder, op: AddN, *arrays: Value) -> Value:
    """Adding in place beats oneDNN's sum."""
    desc, add = dense_desc(preferred(arrays)), functools.partial(plan.lower, Elementwise("add"))
    return functools.reduce(add, (plan.convert(array, desc) for array in arrays))


def binary(plan: Builder, kind: str, a: Value, b: Value) -> Value:
    """Arithmetic, or "prelu", on equally many axes. It reads views and broadcasts in place."""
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
