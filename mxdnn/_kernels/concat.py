"""Joining arrays by copies into slices, which the planner may spare, and cutting one into views."""

from .._ir.op import FLOAT32, DType
from .._native.elementwise import ElementwiseRoutine
from .._native.layout import Desc, packed
from .._native.slices import joined
from .._ops.arguments import axis_of
from .._ops.concat import Concat, Split, with_size
from .._plan.builder import Builder
from .._plan.emitter import is_movable
from .._plan.steps import Value
from .layouts import preferred, require_movable
from .registry import PREFERRED, kernel


def _filled(arrays: tuple[Value, ...]) -> list[Value]:
    return [x for x in arrays if x.size]


def _outruns_onednn(op: Concat, *arrays: Value) -> bool:
    dtype = op.infer(*(x.spec for x in arrays)).dtype
    is_plain = not preferred(_filled(arrays)).desc.is_blocked
    return (dtype == FLOAT32 and is_plain) or not is_movable(dtype)


@kernel(Concat, supports=_outruns_onednn, cost=PREFERRED, own=True)
def into_slices(plan: Builder, op: Concat, *arrays: Value) -> Value:
    dtype = op.infer(*(x.spec for x in arrays)).dtype
    parts = [plan.cast(x, dtype) for x in _filled(arrays)]
    axis = axis_of(parts[0].shape, op.axis)
    shape = with_size(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
    layout = plan.unblocked(preferred(parts)).desc
    y, selectors, end = plan.new(layout.like(shape)), list(map(range, shape)), 0
    for part in _rejoined(parts, axis):
        selectors[axis] = range(end, end := end + part.shape[axis])
        plan.copy(part, plan.index(y, selectors), plan.task)
        plan.steps[-1].is_part = isinstance(plan.steps[-1].kernel, ElementwiseRoutine)
    return y


def _rejoined(parts: list[Value], axis: int) -> list[Value]:
    """Neighbours that a split made become one again."""
    kept = parts[:1]
    for part in parts[1:]:
        both = joined(kept[-1], part, axis)
        kept[-1:] = [both] if both else [kept[-1], part]
    return kept


def _lie_in_words(op: Concat, *arrays: Value) -> bool:
    """A caller's array may start at any byte."""
    dtype, parts = arrays[0].dtype, _filled(arrays)
    if dtype.itemsize >= FLOAT32.itemsize or any(x.dtype != dtype for x in arrays):
        return False
    layout = preferred(parts).desc
    runs = (part.shape[layout.order[-1]] * dtype.itemsize | part.offset for part in parts)
    is_placed = not layout.is_blocked and not any(part.block.is_input for part in parts)
    return is_placed and all(nbytes % FLOAT32.itemsize == 0 for nbytes in runs)


@kernel(Concat, supports=_lie_in_words, cost=PREFERRED, own=True)
def as_words(plan: Builder, op: Concat, *arrays: Value) -> Value:
    """Low-precision values take float32's faster copy, several at a time."""
    parts = _filled(arrays)
    require_movable(parts[0])
    layout = preferred(parts).desc
    words = [_bitcast(plan, part, layout, FLOAT32) for part in parts]
    return _bitcast(plan, into_slices(plan, op, *words), layout, parts[0].dtype)


def _bitcast(plan: Builder, x: Value, layout: Desc, dtype: DType) -> Value:
    """The bytes that `x` has in `layout`, seen as another type."""
    x, last = plan.convert(x, layout.like(x.shape, x.dtype)), layout.order[-1]
    size = x.shape[last] * x.dtype.itemsize // dtype.itemsize
    return x._replace(desc=packed(with_size(x.shape, last, size), dtype, layout.order))


@kernel(Split)
def split(plan: Builder, op: Split, x: Value) -> tuple[Value, ...]:
    axis, selectors = axis_of(x.shape, op.axis), [range(size) for size in x.shape]
    return tuple(
        plan.index(x, [*selectors[:axis], section, *selectors[axis + 1 :]])
        if section
        else plan.new(x.desc.like(with_size(x.shape, axis, 0)))
        for section in op.ranges(x.shape)
    )
