"""The gradient of a convolution's weights, and of its bias."""

import math

import numpy as np

from .._ir import dtypes
from .._ir.immutable import immutable
from .._ir.op import Data, Op, Shape, Spec
from .arguments import all_but
from .window import Axes, taps


@immutable
class FilterGradient(Op):
    name = "convolution_weights_gradient"

    axes: Axes
    groups: int
    with_bias: bool

    @property
    def output_count(self) -> int:
        return 1 + self.with_bias

    def weight_shape(self, x: Shape, dy: Shape) -> Shape:
        return (dy[1], x[1] // self.groups, *(axis.kernel for axis in self.axes))

    def infer(self, x: Spec, dy: Spec) -> tuple[Spec, ...]:
        dtype = dtypes.promoted(x, dy)
        specs = Spec(self.weight_shape(x.shape, dy.shape), dtype), Spec(dy.shape[1:2], dtype)
        return specs[: self.output_count]

    def terms(self, x: Spec, dy: Spec) -> int:
        return dy.shape[0] * math.prod(dy.shape[2:])

    def reference(self, x: Data, dy: Data) -> tuple[Data, ...]:
        def rows(array: Data) -> Data:
            by_channel = array.swapaxes(0, 1)
            length = math.prod(by_channel.shape[1:])
            return by_channel.reshape(self.groups, len(by_channel) // self.groups, length)

        dw = np.zeros(self.weight_shape(x.shape, dy.shape), x.dtype)
        for tap in taps(self.axes, x.shape[2:], dy.shape[2:]):
            product = rows(dy[tap.windows]) @ rows(x[tap.cells]).swapaxes(1, 2)
            dw[tap.weight] = product.reshape(dw.shape[:2])
        return (dw, dy.sum(all_but(1, dy.ndim))) if self.with_bias else (dw,)
