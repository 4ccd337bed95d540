"""Matrix products, convolutions and deconvolutions in float32, on mxdnn's GEMM."""

import functools
import math
from typing import Literal, NamedTuple

import numpy as np

from .._ir.op import FLOAT32, Data, Shape
from .._native.cpu_info import CPU
from .._native.gemm import MOST_SCALED_TAPS, Gemm, Packing, has_channels_last
from .._native.kernel import HostKernel, Kernel
from .._native.layout import Desc, channels_last, packed
from .._native.post_ops import KernelEpilogue, float_epilogue
from .._ops.window import Axes, Axis
from .._plan.builder import Builder
from .._plan.steps import Value
from . import winograd_cost
from .operands import ConvolutionProblem, Operands, ProductProblem
from .registry import PREFERRED, kernel

_MOST_TAPS = 4096  # a worker lists where each one lies
_FEWEST_FILTERS_IN_A_GROUP = 8
# What scaling adds, in multiply-adds of floats.
_PER_ROW, _PER_ELEMENT, _PER_GATHERED_ELEMENT, _PER_RESULT = 600, 10, 16, 3

Product = Literal["floats", "paired", "int16", "int8"]
# Pairing reaches 1.3 on a core of its own, but only 1.06 beside a busy hyperthread.
_SPEEDS = {"paired": 1.12, "int16": 2}


class PackedWeights(NamedTuple):
    packing: Packing
    values: list[Value]
    """The weights, then any bias."""

    @classmethod
    def of(
        cls,
        plan: Builder,
        weight: Value,
        bias: Value | None,
        product: Product,
        groups: int = 1,
        *,
        scales: Value | None = None,
    ) -> "PackedWeights":
        """From (filters, channels, *window) weights in any layout. Bytes come with `scales`."""
        filters, channels, *window = weight.shape
        shape = groups, filters // groups, channels, math.prod(window)
        weight = plan.reshape(plan.unblocked(weight), shape)
        packing = _packing(weight.desc, product)
        sources = [weight] if scales is None else [weight, plan.default(scales)]
        values = [plan.packed_by(packing, sources, packing.result)]
        return cls(packing, values if bias is None else [*values, plan.default(bias)])

    def gemm(
        self,
        axes: Axes,
        x: Desc,
        result: Desc,
        addend: Value | None,
        epilogue: KernelEpilogue,
        workers: int,
        upsampling: Shape = (),
    ) -> Gemm:
        added, has_bias = addend.desc if addend else None, len(self.values) > 1
        return Gemm(self.packing, axes, x, result, added, has_bias, epilogue, workers, upsampling)


_packing = functools.lru_cache(1024)(Packing)


def takes(operands: Operands) -> bool:
    """Other weights would be packed on every call, and blocked data stays blocked on oneDNN."""
    return (
        operands.x.dtype == FLOAT32
        and operands.weight.is_constant
        and not operands.x.desc.is_blocked
        and float_epilogue(operands.post_ops) is not None
    )


def cost(product: Product, weight: Shape) -> float:
    """The time for a row, relative to that in plain floats."""
    if product == "floats":
        return 1
    filters, taps, depth = weight[0], math.prod(weight[2:]), math.prod(weight[1:])
    scaling = _PER_ROW + depth * (_PER_ELEMENT if taps == 1 else _PER_GATHERED_ELEMENT)
    return 1 / _SPEEDS[product] + (scaling / filters + _PER_RESULT) / depth


def fastest_product(
    weight: Shape, groups: int, allows_int16: bool, is_exact: bool = False
) -> Product:
    """It looks at the weights alone, so that a sample's result does not depend on its batch."""
    if groups > 1 or math.prod(weight[2:]) > MOST_SCALED_TAPS or is_exact:
        return "floats"
    can_pair = CPU.pairing_is_faster and winograd_cost.is_allowed()
    rival: Product = "int16" if allows_int16 else "paired" if can_pair else "floats"
    return rival if cost(rival, weight) < 1 else "floats"


def product_for(operands: Operands, weight: Shape, groups: int = 1) -> Product:
    return fastest_product(weight, groups, operands.allows_int16, operands.meets_ties)


def with_channels_last(plan: Builder, x: Value) -> Value:
    return x if has_channels_last(x.desc) else plan.convert(x, channels_last(*x.spec))


def run(
    plan: Builder,
    own: Kernel,
    reads: list[Value],
    addend: Value | None,
    result: Desc,
    scratch: Desc | None,
) -> Value:
    """For kernels that take `reads`, then any addend, which the result may overwrite."""
    writes = [plan.new(desc) for desc in (result, scratch) if desc is not None]
    step = plan.add(own, [*reads, addend] if addend else reads, writes)
    step.in_place = (len(reads),) if addend else ()
    return writes[0]


