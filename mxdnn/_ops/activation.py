"""Element-wise functions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._ir import dtypes
from .._ir.dispatch import apply, call
from .._ir.op import Call, Data, Gradients, Op, Spec, Tensor
from .._ir.symbol import implements
from .._native import primitives
from .._native.errors import Declined, ParameterError
from .._native.kernel import Role
from .._native.post_ops import Eltwise
from .._native.routines import ClipRoutine, LayoutRoutine
from .._plan.builder import Builder
from .._plan.emitter import Task, alias, dense_desc, first_accepted, layouts
from .._plan.steps import Value
from .arguments import choice, number
from .functions import FUNCTIONS, limits_of

_PIECEWISE_LINEAR = ("relu", "leaky_relu", "relu6", "clip", "hard_sigmoid", "abs")
_POLYNOMIAL_TERMS = 16


@dataclass(frozen=True)
class Activation(Op):
    name = "activation"
    is_approximate = True

    act_type: str
    parameters: tuple[float, ...] = ()

    @property
    def post_ops(self) -> list[Eltwise]:
        if (eltwise := FUNCTIONS[self.act_type].eltwise) is None:
            raise Declined(f"oneDNN has no {self.act_type}")
        return eltwise(*self.parameters)

    def infer(self, x: Spec) -> Spec:
        dtype = dtypes.real(x)
        keeps = FUNCTIONS[self.act_type].keeps_integers
        return Spec(x.shape, dtype if keeps else dtypes.inexact(dtype))

    def terms(self, x: Spec) -> int:
        return 1 if self.act_type in _PIECEWISE_LINEAR else _POLYNOMIAL_TERMS

    def reference(self, x: Data) -> Data:
        return np.asarray(FUNCTIONS[self.act_type].value(x, *self.parameters))

    def lower(self, plan: Builder, x: Value) -> Value:
        if self.act_type == "softsign":
            return _padding_and_all(
                plan, x, lambda y: _divide(plan, y, _one_plus_magnitude(plan, y))
            )
        post_ops = self.post_ops
        if limits := limits_of(post_ops[0]):
            return _clip(plan, x, *limits)
        return eltwise(plan, x, *post_ops)

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        # Where the result tells the slope, the input can be overwritten, or never be stored.
        at = call.outputs[0] if self.act_type in ("relu", "relu6", "clip") else call.inputs[0]
        return [apply(ActivationGradient(self), at, dy)]


@dataclass(frozen=True)
class ActivationGradient(Op):
    name = "activation_gradient"
    is_approximate = True

    forward: Activation

    def infer(self, x: Spec, dy: Spec) -> Spec:
        return Spec(x.shape, dtypes.promoted(x, dy))

    def terms(self, x: Spec, dy: Spec) -> int:
        return self.forward.terms(x)

    def reference(self, x: Data, dy: Data) -> Data:
        return np.asarray(dy * FUNCTIONS[self.forward.act_type].slope(x, *self.forward.parameters))

    def lower(self, plan: Builder, x: Value, dy: Value) -> Value:
        if self.forward.act_type == "softsign":
            divisor = eltwise(plan, _one_plus_magnitude(plan, x), Eltwise("square"))
            return _divide(plan, dy, divisor)
        function, *scaling = self.forward.post_ops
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


def as_vectors(plan: Builder, lower: Callable[..., Value], *arrays: Value) -> Value:
    """Lowers an element-wise function on the memory of arrays, all in the first one's layout."""
    desc = dense_desc(arrays[0])
    shape = (desc.nbytes // desc.dtype.itemsize,)
    y = lower(*(alias(plan.convert(x, desc), shape) for x in arrays))._replace(desc=desc)
    if desc.has_padding:
        plan.add(LayoutRoutine("zero_padding", desc), [], [y], Task(""))
    return y


def _clip(plan: Builder, x: Value, low: float, high: float) -> Value:
    """oneDNN's would turn a NaN into a bound."""

    def clip(vector: Value) -> Value:
        y = plan.new(vector.desc)
        plan.add(ClipRoutine(y.size, low, high), [vector], [y]).in_place = (0,)
        return y

    return as_vectors(plan, clip, x)


def _one_plus_magnitude(plan: Builder, x: Value) -> Value:
    return eltwise(plan, x, Eltwise("abs"), Eltwise("linear", 1, 1))


def _divide(plan: Builder, a: Value, b: Value) -> Value:
    primitive = first_accepted(
        layouts(b), lambda data: plan.primitive(primitives.binary, "divide", data, data, data, ())
    )
    return plan.emit(primitive, {Role.SRC: plan.reshape(a, b.shape), Role.SRC_1: b})


def parse(act_type: object, alpha: object = None, beta: object = None) -> Activation:
    name = choice("act_type", act_type, FUNCTIONS)
    defaults = FUNCTIONS[name].defaults
    given = [("alpha", alpha), ("beta", beta)]
    for key, value in given[len(defaults) :]:
        if value is not None:
            raise ParameterError(f"{key}={value!r}, but act_type={name!r} has no {key}")
    parameters = tuple(
        default if value is None else number(key, value, finite=name != "clip")
        for (key, value), default in zip(given, defaults)
    )
    if name == "clip" and (alpha is beta is None or parameters[0] > parameters[1]):
        raise ParameterError(f"alpha={alpha!r} and beta={beta!r}, expected bounds from low to high")
    return Activation(name, parameters)


def activation(
    x: Any,
    act_type: str,
    *,
    alpha: float | None = None,
    beta: float | None = None,
    out: Any = None,
    req: str = "write",
) -> Tensor:
    """Applies a function to each element.

    `alpha` is the slope of "leaky_relu" (0.01), the scale of "elu" (1) and the sharpness of "swish"
    (1). "clip" runs from `alpha` to `beta`, and "hard_sigmoid" is `clip(alpha * x + beta, 0, 1)`
    (0.2 and 0.5).
    """
    return call("activation", parse, (x,), (act_type, alpha, beta), out, req)


def relu(x: Any, *, out: Any = None, req: str = "write") -> Tensor:
    """`max(x, 0)`."""
    return call("relu", parse, (x,), ("relu",), out, req)


def sigmoid(x: Any, *, out: Any = None, req: str = "write") -> Tensor:
    """`1 / (1 + exp(-x))`."""
    return call("sigmoid", parse, (x,), ("sigmoid",), out, req)


def tanh(x: Any, *, out: Any = None, req: str = "write") -> Tensor:
    """The hyperbolic tangent."""
    return call("tanh", parse, (x,), ("tanh",), out, req)


for _name in ("abs", "exp", "log", "sqrt", "square", "tanh"):
    implements(getattr(np, _name))(partial(activation, act_type=_name))
