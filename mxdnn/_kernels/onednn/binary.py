"""Element-wise functions of several arrays: arithmetic, weighted sums and prelu."""

from ..._native import primitives
from ..._native.errors import Declined
from ..._native.kernel import Role
from ..._native.layout import channels_last
from ..._ops.add_n import AddN
from ..._ops.broadcast import broadcast_shape
from ..._ops.elementwise import Elementwise
from ..._ops.prelu import PRelu, per_channel
from ..._plan.builder import Builder
from ..._plan.emitter import dense_desc
from ..._plan.steps import Value
from ..layouts import preferred
from ..registry import kernel

_COMMUTATIVE = ("add", "multiply")
_SOUND = ("add", "subtract", "multiply", "divide")  # its maximum and minimum drop a NaN
_MOST_SUMMANDS = 16  # beyond it oneDNN has only its reference kernel


def _aligned(plan: Builder, op: Elementwise, a: Value, b: Value) -> tuple[Value, Value]:
    """With equally many axes, and the one that is broadcast second if they may change places."""
    shape = broadcast_shape(a.shape, b.shape) or (1,)
    a, b = (plan.reshape(v, (1,) * (len(shape) - v.ndim) + v.shape) for v in (a, b))
    return (b, a) if op.kind in _COMMUTATIVE and a.shape != shape else (a, b)


@kernel(Elementwise, supports=lambda op, *_: op.kind in _SOUND)
def arithmetic(plan: Builder, op: Elementwise, a: Value, b: Value) -> Value:
    a, b = _aligned(plan, op, a, b)
    shape = broadcast_shape(a.shape, b.shape)
    if a.shape != shape or not (b.shape == shape or a.desc.is_blocked):
        raise Declined("oneDNN broadcasts its second input only, and fast only into blocks")
    dst = dense_desc(preferred([v for v in (a, b) if v.shape == shape]))
    primitive = plan.primitive(primitives.binary, op.kind, dst, dst.like(b.shape), dst, ())
    return plan.emit(primitive, {Role.SRC: a, Role.SRC_1: b}, in_place=(Role.SRC,))


@kernel(AddN)
def weighted_sum(plan: Builder, op: AddN, *arrays: Value) -> Value:
    desc = dense_desc(preferred(arrays))
    if desc.has_padding:  # for which oneDNN has only its reference kernel
        desc = channels_last(desc.shape, desc.dtype)
    pending = list(zip(arrays, op.scales or [1.0] * len(arrays)))
    while True:
        values, scales = zip(*pending[:_MOST_SUMMANDS])
        primitive = plan.primitive(primitives.weighted_sum, (desc,) * len(values), scales, desc)
        reads = dict(enumerate(values, Role.MULTIPLE_SRC))
        total = plan.emit(primitive, reads, in_place=(Role.MULTIPLE_SRC,))
        if len(pending) <= _MOST_SUMMANDS:
            return total
        pending[:_MOST_SUMMANDS] = [(total, 1.0)]


@kernel(PRelu, supports=lambda op, x, slope: x.desc.is_blocked and x.ndim <= 5)
def blocked_prelu(plan: Builder, op: PRelu, x: Value, slope: Value) -> Value:
    data, slope = dense_desc(x), plan.reshape(slope, per_channel(slope.size, x.ndim))
    primitive = plan.primitive(primitives.prelu, data, data.like(slope.shape))
    return plan.emit(primitive, {Role.SRC: x, Role.WEIGHTS: slope})
