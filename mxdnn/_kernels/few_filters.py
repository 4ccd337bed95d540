"""Convolutions with too few filters to fill a vector, as ones that give several pixels at once."""

import functools

import numpy as np

from .._ir.op import FLOAT32, Data
from .._native.cpu_info import CPU
from .._native.index_map import padded
from .._native.kernel import HostKernel
from .._native.layout import channels_last, packed
from .._ops.window import Axis
from .._plan.builder import Builder
from .._plan.steps import Value
from . import gemm, winograd_cost
from .operands import ConvolutionProblem
from .registry import kernel, select

_LEAST_GAIN, _FEWEST_GROUPS = 1.5, 4
_AHEAD_OF_WINOGRAD = 0.01  # which may still take the wider problem


def _supports(problem: ConvolutionProblem) -> bool:
    """Its zero weights spread a NaN to neighbours, so it is off wherever Winograd's method is."""
    operands, groups, axes, shape, is_transposed = problem
    pixels, across = CPU.lanes // shape[1], axes[-1]
    if pixels < 2 or groups > 1 or is_transposed or across.dilate > 1:
        return False
    gain = pixels * across.kernel / (across.kernel + (pixels - 1) * across.stride)
    fits = shape[-1] >= _FEWEST_GROUPS * pixels and not (operands.addend and shape[-1] % pixels)
    return gain >= _LEAST_GAIN and fits and gemm.takes(operands) and winograd_cost.is_allowed()


@kernel(ConvolutionProblem, supports=_supports, cost=_AHEAD_OF_WINOGRAD, own=True)
def several_pixels(plan: Builder, problem: ConvolutionProblem) -> Value:
    """Each pixel of a group has its own copy of the filters, shifted along the last axis."""
    operands, _, (*others, across), shape, _ = problem
    x, (filters, channels, *window, _) = operands.x, operands.weight.shape
    pixels = CPU.lanes // filters
    count, hop = -(-shape[-1] // pixels), pixels * across.stride
    reach = across.kernel + hop - across.stride
    wide = Axis(
        reach, hop, 1, across.before, (count - 1) * hop + reach - across.before - x.shape[-1]
    )
    # With the input in groups too, the stride is 1, as Winograd's method needs.
    taps, grouping = -(-reach // hop), hop if reach > 2 * hop and channels * hop >= CPU.lanes else 1
    if grouping > 1:
        length = (count + taps - 1) * hop
        kept = max(min(x.shape[-1], length - across.before), 0)
        cells = padded(kept, min(across.before, length), max(length - across.before - kept, 0))
        x = plan.remap(gemm.with_channels_last(plan, x), [*map(range, x.shape[:-1]), cells])
        x, wide = _regrouped(plan, x, channels * hop), Axis(taps)

    shifting = functools.partial(_shifted_copies, across.stride, grouping)
    shifts = HostKernel(shifting, ("shifted copies", across.stride, grouping), "constant")
    copies = packed((pixels * filters, x.shape[1], *window, wide.kernel), FLOAT32)
    operands = operands._replace(
        x=x,
        weight=plan.packed_by(shifts, [plan.default(operands.weight)], copies),
        bias=operands.bias
        and plan.reshape(plan.broadcast(operands.bias, (pixels, filters)), (pixels * filters,)),
        addend=operands.addend and _regrouped(plan, operands.addend, pixels * filters),
    )
    grouped = shape[0], pixels * filters, *shape[2:-1], count
    y = _regrouped(
        plan,
        select(plan, ConvolutionProblem(operands, 1, (*others, wide), grouped, False)),
        filters,
    )
    return y if y.shape == shape else plan.index(y, list(map(range, shape)))


def _regrouped(plan: Builder, x: Value, channels: int) -> Value:
    """The same lines, cut into pixels of this many channels."""
    shape = x.shape[0], channels, *x.shape[2:-1], x.shape[-1] * x.shape[1] // channels
    return plan.convert(x, channels_last(*x.spec))._replace(desc=channels_last(shape, FLOAT32))


def _shifted_copies(stride: int, grouping: int, inputs: list[Data], outputs: list[Data]) -> None:
    (weight,), (target,) = inputs, outputs
    target[...] = 0
    target = target.reshape(-1, len(weight), grouping, *weight.shape[1:-1], target.shape[-1])
    for pixel, copy in enumerate(target):
        cells = pixel * stride + np.arange(weight.shape[-1])
        copy[:, cells % grouping, ..., cells // grouping] = np.moveaxis(weight, -1, 0)
