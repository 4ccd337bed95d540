"""Batch norm with stored statistics, and norms over more values than oneDNN sums accurately."""

import math

from .._native.post_ops import Eltwise, KernelEpilogue
from .._native.routines import NormalizeRoutine
from .._ops.arguments import all_but
from .._ops.batch_norm import BatchNorm, BatchNormTraining
from .._ops.instance_norm import InstanceNorm
from .._plan.builder import Builder
from .._plan.steps import Value
from .elementwise import binary
from .epilogue import NO_EPILOGUE, Epilogue
from .onednn.eltwise import eltwise
from .onednn.normalization import require_at_most_relu
from .reduce import moments
from .registry import FALLBACK, PREFERRED, kernel


@kernel(BatchNorm, supports=lambda op, x, *_: not x.desc.is_blocked, cost=PREFERRED, own=True)
def batch_norm(
    plan: Builder, op: BatchNorm, x: Value, *vectors: Value, epilogue: Epilogue = NO_EPILOGUE
) -> Value:
    require_at_most_relu(epilogue)
    x, (gamma, beta, mean, var) = plan.dense(x), map(plan.default, vectors)
    scale = _over_deviation(plan, gamma, var, op.eps)
    sizes = [x.shape[axis] for axis in x.desc.order]
    at = x.desc.order.index(op.axis % x.ndim)
    shape = math.prod(sizes[:at]), sizes[at], math.prod(sizes[at + 1 :])
    routine, y = NormalizeRoutine(shape, KernelEpilogue.of(epilogue.post_ops)), plan.new(x.desc)
    plan.add(routine, [x, mean, scale, beta], [y]).in_place = (0,)
    return y


@kernel(BatchNormTraining, cost=FALLBACK)
def batch_norm_training(
    plan: Builder, op: BatchNormTraining, x: Value, gamma: Value, beta: Value, *stored: Value
) -> tuple[Value, ...]:
    others = all_but(op.norm.axis % x.ndim, x.ndim)
    mean, var = (plan.reshape(v, (v.size,)) for v in moments(plan, x, others))
    return plan.lower(op.norm, x, gamma, beta, mean, var), mean, var


@kernel(InstanceNorm, cost=FALLBACK)
def instance_norm(plan: Builder, op: InstanceNorm, x: Value, *vectors: Value) -> Value:
    channels = (1, x.shape[1]) + (1,) * (x.ndim - 2)
    gamma, beta = (plan.reshape(vector, channels) for vector in vectors)
    mean, var = moments(plan, x, tuple(range(2, x.ndim)))
    scale = _over_deviation(plan, gamma, var, op.eps)
    scaled = binary(plan, "multiply", binary(plan, "subtract", x, mean), scale)
    return binary(plan, "add", scaled, beta)


def _over_deviation(plan: Builder, gamma: Value, var: Value, eps: float) -> Value:
    deviation = eltwise(plan, var, Eltwise("linear", 1, eps), Eltwise("sqrt"))
    return binary(plan, "divide", gamma, deviation)
