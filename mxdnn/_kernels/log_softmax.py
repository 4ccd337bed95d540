"""Unlike oneDNN's, this log-softmax keeps the digits of results near zero, which are losses."""

import math

from .._native.layout import Desc, packed
from .._native.log_softmax import LogSoftmaxRoutine
from .._ops.arguments import all_but
from .._ops.softmax import Softmax
from .._plan.builder import Builder
from .._plan.steps import Value
from .onednn.softmax import over_temperature
from .registry import PREFERRED, kernel


@kernel(Softmax, supports=lambda op, x: op.logarithmic, cost=PREFERRED, own=True)
def log_softmax(plan: Builder, op: Softmax, x: Value) -> Value:
    x, axis = plan.dense(plan.unblocked(over_temperature(plan, op, x))), op.axis % x.ndim
    length = x.shape[axis]

    def inner(desc: Desc) -> int:
        return math.prod(x.shape[n] for n in desc.order[desc.order.index(axis) + 1 :])

    # Vectors run along the axis if it is innermost, and else across it.
    if 1 < inner(x.desc) < 8 < length:
        x = plan.convert(x, packed(x.shape, x.dtype, (*all_but(axis, x.ndim), axis)))
    elif inner(x.desc) < 8 and length <= 8:
        x = plan.convert(x, packed(x.shape, x.dtype, (axis, *all_but(axis, x.ndim))))
    routine = LogSoftmaxRoutine((x.size // length // inner(x.desc), length, inner(x.desc)))
    y = plan.new(x.desc)
    plan.add(routine, [x], [y]).in_place = (0,)
    return y
