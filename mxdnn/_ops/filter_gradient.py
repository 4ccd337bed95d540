"""The gradient of a convolution's weights, and of its bias."""

import math
from dataclasses import dataclass

import numpy as np

from .._ir import dtypes
from .._ir.op import FLOAT32, Data, Op, Shape, Spec
from .._native import primitives
from .._native.kernel import Primitive, Role
from .._native.layout import packed, unspecified
from .._plan.builder import Builder
from .._plan.steps import Value
from . import long_rows
from .arguments import all_but
from .filters import Arrangement, arrangements, fastest, onednn_grouped, without_wide_padding
from .window import Axes, require_modest, taps


@dataclass(frozen=True)
class FilterGradient(Op):
    name = "convolution_weights_gradient"

    axes: Axes
    groups: int
    with_bias: bool

    @property
    def output_count(self) -> int:
        return 1 + self.with_bias

    def _shape(self, x: Shape, dy: Shape) -> Shape:
        return (dy[1], x[1] // self.groups, *(axis.kernel for axis in self.axes))

    def infer(self, x: Spec, dy: Spec) -> tuple[Spec, ...]:
        dtype = dtypes.promoted(x, dy)
        specs = Spec(self._shape(x.shape, dy.shape), dtype), Spec(dy.shape[1:2], dtype)
        return specs[: self.output_count]

    def terms(self, x: Spec, dy: Spec) -> int:
        return dy.shape[0] * math.prod(dy.shape[2:])

    def reference(self, x: Data, dy: Data) -> tuple[Data, ...]:
        def rows(array: Data) -> Data:
            by_channel = array.swapaxes(0, 1)
            length = math.prod(by_channel.shape[1:])
            return by_channel.reshape(self.groups, len(by_channel) // self.groups, length)

        dw = np.zeros(self._shape(x.shape, dy.shape), x.dtype)
        for tap in taps(self.axes, x.shape[2:], dy.shape[2:]):
            product = rows(dy[tap.windows]) @ rows(x[tap.cells]).swapaxes(1, 2)
            dw[tap.weight] = product.reshape(dw.shape[:2])
        return (dw, dy.sum(all_but(1, dy.ndim))) if self.with_bias else (dw,)

    def lower(self, plan: Builder, x: Value, dy: Value) -> tuple[Value, ...]:
        require_modest(self.axes)
        axes = self.axes
        if dy.shape[-1] > long_rows.LONGEST_ROW:
            x, dy, axes = long_rows.stacked(plan, x, dy, axes)
        x, axes = without_wide_padding(plan, x, axes)
        shape = onednn_grouped(self._shape(x.shape, dy.shape), self.groups)
        weights = unspecified(shape, FLOAT32)
        bias = packed(dy.shape[1:2], FLOAT32) if self.with_bias else None

        def describe(arrange: Arrangement) -> Primitive:
            src, dst = arrange(x.shape, x.dtype), arrange(dy.shape, dy.dtype)
            return plan.primitive(
                primitives.convolution_backward_weights, src, weights, bias, dst, axes
            )

        primitive = fastest(arrangements(x), describe)
        roles = [Role.DIFF_WEIGHTS, Role.DIFF_BIAS]
        results = plan.emit_all(primitive, {Role.SRC: x, Role.DIFF_DST: dy}, roles)
        return tuple(map(plan.default, results))
