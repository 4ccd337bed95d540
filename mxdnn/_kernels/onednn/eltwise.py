"""Functions of one array as oneDNN's eltwise algorithms, on their own or as post-ops."""

import math
from collections.abc import Callable

from ..._ir.op import FLOAT32
from ..._native import context, primitives
from ..._native.errors import Declined
from ..._native.kernel import Role
from ..._native.post_ops import Eltwise, PostOp
from ..._ops.elementwise import Elementwise, ElementwiseGradient
from ..._ops.functions import SELU_ALPHA, SELU_SCALE
from ..._plan.builder import Builder
from ..._plan.emitter import dense_desc, first_accepted, layouts
from ..._plan.steps import Value
from ..layouts import as_vectors
from ..registry import kernel

_ALGORITHMS = {
    **{name: [Eltwise(name)] for name in ("relu", "elu", "tanh", "gelu_tanh", "swish", "mish")},
    **{name: [Eltwise(name)] for name in ("clip", "abs", "exp", "log", "sqrt", "square")},
    "leaky_relu": [Eltwise("relu")],
    "relu6": [Eltwise("clip", 0, 6)],
    "selu": [Eltwise("elu", SELU_ALPHA), Eltwise("linear", SELU_SCALE)],
    "sigmoid": [Eltwise("logistic")],
    "log_sigmoid": [Eltwise("soft_relu", -1)],
    "softrelu": [Eltwise("soft_relu", 1)],
    "gelu": [Eltwise("gelu_erf")],
    "hard_sigmoid": [Eltwise("hardsigmoid")],
    "hard_swish": [Eltwise("hardswish", 1 / 6, 0.5)],
}
"""An operator's own parameters are the algorithm's alpha and beta."""


def post_ops_of(op: Elementwise) -> list[Eltwise]:
    if op.kind not in _ALGORITHMS:
        raise Declined(f"oneDNN has no {op.kind}")
    steps = _ALGORITHMS[op.kind]
    return [Eltwise(steps[0].algorithm, *op.parameters)] if op.parameters else steps


def limits_of(op: PostOp) -> tuple[float, float] | None:
    """The lowest and the highest result, if all that it does is to clip."""
    if isinstance(op, Eltwise) and op.algorithm == "clip":
        return op.alpha, op.beta
    return (0, math.inf) if op == Eltwise("relu") else None


def require_nan_kept(post_ops: tuple[PostOp, ...], x: Value) -> None:
    """As a post-op, a clip turns a NaN into a bound. On floats it is worth a pass of its own."""
    if x.dtype == FLOAT32 and context.settings.get().own_kernels and any(map(limits_of, post_ops)):
        raise Declined("oneDNN's fused relu and clip would drop a NaN")


def _is_sound(op: Elementwise, *inputs: Value) -> bool:
    """Where all that it does is to clip, oneDNN's kernel would turn a NaN into a bound."""
    clips = op.kind in _ALGORITHMS and any(map(limits_of, post_ops_of(op)))
    return op.function.is_activation and not clips


@kernel(Elementwise, supports=_is_sound)
def forward(plan: Builder, op: Elementwise, x: Value) -> Value:
    if op.kind == "softsign":
        return _padding_and_all(plan, x, lambda y: _divide(plan, y, _one_plus_magnitude(plan, y)))
    return eltwise(plan, x, *post_ops_of(op))


@kernel(ElementwiseGradient)
def backward(plan: Builder, op: ElementwiseGradient, x: Value, dy: Value) -> Value:
    if op.forward.kind == "softsign":
        return _divide(plan, dy, eltwise(plan, _one_plus_magnitude(plan, x), Eltwise("square")))
    function, *scaling = post_ops_of(op.forward)
    primitive = first_accepted(
        layouts(x), lambda data: plan.primitive(primitives.eltwise_backward, function, data)
    )
    reads = {Role.SRC: x, Role.DIFF_DST: dy}
    (dx,) = plan.emit_all(primitive, reads, [Role.DIFF_SRC], in_place=(Role.DIFF_DST,))
    return eltwise(plan, dx, *scaling)


def eltwise(plan: Builder, x: Value, *functions: Eltwise) -> Value:
    def chain(y: Value) -> Value:
        for function in functions:
            primitive = plan.primitive(primitives.eltwise, function, dense_desc(y))
            y = plan.emit(primitive, {Role.SRC: y}, in_place=(Role.SRC,))
        return y

    return _padding_and_all(plan, x, chain) if functions else x


def _padding_and_all(plan: Builder, x: Value, lower: Callable[[Value], Value]) -> Value:
    """oneDNN's fast kernels refuse padding that they would not keep zero, so they get a vector."""
    return as_vectors(plan, lower, x) if x.desc.has_padding else lower(x)


def _one_plus_magnitude(plan: Builder, x: Value) -> Value:
    return eltwise(plan, x, Eltwise("abs"), Eltwise("linear", 1, 1))


def _divide(plan: Builder, a: Value, b: Value) -> Value:
    primitive = first_accepted(
        layouts(b), lambda data: plan.primitive(primitives.binary, "divide", data, data, data, ())
    )
    return plan.emit(primitive, {Role.SRC: plan.reshape(a, b.shape), Role.SRC_1: b})
