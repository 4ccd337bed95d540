"""Pooling, and its gradient."""

import functools
import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._ir import dtypes
from .._ir.dispatch import apply, call
from .._ir.guards import provably
from .._ir.op import FLOAT32, Call, Data, DType, Gradients, Op, Shape, Spec, Tensor
from .._ir.quantization import QuantParams
from .._kernels.elementwise import combine
from .._native import primitives
from .._native.errors import Declined, ShapeError
from .._native.index_map import padded
from .._native.kernel import Primitive, Role
from .._native.layout import Desc, channels_last, packed
from .._native.routines import MaxPoolRoutine
from .._plan.builder import Builder
from .._plan.emitter import first_accepted, layouts
from .._plan.steps import Value
from .arguments import choice, flag, has_empty_axis, positive
from .borders import Borders, Factors, scaled
from .reduce import Reduce
from .window import Axes, Axis, PadArgument, Sizes, Window, require_modest, require_spatial, taps

_MOST_TAPS = 64


@dataclass(frozen=True)
class Pooling(Op):
    name = "pooling"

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

    def borders(self, x: Shape) -> list[Borders]:
        axes, shape = self.geometry(x)
        return list(map(Borders.of, axes, x[2:], shape[2:]))

    def cell_counts(self, x: Shape, *, with_padding: bool = False, sampled: bool = False) -> Data:
        """How many cells each window holds, or each of the borders' samples. No overhang counts."""
        counts = []
        for axis, size, borders in zip(self.geometry(x)[0], x[2:], self.borders(x)):
            low, high = (-axis.before, size + axis.after) if with_padding else (0, size)
            positions = borders.samples() if sampled else np.arange(borders.total)
            starts = positions * axis.stride - axis.before
            first, end = (
                np.clip(-((starts - n) // axis.dilate), 0, axis.kernel) for n in (low, high)
            )
            counts.append(end - first)
        return np.asarray(functools.reduce(np.multiply.outer, counts))

    def divisors(self, x: Shape, *, sampled: bool = False) -> Data:
        if self.pool_type != "avg":
            return np.array(1)
        counts = self.cell_counts(x, with_padding=self.count_include_pad, sampled=sampled)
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
        return (
            is_solid_maximum and min(qparams.scales) > 0
        )  # or the largest value is the least byte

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

    def lower(self, plan: Builder, x: Value) -> Value:
        if self.window is None and self.pool_type != "lp":
            kind = "mean" if self.pool_type == "avg" else self.pool_type
            return Reduce(kind, tuple(range(2, x.ndim)), True).lower(plan, x)
        algorithm, axes, factors = self.native_form(x.shape)
        # oneDNN's vectors run across channels, and for a dilation it has only its reference kernel.
        if (x.desc.is_default and x.shape[1] <= 8) or any(axis.dilate > 1 for axis in axes):
            with suppress(Declined):
                return self._tap_by_tap(plan, x, axes)
        if self.pool_type == "max" and dtypes.is_floating(x.dtype):
            return self._maximum(plan, x, axes)
        primitive = first_accepted(
            layouts(x), lambda src: self.describe(plan, src, algorithm, axes)
        )
        return scaled(plan, plan.emit(primitive, {Role.SRC: x}), factors)

    def _maximum(self, plan: Builder, x: Value, axes: Axes) -> Value:
        """oneDNN's would drop a NaN, and give a finite number for a window of -inf."""
        blocks = x.desc.blocks if [axis for axis, _ in x.desc.blocks] == [1] else ()
        source, target = (
            packed(shape, x.dtype, None, blocks) if blocks else channels_last(shape, x.dtype)
            for shape in (x.shape, self.geometry(x.shape)[1])
        )
        channels = blocks[0][1] if blocks else x.shape[1]
        y = plan.new(target)
        routine = MaxPoolRoutine(source, target, channels, tuple(axis[:4] for axis in axes))
        plan.add(routine, [plan.convert(x, source)], [y])
        return y

    def _tap_by_tap(self, plan: Builder, x: Value, axes: Axes) -> Value:
        """Pads `x`, then combines shifted views of it, along one axis after another."""
        if x.dtype != FLOAT32:
            raise Declined(f"mxdnn's own kernel does not take {x.dtype}")
        sizes, counts = x.shape[2:], self.geometry(x.shape)[1][2:]
        spans = [(n - 1) * axis.stride + axis.reach for axis, n in zip(axes, counts)]
        if sum(a.kernel for a in axes) > _MOST_TAPS or math.prod(spans) > 16 * math.prod(sizes):
            raise Declined("the window is too large to take tap by tap")
        kind, fill = ("maximum", -np.inf) if self.pool_type == "max" else ("add", 0)
        maps = [
            padded(min(size, span - axis.before), axis.before, max(span - axis.before - size, 0))
            for axis, size, span in zip(axes, sizes, spans)
        ]
        y = plan.unblocked(x)
        if any(axis.before or span > size for axis, size, span in zip(axes, sizes, spans)):
            y = plan.remap(y, [*map(range, x.shape[:2]), *maps], fill)
        for position, (axis, count) in enumerate(zip(axes, counts), 2):
            whole, views = list(map(range, y.shape)), []
            for start in range(0, axis.reach, axis.dilate):
                whole[position] = range(start, start + count * axis.stride, axis.stride)
                views.append(plan.index(y, whole))
            y = functools.reduce(functools.partial(combine, plan, kind), views)
        if self.pool_type != "avg":
            return y
        factors = Factors(self.borders(x.shape), 1 / self.divisors(x.shape, sampled=True))
        return scaled(plan, y, factors)

    def native_form(self, x: Shape) -> tuple[str, Axes, Factors | None]:
        """oneDNN's algorithm and window, and what to multiply its results by."""
        if self.pool_type == "lp":
            raise Declined("oneDNN has no lp pooling")
        axes, shape = self.geometry(x)
        require_modest(axes)
        axes = tuple(
            axis._replace(after=max(axis.after + axis.extent(positions) - size, 0))
            for axis, size, positions in zip(axes, x[2:], shape[2:])
        )
        counts = self.cell_counts(x, sampled=True)
        if not counts.all() or any(max(axis.before, axis.after) >= axis.reach for axis in axes):
            raise Declined("oneDNN does not pool a window that holds no cell of the input")
        if self.pool_type == "max":
            return "pool_max", axes, None
        divisors = self.divisors(x, sampled=True)
        if (divisors == math.prod(axis.kernel for axis in axes)).all():
            return "pool_avg_with_padding", axes, None
        factors = Factors(self.borders(x), counts / divisors)
        return "pool_avg", axes, None if (divisors == counts).all() else factors

    def describe(
        self, plan: Builder, src: Desc, algorithm: str, axes: Axes, training: bool = False
    ) -> Primitive:
        if any(axis.dilate > size for axis, size in zip(axes, src.shape[2:])):
            raise Declined("oneDNN does not take a dilation beyond the size of the input")
        dst = src.like(self.geometry(src.shape)[1])
        primitive = plan.primitive(primitives.pooling, algorithm, src, dst, axes, (), training)
        if primitive.impl.startswith("simple_nchw") and src != channels_last(src.shape, src.dtype):
            raise Declined(f"{primitive.impl} is slower than a change of layout")
        return primitive

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        return [apply(PoolingGradient(self), call.inputs[0], dy)]


@dataclass(frozen=True)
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

    def lower(self, plan: Builder, x: Value, dy: Value) -> Value:
        algorithm, axes, factors = self.forward.native_form(x.shape)

        def describe(src: Desc) -> tuple[Primitive, Primitive]:
            forward = self.forward.describe(plan, src, algorithm, axes, training=True)
            dst = src.like(dy.shape)
            return forward, plan.primitive(
                primitives.pooling_backward, algorithm, src, dst, axes, forward
            )

        forward, backward = first_accepted(layouts(x), describe)
        winners = None
        if algorithm == "pool_max":
            # oneDNN may spoil a workspace by using it, so each backward pass makes its own.
            _, winners = plan.emit_all(forward, {Role.SRC: x}, [Role.DST, Role.WORKSPACE])
        reads = {Role.DIFF_DST: scaled(plan, dy, factors), Role.WORKSPACE: winners}
        return plan.emit_all(backward, reads, [Role.DIFF_SRC])[0]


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