def multiply(
    plan: Builder,
    operands: Operands,
    weights: PackedWeights,
    axes: Axes,
    shape: Shape,
    upsampling: Shape = (),
) -> Value:
    x, result = with_channels_last(plan, operands.x), channels_last(shape, FLOAT32)
    if addend := operands.addend:
        addend = plan.convert(addend, result) if upsampling else with_channels_last(plan, addend)
    epilogue = float_epilogue(operands.post_ops)
    assert epilogue is not None
    gemm = weights.gemm(axes, x.desc, result, addend, epilogue, plan.threads(), upsampling)
    return run(plan, gemm, [x, *weights.values], addend, result, gemm.scratch)


@kernel(
    ProductProblem,
    supports=lambda problem: len(problem.shape) == 2 and takes(problem.operands),
    cost=PREFERRED,
    own=True,
)
def matrix_product(plan: Builder, problem: ProductProblem) -> Value:
    operands = problem.operands
    weight = plan.transpose(operands.weight, (1, 0))
    weights = PackedWeights.of(plan, weight, operands.bias, product_for(operands, weight.shape))
    return multiply(plan, operands, weights, (), problem.shape)


def suits_window(weight: Shape, groups: int) -> bool:
    fills_vectors = groups == 1 or weight[0] >= groups * _FEWEST_FILTERS_IN_A_GROUP
    return fills_vectors and math.prod(weight[2:]) <= _MOST_TAPS


def _suits_convolution(problem: ConvolutionProblem) -> bool:
    operands = problem.operands
    return (
        not problem.is_transposed
        and suits_window(operands.weight.shape, problem.groups)
        and takes(operands)
    )


@kernel(ConvolutionProblem, supports=_suits_convolution, cost=PREFERRED, own=True)
def convolution(plan: Builder, problem: ConvolutionProblem) -> Value:
    operands = problem.operands
    product = product_for(operands, operands.weight.shape, problem.groups)
    weights = PackedWeights.of(plan, operands.weight, operands.bias, product, problem.groups)
    return multiply(plan, operands, weights, problem.axes, problem.shape)


def _suits_deconvolution(problem: ConvolutionProblem) -> bool:
    operands, _, axes, shape, _ = problem
    if (
        not problem.is_transposed
        or problem.groups > 1
        or not suits_window(operands.weight.shape, 1)
    ):
        return False
    is_whole = all(a.before % a.stride == n % a.stride == 0 for a, n in zip(axes, shape[2:]))
    has_equal_phases = all(a.kernel % a.stride == 0 and a.dilate == 1 for a in axes)
    return has_equal_phases and (is_whole or not operands.addend) and takes(operands)


@kernel(ConvolutionProblem, supports=_suits_deconvolution, cost=PREFERRED, own=True)
def deconvolution(plan: Builder, problem: ConvolutionProblem) -> Value:
    """As a sub-pixel convolution: each phase of the stride has filters of its own."""
    operands, _, axes, shape, _ = problem
    strides, taps = tuple(a.stride for a in axes), [a.kernel // a.stride for a in axes]
    phases, (filters, channels) = math.prod(strides), operands.weight.shape[:2]
    rearranging = HostKernel(
        functools.partial(_by_phase, strides), ("by phase", strides), "constant"
    )
    by_phase = packed((phases * filters, channels, *taps), FLOAT32)
    weight = plan.packed_by(rearranging, [plan.default(operands.weight)], by_phase)
    bias = operands.bias and plan.broadcast(operands.bias, (phases, filters))
    product = product_for(operands, weight.shape)
    weights = PackedWeights.of(plan, weight, bias, product, phases // strides[-1])

    windows = tuple(Axis(n, before=n - 1 - a.before // a.stride) for a, n in zip(axes, taps))
    kept = [range(a.before % a.stride, a.before % a.stride + n) for a, n in zip(axes, shape[2:])]
    sizes = (cells.stop + -cells.stop % stride for cells, stride in zip(kept, strides))
    y = multiply(plan, operands, weights, windows, (*shape[:2], *sizes), strides)
    return y if y.shape == shape else plan.index(y, [*map(range, shape[:2]), *kept])


def _by_phase(strides: Shape, inputs: list[Data], outputs: list[Data]) -> None:
    """Tap t of phase p is the kernel's cell p + t * stride, and the taps run backwards."""
    (weight,), (target,) = inputs, outputs
    target = target.reshape(*strides, *weight.shape[:2], *target.shape[2:])
    for phase in np.ndindex(strides):
        cells = [slice(p - stride, None, -stride) for p, stride in zip(phase, strides)]
        target[phase] = weight[:, :, *cells]
