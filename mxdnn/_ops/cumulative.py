"""Running sums and products along an axis."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._ir import dtypes
from .._ir.dispatch import apply, call
from .._ir.immutable import immutable
from .._ir.op import Call, Data, Gradients, Op, Spec, Tensor
from .._ir.symbol import implements
from .arguments import axis_of, integer
from .elementwise import elementwise
from .masks import filled_where, is_zero

__all__ = ["cumsum"]

UFUNCS: dict[str, np.ufunc] = {"sum": np.add, "prod": np.multiply, "logsumexp": np.logaddexp}


@immutable
class Cumulative(Op):
    """The "sum", "prod" or "logsumexp" of each element and those before it."""

    kind: str
    axis: int | None
    """None stands for the flattened array."""
    exclusive: bool = False
    """Whether the element itself is left out."""
    reverse: bool = False
    """Whether it runs from the end."""

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"cum{self.kind}"

    def infer(self, x: Spec) -> Spec:
        if self.axis is not None:
            axis_of(x.shape, self.axis)
        is_exact = x.dtype.kind in "biu"  # NumPy widens those
        dtype = UFUNCS[self.kind].accumulate(np.zeros(0, x.dtype)).dtype if is_exact else x.dtype
        return Spec((x.size,) if self.axis is None else x.shape, dtype)

    def reference(self, x: Data) -> Data:
        axis = self.axis or 0
        lanes = np.moveaxis(x.reshape(-1) if self.axis is None else x, axis, 0)
        order = slice(None, None, -1 if self.reverse else 1)
        # In float32, a long sum would drift.
        dtype = np.dtype(np.float64) if dtypes.is_floating(x.dtype) and x.itemsize < 8 else x.dtype
        ufunc = UFUNCS[self.kind]
        totals = np.full((len(lanes) + 1, *lanes.shape[1:]), ufunc.identity, dtype)
        ufunc.accumulate(lanes[order], 0, dtype, totals[1:])
        return np.moveaxis((totals[:-1] if self.exclusive else totals[1:])[order], 0, axis)

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        (x,), (y,) = call
        backwards = replace(self, kind="sum", reverse=not self.reverse)
        if self.kind == "sum":
            return [apply(backwards, dy).reshape(x.shape)]
        if self.kind == "logsumexp":  # in logarithms, so each sign of `dy` goes separately
            backwards = replace(backwards, kind=self.kind)
            logs = (elementwise("log", elementwise("relu", part)) - y for part in (dy, -dy))
            rise, fall = (elementwise("exp", x + apply(backwards, each)) for each in logs)
            return [rise - fall]
        # Dividing by a factor takes it out of a product, unless it is zero. Only the first zero
        # has a gradient, which the products with 1 in its place give.
        factors = x.reshape(y.shape)
        zero = is_zero(factors)
        earlier = apply(replace(self, kind="sum", exclusive=True), zero.astype(dy.dtype))
        first = elementwise("logical_and", zero, is_zero(earlier))
        at_first = apply(backwards, dy * apply(self, filled_where(first, 1, factors)))
        elsewhere = apply(backwards, dy * y) / filled_where(zero, 1, factors)
        return [elementwise("where", first, at_first, elsewhere).reshape(x.shape)]


def _parse(axis: object) -> Cumulative:
    return Cumulative("sum", None if axis is None else integer("axis", axis))


@implements(np.cumsum)
def cumsum(x: Any, axis: int | None = None, *, out: Any = None, req: str = "write") -> Tensor:
    """The running sum along `axis`, or of the flattened array."""
    return call("cumsum", _parse, (x,), (axis,), out, req)
