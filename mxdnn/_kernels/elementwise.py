"""Element-wise operators, alone or in chains, as programs for mxdnn's own kernel."""

import functools
from collections.abc import Sequence

import numpy as np

from .._ir import dtypes
from .._ir.op import FLOAT32, DType, Op, Spec, several
from .._native.elementwise import ElementwiseProgram, ElementwiseRoutine, can_follow
from .._native.keys import exact
from .._native.layout import Desc, packed
from .._native.routines import LayoutRoutine
from .._ops.add_n import AddN
from .._ops.bit_cast import BitCast
from .._ops.broadcast import broadcast_shape
from .._ops.chain import Chain
from .._ops.copy import Cast
from .._ops.elementwise import Elementwise
from .._ops.prelu import PRelu, per_channel
from .._plan.assembler import Assembler, single_call
from .._plan.builder import Builder
from .._plan.emitter import Task, dense_desc
from .._plan.steps import Value
from .layouts import preferred
from .registry import FALLBACK, PREFERRED, kernel

_TYPES = (FLOAT32, *map(np.dtype, np.typecodes["AllInteger"]))
_WORTH_REORDERING = 4096
"""A smaller input is read where it lies, in whatever order."""


def program_of(op: Op, types: tuple[DType, ...]) -> ElementwiseProgram:
    """For a chain, or an operator that can be a link of one. Raises Declined if there is none."""
    return _assembled(op, types, exact(op))


@functools.lru_cache(1024)
def _assembled(op: Op, types: tuple[DType, ...], _key: object) -> ElementwiseProgram:
    assembler = Assembler(types)

    def step(link: Op, sources: list[int]) -> int:
        given = [assembler.dtypes[x] for x in sources]
        dtype = several(link.infer(*(Spec((), each) for each in given)))[0].dtype
        if isinstance(link, Cast):
            return assembler.call(str(dtype), sources, dtype)
        assert isinstance(link, Elementwise)
        sources = list(map(assembler.cast, sources, link.operand_types(*given)))
        return assembler.call(link.kind, sources, dtype, link.parameters)

    inputs = list(range(len(types)))
    if isinstance(op, Chain):
        op.through(inputs, step)
    else:
        step(op, inputs)
    return assembler.finish()


@kernel(Elementwise, Chain, cost=PREFERRED, dtypes=_TYPES, own=True)
def in_one_pass(plan: Builder, op: Elementwise | Chain, *inputs: Value) -> Value:
    inputs = tuple(
        plan.precision.as_float32(x) if dtypes.is_bfloat16(x.dtype) else x for x in inputs
    )
    return run(plan, program_of(op, tuple(x.dtype for x in inputs)), inputs)


@kernel(Chain, cost=FALLBACK)
def link_by_link(plan: Builder, op: Chain, *inputs: Value) -> Value:
    return op.through(inputs, lambda link, values: plan.apply(link, *values))


@kernel(BitCast)
def bit_cast(plan: Builder, op: BitCast, x: Value) -> Value:
    x = plan.convert(x, x.desc.like())
    return x._replace(desc=x.desc.like(dtype=op.dtype))


@kernel(PRelu, cost=PREFERRED, own=True)
def prelu(plan: Builder, op: PRelu, x: Value, slope: Value) -> Value:
    return binary(plan, "prelu", x, plan.reshape(slope, per_channel(slope.size, x.ndim)))


@kernel(
    AddN,
    supports=lambda op, _, *others: op.scales is None and others,
    cost=PREFERRED,
    dtypes=_TYPES,
    own=True,
)
def running_sum(plan: Builder, op: AddN, *arrays: Value) -> Value:
    """Adding in place beats oneDNN's sum."""
    desc, add = dense_desc(preferred(arrays)), functools.partial(binary, plan, "add")
    return functools.reduce(add, (plan.convert(array, desc) for array in arrays))


def binary(plan: Builder, function: str, a: Value, b: Value) -> Value:
    """Arithmetic, or "prelu", on two arrays of one type."""
    return run(plan, single_call(function, a.dtype, b.dtype), (a, b))


def run(plan: Builder, program: ElementwiseProgram, inputs: Sequence[Value]) -> Value:
    """The result keeps the layout of the largest inputs. Views and broadcasts are read in place."""
    shape = functools.reduce(broadcast_shape, {x.shape for x in inputs})
    largest = max(x.size for x in inputs)
    model = preferred([x for x in inputs if x.size == largest]).desc
    if model.shape == shape:
        desc = model.like(dtype=program.dtypes[-1])
    else:
        desc = packed(shape, program.dtypes[-1], model.order if model.ndim == len(shape) else None)
    inputs = [x if x.desc == desc else _in_step_with(plan, x, desc) for x in inputs]
    y = plan.new(desc)
    routine = ElementwiseRoutine(program, [x.desc for x in inputs], desc)
    plan.add(routine, inputs, [y]).in_place = tuple(range(len(inputs)))
    if desc.has_padding:
        plan.add(LayoutRoutine("zero_padding", desc), [], [y], Task(""))
    return y


def _in_step_with(plan: Builder, x: Value, desc: Desc) -> Value:
    """`x` in a layout that the kernel reads well while it writes `desc`."""
    if x.size < _WORTH_REORDERING and can_follow(x.desc, desc):
        return x
    x = plan.reshape(x, (1,) * (desc.ndim - x.ndim) + x.shape)
    own, wanted = ([axis for axis in each.order if x.shape[axis] > 1] for each in (x.desc, desc))
    spans_blocks = [x.shape[axis] == desc.shape[axis] for axis, _ in desc.blocks]
    is_alike = own == wanted and (x.desc.is_blocked or not any(spans_blocks) or len(own) == 1)
    if is_alike and can_follow(x.desc, desc):
        return x
    if not any(spans_blocks):
        return plan.convert(x, packed(x.shape, x.dtype, desc.order))
    x = x if all(spans_blocks) else plan.broadcast(x, desc.shape)
    return plan.convert(x, desc.like(x.shape, x.dtype))
