"""What kernels share in choosing a layout, and in working on memory whatever its layout."""

from collections.abc import Callable, Sequence

from .._native.errors import Declined
from .._native.routines import LayoutRoutine
from .._plan.builder import Builder
from .._plan.emitter import Task, alias, dense_desc, is_movable
from .._plan.steps import Value


def preferred(values: Sequence[Value]) -> Value:
    """The value whose layout the others should take: one that a kernel chose, if any is."""
    return min(values, key=lambda v: (v.is_constant, v.desc.is_default, not v.desc.is_dense))


def require_movable(x: Value) -> None:
    if not is_movable(x.dtype):
        raise Declined(f"oneDNN does not move {x.dtype}")


def as_vectors(plan: Builder, lower: Callable[..., Value], *arrays: Value) -> Value:
    """Lowers an element-wise function on the memory of arrays, all in the first one's layout."""
    desc = dense_desc(arrays[0])
    shape = (desc.nbytes // desc.dtype.itemsize,)
    y = lower(*(alias(plan.convert(x, desc), shape) for x in arrays))._replace(desc=desc)
    if desc.has_padding:
        plan.add(LayoutRoutine("zero_padding", desc), [], [y], Task(""))
    return y
