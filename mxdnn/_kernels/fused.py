"""A fused operator runs as its head's kernel with an epilogue, or else stage by stage."""

from .._ir.op import several
from .._native.errors import Declined
from .._native.post_ops import Accumulate, Eltwise, PostOp
from .._ops.elementwise import Elementwise
from .._ops.fused import SUM, Fused, ScaleShift
from .._plan.builder import Builder
from .._plan.steps import Value
from .epilogue import Epilogue
from .onednn.eltwise import post_ops_of
from .registry import FALLBACK, kernel


def post_ops_of_stages(op: Fused) -> tuple[PostOp, ...]:
    post_ops: list[PostOp] = []
    for stage in op.stages:
        if stage == SUM:
            post_ops.append(Accumulate())
        elif isinstance(stage, Elementwise):
            post_ops += post_ops_of(stage)
        elif isinstance(stage, ScaleShift):
            post_ops.append(Eltwise("linear", stage.scale, stage.shift))
    return tuple(post_ops)


@kernel(Fused)
def with_epilogue(plan: Builder, op: Fused, *inputs: Value) -> Value:
    _, own = next(op.parts(inputs))
    addend = inputs[-1] if op.has_addend else None
    if addend and several(op.head.infer(*(x.spec for x in own)))[0].shape != addend.shape:
        raise Declined("the sum broadcasts")
    qparams = op.result_qparams
    y: Value = plan.lower(op.head, *own, epilogue=Epilogue(post_ops_of_stages(op), addend, qparams))
    return y if qparams is None else plan.precision.rounded(y, qparams)


@kernel(Fused, cost=FALLBACK)
def stage_by_stage(plan: Builder, op: Fused, *inputs: Value) -> Value:
    result: tuple[Value, ...] = ()
    for part, others in op.parts(inputs):
        result = (plan.apply(part, *result, *others),)
    return result[0]
