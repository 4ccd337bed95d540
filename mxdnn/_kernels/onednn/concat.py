"""Joining arrays of any layout."""

from ..._native import primitives
from ..._native.kernel import Role
from ..._native.layout import Desc
from ..._ops.arguments import axis_of
from ..._ops.concat import Concat
from ..._plan.builder import Builder
from ..._plan.emitter import first_accepted, layouts
from ..._plan.steps import Value
from ..layouts import preferred, require_movable
from ..registry import kernel

_MOST_AT_ONCE = 512  # oneDNN has 1024 roles for its inputs


@kernel(Concat)
def concat(plan: Builder, op: Concat, *arrays: Value) -> Value:
    shape, dtype = op.infer(*(x.spec for x in arrays))
    parts = [plan.cast(x, dtype) for x in arrays if x.size]
    require_movable(parts[0])
    if len(parts) > _MOST_AT_ONCE:
        halves = parts[: len(parts) // 2], parts[len(parts) // 2 :]
        parts = [plan.lower(op, *half) for half in halves]
    axis = axis_of(shape, op.axis)

    def join(layout: Desc) -> Value:
        sources = tuple(layout.like(part.shape) for part in parts)
        primitive = plan.primitive(primitives.concat, sources, axis, layout.like(shape))
        return plan.emit(primitive, dict(enumerate(parts, Role.MULTIPLE_SRC)))

    return first_accepted(layouts(preferred(parts)), join)
