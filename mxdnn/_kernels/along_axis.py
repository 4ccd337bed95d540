"""Running sums, the top k, and the positions of extremes. A result keeps its input's layout."""

import math
from typing import NamedTuple

import numpy as np

from .._ir import dtypes
from .._ir.op import FLOAT32, DType
from .._native.along_axis import TOPK_TYPES, ArgExtremeRoutine, CumsumRoutine, TopKRoutine
from .._native.errors import Declined
from .._native.layout import Desc, packed
from .._ops.arguments import LARGEST
from .._ops.concat import with_size
from .._ops.cumulative import Cumulative
from .._ops.masks import INT64
from .._ops.reduce import ArgExtreme, Reduce
from .._ops.topk import TopK
from .._plan.builder import Builder
from .._plan.steps import Value
from .registry import kernel


class _Lanes(NamedTuple):
    """A dense array without blocks, and one of its axes."""

    x: Value
    axis: int

    @classmethod
    def of(cls, plan: Builder, x: Value, axis: int | None) -> "_Lanes":
        """None stands for the flattened array."""
        x = plan.reshape(x, (x.size,)) if axis is None else plan.unblocked(x)
        return cls(plan.dense(x), (axis or 0) % x.ndim)

    @property
    def shape(self) -> tuple[int, int, int]:
        """As it lies in memory: (outer, length, inner)."""
        order, length = self.x.desc.order, self.x.shape[self.axis]
        outer = math.prod(self.x.shape[axis] for axis in order[: order.index(self.axis)])
        return outer, length, self.x.size // outer // length

    def result(self, length: int, dtype: DType) -> Desc:
        return packed(with_size(self.x.shape, self.axis, length), dtype, self.x.desc.order)


@kernel(Cumulative, dtypes=(FLOAT32, INT64, np.dtype(np.uint64)))
def cumsum(plan: Builder, op: Cumulative, x: Value) -> Value:
    if op.kind != "sum":
        raise Declined(f"neither oneDNN nor mxdnn has a kernel for {op.name}")
    lanes = _Lanes.of(plan, x, op.axis)
    y = plan.new(lanes.x.desc)
    routine = CumsumRoutine(lanes.shape, x.dtype != FLOAT32, op.exclusive, op.reverse)
    plan.add(routine, [lanes.x], [y]).in_place = (0,)
    return y


@kernel(TopK)
def topk(plan: Builder, op: TopK, x: Value) -> tuple[Value, Value]:
    lanes = _Lanes.of(plan, _comparable(plan, x), op.axis)
    dtype = lanes.x.dtype
    routine = TopKRoutine(lanes.shape, dtype, op.k, op.largest, plan.threads())
    values, indices = (plan.new(lanes.result(op.k, each)) for each in (dtype, INT64))
    scratch = plan.new(packed((routine.scratch_bytes,), np.uint8))
    plan.add(routine, [lanes.x], [values, indices, scratch])
    return values, indices


@kernel(ArgExtreme)
def arg_extreme(plan: Builder, op: ArgExtreme, x: Value) -> Value:
    lanes, largest = _Lanes.of(plan, _comparable(plan, x), op.axis), op.kind == "max"
    if lanes.x.dtype != FLOAT32:
        return topk(plan, TopK(1, lanes.axis, largest), lanes.x)[1]
    if lanes.shape[1] > LARGEST:
        raise Declined(f"the axis has more than {LARGEST} elements")
    y = plan.new(lanes.result(1, INT64))
    plan.add(ArgExtremeRoutine(lanes.shape, largest), [lanes.x], [y])
    return y


@kernel(Reduce, dtypes=tuple(map(np.dtype, "?" + np.typecodes["AllInteger"])))
def reduce_integers(plan: Builder, op: Reduce, x: Value) -> Value:
    """Those are mostly small masks and lengths, which are not worth a kernel of their own."""
    for axis in op.reduced(x.shape):
        if op.kind == "sum":
            last = [range(n)[-1:] if a == axis else range(n) for a, n in enumerate(x.shape)]
            x = plan.index(cumsum(plan, Cumulative("sum", axis), x), last)
        else:
            x = topk(plan, TopK(1, axis, op.kind == "max"), x)[0]
    return x


def _comparable(plan: Builder, x: Value) -> Value:
    """In the narrowest type that the kernels take and that holds its values."""
    for dtype in TOPK_TYPES:
        if dtypes.holds(dtype, dtypes.working(x.dtype)):
            return plan.cast(x, dtype)
    raise Declined(f"no kernel orders elements of {x.dtype}")
