"""Pooling, and its gradient."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._ir import dtypes
from .._ir.dispatch import apply, call
from .._ir.guards import provably
from .._ir.immutable import immutable
from .._ir.op import Call, Data, DType, Gradients, Op, Shape, Spec, Tensor
from .._ir.quantization import QuantParams
from .._native.errors import ShapeError
from .arguments import choice, flag, has_empty_axis, positive
from .reduce import Reduce
from .window import Axes, Axis, PadArgument, Sizes, Window, require_spatial, taps

__all__ = ["pooling"]


@immutable
class Pooling(Op):
    name = "pooling"
    is_heavy = True

    pool_type: str
    window: Window | None
    """None for one window over the whole of each channel."""
    convention: str = "valid"
    count_include_pad: bool = True
    p: float = 2

    def geometry(self, x: Shape) -> tuple[Axes, Shape]:
        if self.window is None:
            require_spatial(x)
            if has_empty_axis(x[2:]):
                raise ShapeError(f"global_pool=True, but x of shape {x} has no cells")
            return tuple(map(Axis, x[2:])), (*x[:2], *(1 for _ in x[2:]))
        axes = self.window.over(x, overhang=self.convention != "valid")
        return axes, (*x[:2], *map(self._positions, axes, x[2:]))

    def _positions(self, axis: Axis, size: int) -> int:
        assert self.window is not None
        if self.convention == "valid" or self.window.pad == "same":
            return self.window.positions(axis, size)
        count = axis.positions(size + axis.stride - 1)
        if self.convention == "full" or provably(axis.after + axis.stride <= axis.reach):
            return count
        starts_in_padding = (count - 1) * axis.stride >= axis.before + size
        return count - starts_in_padding * (count > 1)

    def cell_counts(
        self, x: Shape, windows: Sequence[Data] | None = None, *, with_padding: bool = False
    ) -> Data:
        """How many cells each window holds, or each of `windows` by axis. No overhang counts."""
        axes, shape = self.geometry(x)
        counts = []
        for axis, size, positions in zip(axes, x[2:], windows or map(np.arange, shape[2:])):
            low, high = (-axis.before, size + axis.after) if with_padding else (0, size)
            starts = positions * axis.stride - axis.before
            first, end = (
                np.clip(-((starts - n) // axis.dilate), 0, axis.kernel) for n in (low, high)
            )
            counts.append(end - first)
        return np.asarray(functools.reduce(np.multiply.outer, counts))

    def divisors(self, x: Shape, windows: Sequence[Data] | None = None) -> Data:
        if self.pool_type != "avg":
            return np.array(1)
        counts = self.cell_counts(x, windows, with_padding=self.count_include_pad)
        return np.asarray(np.maximum(counts, 1))

    def infer(self, x: Spec) -> Spec:
        dtype = dtypes.real(x)
        if self.pool_type != "max":
            dtype = Reduce("sum" if self.pool_type == "sum" else "mean").infer(x).dtype
        return Spec(self.geometry(x.shape)[1], dtype)

    def terms(self, x: Spec) -> int:
        # A cell costs a load and an addition, where a convolution's terms are mostly in registers.
        return 4 * math.prod(axis.kernel for axis in self.geometry(x.shape)[0])

    def keeps(self, qparams: QuantParams) -> bool:
        is_solid_maximum = (
            self.pool_type == "max" and self.window is not None and self.window.is_solid
        )
        # With a negative scale, the largest value is the least integer.
        return is_solid_maximum and min(qparams.scales) > 0

    def reference(self, x: Data) -> Data:
        if self.pool_type == "max":
            y = self._fold(np.maximum, x, -np.inf if x.dtype.kind == "f" else _lowest(x.dtype))
            return np.where(self.cell_counts(x.shape) == 0, _lowest(x.dtype), y)
        if self.pool_type == "lp":
            return np.asarray(self._fold(np.add, x**self.p, 0) ** (1 / self.p))
        y = self._fold(np.add, x, 0)
        return y if self.pool_type == "sum" else y / self.divisors(x.shape).astype(x.dtype)

    def _fold(self, function: np.ufunc, x: Data, start: Any) -> Data:
        axes, shape = self.geometry(x.shape)
        if self.window is None:
            return np.asarray(function.reduce(x, tuple(range(2, x.ndim)), keepdims=True))
        y = np.full(shape, start, x.dtype)
        for tap in taps(axes, x.shape[2:], shape[2:]):
            function(y[tap.windows], x[tap.cells], out=y[tap.windows])
        return y

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        return [apply(PoolingGradient(self), call.inputs[0], dy)]


@immutable
class PoolingGradient(Op):
    name = "pooling_gradient"

    forward: Pooling

    def infer(self, x: Spec, dy: Spec) -> Spec:
        return Spec(x.shape, dtypes.promoted(x, dy))

    def terms(self, x: Spec, dy: Spec) -> int:
        return -(-self.forward.terms(x) * dy.size // max(x.size, 1))

    def reference(self, x: Data, dy: Data) -> Data:
        op = self.forward
        y, dx = op.reference(x), np.zeros_like(x)
        unclaimed = np.ones(y.shape, bool)
        if op.pool_type == "lp":
            dy = np.where(y == 0, 0, dy * y ** (1 - op.p))
        dy = dy / op.divisors(x.shape).astype(x.dtype)
        for tap in taps(op.geometry(x.shape)[0], x.shape[2:], y.shape[2:]):
            part = dy[tap.windows]
            if op.pool_type == "max":  # the first of equal cells takes it all
                wins = unclaimed[tap.windows] & (x[tap.cells] == y[tap.windows])
                unclaimed[tap.windows] &= ~wins
                part = np.where(wins, part, 0)
            elif op.pool_type == "lp":
                part = part * x[tap.cells] ** (op.p - 1)
            dx[tap.cells] += part
        return dx


def _lowest(dtype: DType) -> Any:
    if dtype.kind == "b":
        return False
    return np.finfo(dtype).min if dtype.kind == "f" else np.iinfo(dtype).min


def _parse(*arguments: object) -> Pooling:
    pool_type, *sizes, convention, count_include_pad, global_pool, p = arguments
    window = Window.parse(*sizes)
    return Pooling(
        choice("pool_type", pool_type, ("max", "avg", "sum", "lp")),
        None if flag("global_pool", global_pool) else window,
        choice("convention", convention, ("valid", "full", "ceil")),
        flag("count_include_pad", count_include_pad),
        positive("p", p),
    )


def pooling(
    x: Any,
    pool_type: str = "max",
    *,
    kernel: Sizes | None = None,
    stride: Sizes = 1,
    dilate: Sizes = 1,
    pad: PadArgument = 0,
    convention: str = "valid",
    count_include_pad: bool = True,
    global_pool: bool = False,
    p: float = 2,
    out: Any = None,
    req: str = "write",
) -> Tensor:
    """The "max", "avg", "sum" or "lp" norm of each window, over 1, 2 or 3 spatial axes.

    `convention` rounds the result's size: "valid" down, "full" up as MXNet does, and "ceil" up as
    PyTorch and ONNX do. `global_pool` takes each whole channel, and ignores the window.
    """
    window = kernel, stride, dilate, pad
    parameters = pool_type, *window, convention, count_include_pad, global_pool, p
    return call("pooling", _parse, (x,), parameters, out, req)
