"""Dropout. Its mask counts in row-major order, so that it is the same whatever the layout."""

from .._ir.op import FLOAT32
from .._native.dropout import DropoutRoutine
from .._native.errors import Declined
from .._ops.dropout import Dropout
from .._plan.builder import Builder
from .._plan.steps import Value
from .registry import kernel


@kernel(Dropout)
def dropout(plan: Builder, op: Dropout, x: Value, seed: Value) -> Value:
    if op.infer(x.spec, seed.spec).dtype != FLOAT32:
        raise Declined(f"no kernel computes this in {x.dtype}")
    x = plan.default(plan.cast(x, FLOAT32))
    y = plan.new(x.desc)
    plan.add(DropoutRoutine(x.size, op.threshold, op.scale), [x, seed], [y]).in_place = (0,)
    return y
