"""Our pooling: of whole channels, window by window, and tap by tap."""

import functools
import math

import numpy as np

from .._ir.op import FLOAT32, Shape
from .._native.errors import Declined
from .._native.index_map import padded
from .._native.layout import channels_last, packed
from .._native.routines import PoolingRoutine
from .._ops.pooling import Pooling
from .._ops.reduce import Reduce
from .._ops.window import Axes, Axis
from .._plan.builder import Builder
from .._plan.steps import Value
from .borders import Factors, sampled, scaled
from .elementwise import binary
from .onednn.pooling import is_maximum_of_floats, native_form
from .reduce import reduce
from .registry import PREFERRED, kernel

MOST_TAPS = 64
_FEW_CHANNELS = 8
_BEHIND_TAPS = 0.995


@kernel(
    Pooling,
    supports=lambda op, x: op.window is None and op.pool_type != "lp",
    cost=PREFERRED,
    own=True,
)
def whole_channels(plan: Builder, op: Pooling, x: Value) -> Value:
    kind = "mean" if op.pool_type == "avg" else op.pool_type
    return reduce(plan, Reduce(kind, tuple(range(2, x.ndim)), keepdims=True), x)


@kernel(Pooling, supports=is_maximum_of_floats)
def maximum(plan: Builder, op: Pooling, x: Value) -> Value:
    _, axes, _ = native_form(op, x.shape)
    shape, kernels = op.geometry(x.shape)[1], [axis.kernel for axis in axes]
    # Where large windows overlap, one axis at a time reads far fewer cells.
    if math.prod(kernels) <= 2 * sum(kernels) * math.prod(axis.stride for axis in axes):
        return _pool(plan, "pool_max", x, axes, shape)
    for at, axis in enumerate(axes, 2):
        alone = tuple(axis if n == at else Axis(1) for n in range(2, x.ndim))
        x = _pool(plan, "pool_max", x, alone, shape[: at + 1] + x.shape[at + 1 :])
    return x


@kernel(
    Pooling,
    supports=lambda op, x: op.pool_type in ("avg", "sum") and op.window and x.dtype == FLOAT32,
    cost=_BEHIND_TAPS,
    own=True,
)
def average(plan: Builder, op: Pooling, x: Value) -> Value:
    algorithm, axes, factors = native_form(op, x.shape)
    return scaled(plan, _pool(plan, algorithm, x, axes, op.geometry(x.shape)[1]), factors)


def _pool(plan: Builder, algorithm: str, x: Value, axes: Axes, pooled: Shape) -> Value:
    blocks = x.desc.blocks if [axis for axis, _ in x.desc.blocks] == [1] else ()
    source, target = (
        packed(shape, x.dtype, None, blocks) if blocks else channels_last(shape, x.dtype)
        for shape in (x.shape, pooled)
    )
    channels = blocks[0][1] if blocks else x.shape[1]
    y = plan.new(target)
    routine = PoolingRoutine(algorithm, source, target, channels, tuple(axis[:4] for axis in axes))
    plan.add(routine, [plan.convert(x, source)], [y])
    return y


def _suits_taps(op: Pooling, x: Value) -> bool:
    """The others' vectors run across channels."""
    has_few_planes = x.desc.is_default and x.shape[1] <= _FEW_CHANNELS
    return op.window is not None and x.dtype == FLOAT32 and has_few_planes


@kernel(Pooling, supports=_suits_taps, cost=PREFERRED, own=True)
def tap_by_tap(plan: Builder, op: Pooling, x: Value) -> Value:
    """Pads `x`, then reduces shifted views of it, along one axis after another."""
    _, axes, _ = native_form(op, x.shape)
    sizes, counts = x.shape[2:], op.geometry(x.shape)[1][2:]
    spans = [(n - 1) * axis.stride + axis.reach for axis, n in zip(axes, counts)]
    if sum(a.kernel for a in axes) > MOST_TAPS or math.prod(spans) > 16 * math.prod(sizes):
        raise Declined("the window is too large to take tap by tap")
    kind, fill = ("maximum", -np.inf) if op.pool_type == "max" else ("add", 0)
    maps = [
        padded(min(size, span - axis.before), axis.before, max(span - axis.before - size, 0))
        for axis, size, span in zip(axes, sizes, spans)
    ]
    y = plan.unblocked(x)
    if any(axis.before or span > size for axis, size, span in zip(axes, sizes, spans)):
        y = plan.remap(y, [*map(range, x.shape[:2]), *maps], fill)
    for position, (axis, count) in enumerate(zip(axes, counts), 2):
        y = reduce_windows(plan, kind, y, position, axis, count)
    if op.pool_type != "avg":
        return y
    borders, windows = sampled(op, x.shape)
    return scaled(plan, y, Factors(borders, 1 / op.divisors(x.shape, windows)))


def reduce_windows(plan: Builder, kind: str, x: Value, at: int, axis: Axis, count: int) -> Value:
    """The sum or maximum of each of `count` windows along axis `at`, which is padded already."""
    index, views = list(map(range, x.shape)), []
    for start in range(0, axis.reach, axis.dilate):
        index[at] = range(start, start + count * axis.stride, axis.stride)
        views.append(plan.index(x, index))
    return functools.reduce(functools.partial(binary, plan, kind), views)
