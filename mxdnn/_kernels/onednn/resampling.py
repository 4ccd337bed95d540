"""Linear resizing of the spatial axes."""

import math

from ..._native import primitives
from ..._native.index_map import Coordinates
from ..._native.kernel import OFFSET_LIMIT, Role
from ..._native.layout import channels_last
from ..._ops.resize import LONGEST_AXIS_IN_FLOAT32, Resize
from ..._plan.builder import Builder
from ..._plan.emitter import first_accepted
from ..._plan.steps import Value
from ..registry import kernel


def _keeps_layout(x: Value) -> bool:
    """With few channels there is nothing to vectorise across."""
    return x.desc.is_blocked or x.shape[1] < 8


def _supports(op: Resize, x: Value) -> bool:
    if op.mode != "linear" or op.antialias or not 3 <= x.ndim <= 5:
        return False
    shape = op.infer(x.spec).shape
    axes = op.axes(x.shape, shape)
    is_plain = all(
        axis > 1 and coordinates == Coordinates(0.5, n, m, -0.5)
        for axis, n, m, _, coordinates in axes
    )
    # With nothing to do, it would mistake the layout of one cell for a blocked one.
    if not axes or not is_plain:
        return False
    # For planes it lists the corners of every pixel, in several times the result's memory.
    # Its positions have float32's precision, and its offsets 32 bits.
    is_unblocked = _keeps_layout(x) and not x.desc.is_blocked
    has_planes = is_unblocked and (x.shape[1] == 1 or x.desc.order[-1] != 1)
    is_long = max(*x.shape[2:], *shape[2:]) > LONGEST_AXIS_IN_FLOAT32
    image_bytes = max(math.prod(x.shape[1:]), math.prod(shape[1:])) * x.dtype.itemsize
    return not (has_planes or is_long or image_bytes >= OFFSET_LIMIT)


@kernel(Resize, supports=_supports)
def linear(plan: Builder, op: Resize, x: Value) -> Value:
    shape = op.infer(x.spec).shape
    primitive = first_accepted(
        [x.desc.like()] * _keeps_layout(x) + [channels_last(x.shape, x.dtype)],
        lambda src: plan.primitive(primitives.resampling, "resize_linear", src, src.like(shape)),
    )
    return plan.emit(primitive, {Role.SRC: x})
