"""Batch, instance and group norm, accurate at any size and with any epilogue."""

from .._native.errors import Declined
from .._native.layout import channels_last
from .._native.normalize import GroupNormRoutine, NormalizeRoutine
from .._native.post_ops import Eltwise, KernelEpilogue, float_epilogue
from .._ops.arguments import all_but
from .._ops.batch_norm import BatchNorm, BatchNormTraining
from .._ops.instance_norm import InstanceNorm
from .._ops.layer_norm import GroupNorm
from .._plan.builder import Builder
from .._plan.steps import Value
from .elementwise import binary
from .epilogue import NO_EPILOGUE, Epilogue
from .onednn.eltwise import eltwise
from .reduce import moments
from .registry import FALLBACK, PREFERRED, kernel


@kernel(BatchNorm, supports=lambda op, x, *_: not x.desc.is_blocked, cost=PREFERRED, own=True)
def batch_norm(
    plan: Builder, op: BatchNorm, x: Value, *vectors: Value, epilogue: Epilogue = NO_EPILOGUE
) -> Value:
    fused, x, (gamma, beta, mean, var) = _fused(epilogue), plan.dense(x), map(plan.default, vectors)
    scale, y = _over_deviation(plan, gamma, var, op.eps), plan.new(x.desc)
    routine = NormalizeRoutine(x.desc, op.axis % x.ndim, fused)
    plan.add(routine, [x, mean, scale, beta], [y]).in_place = (0,)
    return y


def _fused(epilogue: Epilogue) -> KernelEpilogue:
    if (fused := float_epilogue(epilogue.post_ops)) is None:
        raise Declined("mxdnn's own kernels do not fuse these stages")
    return fused


@kernel(BatchNormTraining, cost=FALLBACK)
def batch_norm_training(
    plan: Builder, op: BatchNormTraining, x: Value, gamma: Value, beta: Value, *stored: Value
) -> tuple[Value, ...]:
    others = all_but(op.norm.axis % x.ndim, x.ndim)
    mean, var = (plan.reshape(v, (v.size,)) for v in moments(plan, x, others))
    return plan.lower(op.norm, x, gamma, beta, mean, var), mean, var


def _is_by_channel(op: InstanceNorm | GroupNorm, x: Value, *vectors: Value) -> bool:
    return [vector.shape for vector in vectors] == [x.shape[1:2]] * 2


def _cost_of_groups(op: InstanceNorm | GroupNorm, x: Value, *vectors: Value) -> float:
    return FALLBACK * PREFERRED if x.desc.is_blocked else PREFERRED


@kernel(InstanceNorm, GroupNorm, supports=_is_by_channel, cost=_cost_of_groups, own=True)
def group_norm(
    plan: Builder,
    op: InstanceNorm | GroupNorm,
    x: Value,
    *vectors: Value,
    epilogue: Epilogue = NO_EPILOGUE,
) -> Value:
    x = plan.unblocked(x)
    x = plan.convert(x, channels_last(*x.spec)) if x.desc.order[-1] == 1 else plan.default(x)
    groups = op.groups if isinstance(op, GroupNorm) else x.shape[1]
    routine, y = GroupNormRoutine(x.desc, groups, op.eps, _fused(epilogue)), plan.new(x.desc)
    addend = [plan.convert(epilogue.addend, x.desc)] if epilogue.addend else []
    reads = [x, *map(plan.default, vectors), *addend]
    plan.add(routine, reads, [y, plan.new(routine.scratch)]).in_place = 0, 3
    return y


def _over_deviation(plan: Builder, gamma: Value, var: Value, eps: float) -> Value:
    deviation = eltwise(plan, var, Eltwise("linear", 1, eps), Eltwise("sqrt"))
    return binary(plan, "divide", gamma, deviation)
