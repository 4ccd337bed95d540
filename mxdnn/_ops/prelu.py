"""A leaky relu whose slopes are an input."""

from typing import Any

import numpy as np

from .._ir import dtypes
from .._ir.dispatch import apply, call
from .._ir.guards import mismatch
from .._ir.immutable import immutable
from .._ir.op import Call, Data, Gradients, Op, Shape, Spec, Tensor
from .._native.errors import ShapeError
from .broadcast import sum_to
from .elementwise import Elementwise, ElementwiseGradient

__all__ = ["prelu"]


@immutable
class PRelu(Op):
    name = "prelu"
    weights = (1,)

    def infer(self, x: Spec, slope: Spec) -> Spec:
        if slope.size != 1 and (x.ndim < 2 or mismatch(slope.shape, x.shape[1:2])):
            raise ShapeError(
                f"slope has shape {slope.shape}, expected one slope, or one for each entry of "
                f"axis 1 of x, whose shape is {x.shape}"
            )
        return Spec(x.shape, dtypes.real(x, slope))

    def reference(self, x: Data, slope: Data) -> Data:
        return np.where(x > 0, x, x * slope.reshape(per_channel(slope.size, x.ndim)))

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        x, slope = call.inputs
        slopes = slope.reshape(per_channel(slope.size, x.ndim))
        above = apply(ElementwiseGradient(Elementwise("relu")), x, dy)
        below = dy - above
        return [above + below * slopes, sum_to(below * x, slopes.shape).reshape(slope.shape)]


def per_channel(count: int, ndim: int) -> Shape:
    return tuple(count if axis == 1 else 1 for axis in range(ndim))


def prelu(x: Any, slope: Any, *, out: Any = None, req: str = "write") -> Tensor:
    """`x` where it is positive, else `slope * x`, with one slope or one for each channel."""
    if type(slope) is float:
        return apply(Elementwise("leaky_relu", (slope,)), x, out=out, req=req)
    return call("prelu", PRelu, (x, slope), (), out, req)
