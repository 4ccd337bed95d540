"""What convolution, deconvolution and their gradients share, on both paths."""

from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np

from .._ir.op import Data, DType, Shape
from .._native.errors import Declined
from .._native.index_map import padded
from .._native.kernel import Primitive
from .._native.layout import Desc, channels_last, unspecified
from .._plan.builder import Builder
from .._plan.emitter import first_accepted
from .._plan.steps import Value
from .arguments import along
from .window import Axes

Arrangement = Callable[[Shape, DType], Desc]


def grouped(shape: Shape, groups: int) -> Shape:
    return (groups, shape[0] // groups, *shape[1:])


def onednn_grouped(shape: Shape, groups: int) -> Shape:
    return shape if groups == 1 else grouped(shape, groups)


def start_from(bias: Data | None, shape: Shape, dtype: DType) -> Data:
    result = np.zeros(shape, dtype)
    if bias is not None:
        result += bias.reshape(along(1, len(shape)))
    return result


def mix_channels(matrices: Data, x: Data) -> Data:
    """Multiplies each group of `x`'s channels by its own matrix, out by in."""
    groups, rows, columns = matrices.shape
    batch, _, *sizes = x.shape
    cells = x.reshape(batch, groups, columns, np.prod(sizes))
    mixed = matrices * cells if columns == 1 else np.ascontiguousarray(matrices) @ cells
    return np.asarray(mixed.reshape(batch, groups * rows, *sizes))


def without_wide_padding(plan: Builder, x: Value, axes: Axes, zero: int = 0) -> tuple[Value, Axes]:
    """Makes the padding real where a window could lie wholly in it, which kernels mishandle."""
    if all(max(axis.before, axis.after) < axis.reach for axis in axes):
        return x, axes
    if any(axis.before + axis.after > 4 * size + 64 for axis, size in zip(axes, x.shape[2:])):
        raise Declined("the padding is far larger than the input")
    widths = [(0, 0), (0, 0), *((axis.before, axis.after) for axis in axes)]
    maps = [padded(n, *width) for n, width in zip(x.shape, widths)]
    return plan.remap(x, maps, zero), tuple(axis._replace(before=0, after=0) for axis in axes)


def arrangements(x: Value) -> list[Arrangement]:
    """Layouts to try for the data: blocked data stays so, and the rest goes channels-last."""
    own: list[Arrangement] = [x.desc.like] if [axis for axis, _ in x.desc.blocks] == [1] else []
    return [*own, channels_last, unspecified]


def fastest(
    choices: Iterable[Arrangement], describe: Callable[[Arrangement], Primitive]
) -> Primitive:
    """The first direct kernel, or else one that unfolds its input for a matrix product."""
    choices = list(choices)
    for arrange in choices:
        with suppress(Declined):
            primitive = describe(arrange)
            if "gemm:" not in primitive.impl and "ref:" not in primitive.impl:
                return primitive
    return first_accepted(choices, describe)
