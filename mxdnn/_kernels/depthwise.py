"""Depthwise convolution in float32, alone or together with the convolutions on either side."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._ir.op import FLOAT32, Data, Shape
from .._native.cpu_info import CPU
from .._native.errors import Declined
from .._native.gemm import MOST_DEPTHWISE_LINES, Depthwise, Gemm
from .._native.kernel import HostKernel
from .._native.layout import channels_last, packed
from .._native.post_ops import KernelEpilogue, float_epilogue
from .._ops.convolution import Convolution
from .._ops.depth_first import DepthFirst
from .._ops.fused import Fused
from .._ops.window import Axes, Axis
from .._plan.builder import Builder
from .._plan.steps import Value
from . import gemm
from .fused import post_ops_of_stages
from .operands import ConvolutionProblem
from .registry import PREFERRED, kernel

_TASK_ELEMENTS = 8192
_BAND_PIXELS = 96  # enough to repay reading the products' weights
_FEWEST_LINES = 3  # for each line that two workers both compute


def _is_depthwise(weight: Shape, groups: int, multiplier: int = 1) -> bool:
    fits = len(weight) == 3 or (len(weight) == 4 and weight[2] <= MOST_DEPTHWISE_LINES)
    return groups > 1 and weight[:2] == (groups * multiplier, 1) and fits


def _supports(problem: ConvolutionProblem) -> bool:
    operands = problem.operands
    return (
        not problem.is_transposed
        and _is_depthwise(operands.weight.shape, problem.groups, problem.shape[1] // problem.groups)
        and not gemm.suits_window(operands.weight.shape, problem.groups)
        and gemm.takes(operands)
    )


@kernel(ConvolutionProblem, supports=_supports, cost=PREFERRED, own=True)
def alone(plan: Builder, problem: ConvolutionProblem) -> Value:
    operands, _, axes, shape, _ = problem
    x, result = gemm.with_channels_last(plan, operands.x), channels_last(shape, FLOAT32)
    if x.shape[1] < shape[1]:  # each filter gets a copy of its channel
        maps: list[ArrayLike] = list(map(range, x.shape))
        maps[1] = np.arange(shape[1]) // (shape[1] // x.shape[1])
        x = gemm.with_channels_last(plan, plan.remap(x, maps))
    addend = operands.addend and gemm.with_channels_last(plan, operands.addend)
    epilogue, band = float_epilogue(operands.post_ops), -(-_TASK_ELEMENTS // (shape[1] * shape[-1]))
    assert epilogue is not None
    added = addend.desc if addend else None
    routine = Depthwise(axes, x.desc, result, added, epilogue, band, plan.threads())
    reads = [x, _packed(plan, operands.weight, operands.bias)]
    return gemm.run(plan, routine, reads, addend, result, routine.scratch)


def _packed(plan: Builder, weight: Value, bias: Value | None) -> Value:
    channels, _, *window = weight.shape
    desc = packed((-(-channels // CPU.lanes), 1 + math.prod(window), CPU.lanes), FLOAT32)
    return plan.packed_by(_PACKING, [plan.default(x) for x in (weight, bias) if x], desc)


def _pack(inputs: list[Data], outputs: list[Data]) -> None:
    (weight, *bias), (target,) = inputs, outputs
    vectors, lanes = divmod(np.arange(len(weight)), CPU.lanes)
    target[...] = 0
    target[vectors, 0, lanes] = bias[0] if bias else 0
    target[vectors, 1:, lanes] = weight.reshape(len(weight), -1)


_PACKING = HostKernel(_pack, "depthwise packing", "constant")


class _Layer(NamedTuple):
    groups: int
    axes: Axes
    source: Shape
    result: Shape
    weight: Value
    bias: Value | None
    addend: Value | None
    epilogue: KernelEpilogue

    @classmethod
    def of(cls, link: Fused, source: Shape, own: list[Value]) -> "_Layer":
        assert isinstance(link.head, Convolution)
        addend = own.pop() if link.has_addend else None
        weight, bias = own[0], own[1] if len(own) > 1 else None
        axes, result = link.head.geometry(source, weight.shape)
        epilogue = float_epilogue(post_ops_of_stages(link))
        if epilogue is None or (addend and addend.shape != result):
            raise Declined("mxdnn's own kernels do not fuse these stages")
        return cls(link.head.groups, axes, source, result, weight, bias, addend, epilogue)

    def as_product(
        self, plan: Builder, x: Value | None, addend: Value | None
    ) -> tuple[Gemm, list[Value]]:
        if not gemm.suits_window(self.weight.shape, self.groups):
            raise Declined("a neighbour does not suit the GEMM")
        product = gemm.fastest_product(self.weight.shape, self.groups, plan.allows_int16)
        weights = gemm.PackedWeights.of(plan, self.weight, self.bias, product, self.groups)
        source = x.desc if x else channels_last(self.source, FLOAT32)
        result = channels_last(self.result, FLOAT32)
        return weights.gemm(self.axes, source, result, addend, self.epilogue, 1), weights.values


def _is_float32(op: DepthFirst, x: Value, *others: Value) -> bool:
    are_constant = all(v.is_constant for v in others[: len(others) - op.links[-1].has_addend])
    return (
        are_constant and not x.desc.is_blocked and not any(link.result_qparams for link in op.links)
    )


@kernel(DepthFirst, supports=_is_float32, cost=PREFERRED**2, own=True)
def with_neighbours(plan: Builder, op: DepthFirst, x: Value, *others: Value) -> Value:
    if any(map(plan.precision.source, others)):
        raise Declined("the weights are in low precision")
    layers: list[_Layer] = []
    for link, own in op.parts(others):
        layers.append(_Layer.of(link, layers[-1].result if layers else x.shape, list(own)))
    middle = int(not _is_depthwise(layers[0].weight.shape, layers[0].groups))
    conv, last, workers = layers[middle], layers[-1], plan.threads()
    if not _is_depthwise(conv.weight.shape, conv.groups):
        raise Declined("the layer in the middle has several filters for each channel")
    if conv is not last and any(axis != Axis(1) for axis in last.axes):
        raise Declined("the last layer is strided or padded")
    # On its own, a first layer with a window may get a kernel that rounds otherwise. In int16 the
    # batch must have no say in that.
    ignores_batch = plan.allows_int16 and middle and math.prod(layers[0].weight.shape[2:]) > 1
    if not _can_be_shared(conv, 1 if ignores_batch else x.shape[0], workers):
        raise Declined("the images are too small to share out by lines")

    x = gemm.with_channels_last(plan, x)
    addend = last.addend and gemm.with_channels_last(plan, last.addend)
    before, first = layers[0].as_product(plan, x, None) if middle else (None, [])
    after, final = (None, []) if conv is last else last.as_product(plan, None, addend)
    routine = Depthwise(
        conv.axes,
        channels_last(conv.source, FLOAT32) if before else x.desc,
        channels_last(conv.result, FLOAT32),
        addend.desc if addend and not after else None,
        conv.epilogue,
        _band(conv, workers),
        workers,
        before,
        after,
    )
    reads = [x, *first, _packed(plan, conv.weight, conv.bias), *final]
    result = channels_last(last.result, FLOAT32)
    return gemm.run(plan, routine, reads, addend, result, routine.scratch)


def _can_be_shared(conv: _Layer, images: int, workers: int) -> bool:
    down = conv.axes[0]
    shared = (down.reach - down.stride) / down.stride
    return workers == 1 or images * conv.result[2] >= workers * max(shared * _FEWEST_LINES, 4)


def _band(conv: _Layer, workers: int) -> int:
    batch, _, height, width = conv.result
    bands = -(-height * width // _BAND_PIXELS)
    while batch * bands % workers and bands < height:
        bands += 1
    return -(-height // bands)
