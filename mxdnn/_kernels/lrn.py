"""Local response normalisation from element-wise kernels, as oneDNN has few without AVX-512."""

from .._native.index_map import IndexMap, padded
from .._native.post_ops import Eltwise
from .._ops.lrn import Lrn, LrnGradient
from .._ops.window import Axis
from .._plan.builder import Builder
from .._plan.steps import Value
from .elementwise import binary
from .onednn.eltwise import eltwise
from .pooling import MOST_TAPS, reduce_windows
from .registry import FALLBACK, kernel


def _has_short_centred_window(op: Lrn, *_: Value) -> bool:
    return op.size % 2 == 1 and op.size <= MOST_TAPS


@kernel(Lrn, supports=_has_short_centred_window, cost=FALLBACK)
def forward(plan: Builder, op: Lrn, x: Value) -> Value:
    x = plan.unblocked(x)
    return binary(plan, "divide", x, _power(plan, _base(plan, op, x), op.beta))


@kernel(LrnGradient, supports=lambda op, *_: _has_short_centred_window(op.forward), cost=FALLBACK)
def backward(plan: Builder, gradient: LrnGradient, x: Value, dy: Value) -> Value:
    op, x = gradient.forward, plan.unblocked(x)
    base = _base(plan, op, x)
    direct = binary(plan, "divide", dy, _power(plan, base, op.beta))
    shares = binary(plan, "divide", binary(plan, "multiply", direct, x), base)
    indirect = binary(plan, "multiply", _window_sums(plan, shares, op.size), x)
    factor = Eltwise("linear", -2 * op.alpha * op.beta / op.size)
    return binary(plan, "add", direct, eltwise(plan, indirect, factor))


def _base(plan: Builder, op: Lrn, x: Value) -> Value:
    sums = _window_sums(plan, binary(plan, "multiply", x, x), op.size)
    return eltwise(plan, sums, Eltwise("linear", op.alpha / op.size, op.k))


def _power(plan: Builder, base: Value, exponent: float) -> Value:
    return binary(plan, "power", base, plan.reshape(plan.literal(exponent), (1,) * base.ndim))


def _window_sums(plan: Builder, x: Value, size: int) -> Value:
    channels = x.shape[1]
    radius = min(size // 2, channels - 1)
    maps: list[IndexMap | range] = list(map(range, x.shape))
    maps[1] = padded(channels, radius, radius)
    return reduce_windows(plan, "add", plan.remap(x, maps), 1, Axis(2 * radius + 1), channels)
