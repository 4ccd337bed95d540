"""Batch, instance, group, layer and RMS normalisation, and batch normalisation's gradient."""

import math
from collections.abc import Callable

from ..._ir.op import Shape
from ..._native import primitives
from ..._native.errors import Declined
from ..._native.kernel import Role
from ..._native.layout import packed
from ..._native.post_ops import Eltwise, PostOp
from ..._ops.batch_norm import BatchNorm, BatchNormGradient, BatchNormTraining
from ..._ops.instance_norm import InstanceNorm
from ..._ops.layer_norm import GroupNorm, LayerNorm, RmsNorm, RowNorm
from ..._plan.builder import Builder
from ..._plan.emitter import first_accepted, layouts
from ..._plan.steps import Value
from ..epilogue import NO_EPILOGUE, Epilogue
from ..registry import kernel
from .eltwise import require_nan_kept

# oneDNN keeps one running float32 sum. Results are off by 1e-5 here, and by 5e-3 at 8 million.
_LARGEST_POPULATION = 100_000
# Style transfer stacks instance norms of large planes, and amplifies even that error twentyfold.
_LARGEST_PLANE = 10_000


def sums_accurately(
    op: BatchNormTraining | InstanceNorm | GroupNorm | RowNorm, x: Value, *_: Value
) -> bool:
    return op.population(x.spec) <= _LARGEST_POPULATION


def _require_at_most_relu(epilogue: Epilogue) -> None:
    if epilogue.post_ops not in ((), (Eltwise("relu"),)):
        raise Declined("only relu fuses into a batch norm")


@kernel(BatchNorm)
def batch_norm(
    plan: Builder, op: BatchNorm, x: Value, *vectors: Value, epilogue: Epilogue = NO_EPILOGUE
) -> Value:
    _require_at_most_relu(epilogue)
    require_nan_kept(epilogue.post_ops, x)
    return _normalize(plan, op, x, vectors, epilogue.post_ops)[0]


@kernel(BatchNormTraining, supports=sums_accurately)
def batch_norm_training(
    plan: Builder, op: BatchNormTraining, x: Value, *vectors: Value
) -> tuple[Value, ...]:
    return _normalize(plan, op.norm, x, vectors[:2], ())


@kernel(BatchNormGradient)
def batch_norm_backward(
    plan: Builder, op: BatchNormGradient, x: Value, dy: Value, *vectors: Value
) -> tuple[Value, ...]:
    x, restore = _channels_second(plan, x, op.norm.axis)
    dy, _ = _channels_second(plan, dy, op.norm.axis)
    primitive = first_accepted(
        layouts(x),
        lambda data: plan.primitive(primitives.batch_norm_backward, data, op.norm.eps, op.training),
    )
    roles = Role.SRC, Role.DIFF_DST, Role.SCALE, Role.MEAN, Role.VARIANCE
    dx, *rest = plan.emit_all(
        primitive,
        dict(zip(roles, (x, dy, *vectors))),
        [Role.DIFF_SRC, Role.DIFF_SCALE, Role.DIFF_SHIFT],
        in_place=(Role.DIFF_DST,),
    )
    return restore(dx), *rest


def _channels_second(plan: Builder, x: Value, axis: int) -> tuple[Value, Callable[[Value], Value]]:
    """`x` in the form that oneDNN normalises, and the way back for a result."""
    shape, axis = x.shape, axis % x.ndim
    if axis == 1 and x.ndim <= 5:
        return x, lambda y: y
    folded: Shape = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    return plan.reshape(x, folded), lambda y: plan.reshape(y, shape)


def _normalize(
    plan: Builder, op: BatchNorm, x: Value, vectors: tuple[Value, ...], post_ops: tuple[PostOp, ...]
) -> tuple[Value, ...]:
    """The result, then the statistics if `vectors` lacks them."""
    training = len(vectors) == 2
    x, restore = _channels_second(plan, x, op.axis)
    primitive = first_accepted(
        layouts(x),
        lambda data: plan.primitive(primitives.batch_norm, data, op.eps, training, post_ops),
    )
    roles = Role.SRC, Role.SCALE, Role.SHIFT, Role.MEAN, Role.VARIANCE
    results = [Role.DST, Role.MEAN, Role.VARIANCE] if training else [Role.DST]
    y, *rest = plan.emit_all(
        primitive, dict(zip(roles, (x, *vectors))), results, in_place=(Role.SRC,)
    )
    return restore(y), *rest


def _has_small_planes(op: InstanceNorm | GroupNorm, x: Value, *_: Value) -> bool:
    return math.prod(x.shape[2:]) <= _LARGEST_PLANE and sums_accurately(op, x)


@kernel(InstanceNorm, supports=_has_small_planes)
def instance_norm(
    plan: Builder, op: InstanceNorm, *inputs: Value, epilogue: Epilogue = NO_EPILOGUE
) -> Value:
    return group_norm(plan, GroupNorm(inputs[0].shape[1], op.eps), *inputs, epilogue=epilogue)


def _suits_group_norm(op: GroupNorm, x: Value, *vectors: Value) -> bool:
    are_by_channel = [vector.shape for vector in vectors] == [x.shape[1:2]] * 2
    return are_by_channel and x.ndim > 2 and _has_small_planes(op, x)


@kernel(GroupNorm, supports=_suits_group_norm)
def group_norm(
    plan: Builder, op: GroupNorm, *inputs: Value, epilogue: Epilogue = NO_EPILOGUE
) -> Value:
    if epilogue.post_ops:
        raise Declined("nothing fuses into oneDNN's group norm")
    x, gamma, beta = inputs
    if x.ndim > 5:
        x = plan.reshape(x, (*x.shape[:2], math.prod(x.shape[2:])))
    primitive = first_accepted(
        layouts(x), lambda data: plan.primitive(primitives.group_norm, data, op.groups, op.eps)
    )
    return plan.emit(primitive, {Role.SRC: x, Role.SCALE: gamma, Role.SHIFT: beta})


def _suits_layer_norm(op: RowNorm, x: Value, *vectors: Value) -> bool:
    """The kernel takes one `gamma` and one `beta` for each place in a row, and for all rows."""
    row = x.shape[op.axis :]
    fits = (v.size == math.prod(row) == math.prod(v.shape[-len(row) :]) for v in vectors)
    # On rows of one, it is slower than the parts.
    return math.prod(row) > 1 and all(fits) and sums_accurately(op, x)


@kernel(LayerNorm, RmsNorm, supports=_suits_layer_norm)
def layer_norm(plan: Builder, op: RowNorm, x: Value, *vectors: Value) -> Value:
    length = op.population(x.spec)
    rows = plan.reshape(x, (x.size // length, length))
    roles = dict(zip((Role.SCALE, Role.SHIFT), (plan.reshape(v, (length,)) for v in vectors)))
    options = isinstance(op, LayerNorm), Role.SCALE in roles, Role.SHIFT in roles
    primitive = plan.primitive(primitives.layer_norm, packed(*rows.spec), op.eps, *options)
    return plan.emit(primitive, {Role.SRC: rows, **roles}, in_place=(Role.SRC,))
