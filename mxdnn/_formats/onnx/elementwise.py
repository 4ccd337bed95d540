"""ONNX's activations, arithmetic, logic and reductions."""

import functools
import math
from functools import partial
from typing import Any

import numpy as np

from ..._ir import dtypes
from ..._ir.dispatch import apply
from ..._ir.op import Tensor
from ..._ir.symbol import Symbol
from ..._ops.activation import activation
from ..._ops.arguments import axis_of, has_empty_axis
from ..._ops.arithmetic import add, maximum, minimum
from ..._ops.broadcast import Broadcast
from ..._ops.elementwise import Elementwise
from ..._ops.reduce import ArgExtreme, Product, Reduce
from .translation import Constant, element_type, holding, one_of, positive_axes, scalar, translates

_ACTIVATIONS = {
    "Abs": "abs",
    "Exp": "exp",
    "HardSwish": "hard_swish",
    "Log": "log",
    "Mish": "mish",
    "Relu": "relu",
    "Sigmoid": "sigmoid",
    "Softplus": "softrelu",
    "Softsign": "softsign",
    "Sqrt": "sqrt",
    "Tanh": "tanh",
}
POINTWISE = {
    **{kind: kind.lower() for kind in ("Ceil", "Floor", "Sign", "Erf", "IsNaN", "Where")},
    **{kind: kind.lower() for kind in ("Sin", "Cos", "Tan", "Sinh", "Cosh")},
    **{f"A{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{kind: f"logical_{kind.lower()}" for kind in ("Not", "And", "Or", "Xor")},
    "Round": "rint",
    "Equal": "equal",
    "Less": "less",
    "LessOrEqual": "less_equal",
    "Greater": "greater",
    "GreaterOrEqual": "greater_equal",
}
_SELU = 1.67326319217681884765625, 1.05070102214813232421875


def _activation(act_type: str, x: Symbol) -> Tensor:
    return activation(x, act_type)


def _pointwise(kind: str, *inputs: Symbol) -> Tensor:
    return apply(Elementwise(kind), *inputs)


for _kind, _name in _ACTIVATIONS.items():
    translates(_kind)(partial(_activation, _name))
for _kind, _name in POINTWISE.items():
    translates(_kind)(partial(_pointwise, _name))

translates("Identity")(lambda x: x)
translates("Neg")(lambda x: -x)
translates("Reciprocal")(lambda x: 1 / x)
translates("Add")(lambda a, b: a + b)
translates("Sub")(lambda a, b: a - b)
translates("Mul")(lambda a, b: a * b)
translates("Sum")(lambda x, *others: functools.reduce(add, others, x))
translates("Max")(lambda x, *others: functools.reduce(maximum, others, x))
translates("Min")(lambda x, *others: functools.reduce(minimum, others, x))
translates("Mean")(lambda x, *others: functools.reduce(add, others, x) / (1 + len(others)))
translates("Mod")(lambda a, b, *, fmod=0: _pointwise("fmod" if fmod else "mod", a, b))
translates("Elu")(lambda x, *, alpha=1.0: activation(x, "elu", alpha=alpha))
translates("LeakyRelu")(lambda x, *, alpha=0.01: activation(x, "leaky_relu", alpha=alpha))
translates("Swish")(lambda x, *, alpha=1.0: activation(x, "swish", alpha=alpha))


@translates("Celu")
def _celu(x: Symbol, *, alpha: float = 1.0) -> Tensor:
    if alpha > 0:
        return activation(x / alpha, "elu") * alpha
    return np.maximum(x, 0) + (np.exp(np.minimum(x, 0) / alpha) - 1) * alpha


@translates("HardSigmoid")
def _hard_sigmoid(x: Symbol, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return activation(x, "hard_sigmoid", alpha=alpha, beta=beta)


@translates("Selu")
def _selu(x: Symbol, *, alpha: float = _SELU[0], gamma: float = _SELU[1]) -> Tensor:
    if np.allclose((alpha, gamma), _SELU, rtol=2e-7, atol=0):
        return activation(x, "selu")
    return activation(x, "elu", alpha=alpha) * gamma


@translates("Gelu")
def _gelu(x: Symbol, *, approximate: str = "none") -> Tensor:
    one_of("approximate", approximate, "none", "tanh")
    return activation(x, "gelu" if approximate == "none" else "gelu_tanh")


@translates("Clip")
def _clip(x: Symbol, min: Any = None, max: Any = None) -> Tensor:
    largest = float(np.finfo(x.dtype).max) if x.dtype.kind == "f" else math.inf
    low, high = (
        default if bound is None else scalar(bound) if isinstance(bound, Symbol) else bound
        for bound, default in ((min, -largest), (max, largest))
    )
    if None not in (low, high) and low <= high and dtypes.is_floating(x.dtype):
        return activation(x, "clip", alpha=low, beta=high)
    y = x if min is None else maximum(x, min)
    return y if max is None else minimum(y, max)


@translates("Div")
def _div(a: Symbol, b: Symbol) -> Tensor:
    if dtypes.is_floating(a.dtype):
        return a / b
    return _pointwise("truncated_divide", a, b)


@translates("Pow")
def _pow(x: Symbol, exponent: Symbol) -> Tensor:
    if scalar(exponent) == 2 and exponent.ndim <= x.ndim:
        return x**2
    if dtypes.is_floating(x.dtype):
        return x ** exponent.astype(x.dtype)
    return (x**exponent).astype(x.dtype)


# `saturate` and `round_mode` concern only 8-bit floats.
@translates("Cast")
def _cast(x: Symbol, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    dtype = element_type(to, "the result")
    # Values are rounded to float16, but what follows is computed in float32.
    return x.astype(dtype).astype(dtypes.working(dtype))


@translates("CastLike")
def _cast_like(x: Symbol, model: Symbol, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return x.astype(model.dtype)


def _reduce(
    kind: str, x: Symbol, axes: Any = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Tensor:
    chosen = tuple(positive_axes(axes, x.ndim) or range(0 if noop_with_empty_axes else x.ndim))

    def over(kind: str, x: Symbol, keeps: bool = bool(keepdims)) -> Tensor:
        if not chosen:
            return x
        if kind in ("max", "min") and has_empty_axis(tuple(x.shape[axis] for axis in chosen)):
            return apply(
                Broadcast(over("sum", x, keeps).shape),
                Constant(np.array(_extreme(kind, x), x.dtype)),
            )
        return apply(Product(chosen, keeps) if kind == "prod" else Reduce(kind, chosen, keeps), x)

    match kind:
        case "L1":
            y = over("sum", abs(x))
        case "L2":
            y = activation(over("sum", x**2), "sqrt")
        case "SumSquare":
            y = over("sum", x**2)
        case "LogSum":
            y = activation(over("sum", x), "log")
        case "LogSumExp":
            limit = float(np.finfo(x.dtype if x.dtype.kind == "f" else np.float32).max)
            peak = activation(over("max", x, True), "clip", alpha=-limit, beta=limit)
            y = activation(over("sum", activation(x - peak, "exp")), "log")
            y = y + peak.reshape(y.shape)
        case _:
            y = over(kind.lower(), x)
    return y.astype(x.dtype)


def _extreme(kind: str, x: Symbol) -> Any:
    """The "max" or "min" of nothing."""
    if x.dtype.kind in "iu":
        return np.iinfo(x.dtype).min if kind == "max" else np.iinfo(x.dtype).max
    return kind == "min" if x.dtype.kind == "b" else -math.inf if kind == "max" else math.inf


for _kind in ("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"):
    translates(f"Reduce{_kind}", static="axes")(partial(_reduce, _kind))


def _arg_extreme(
    kind: str, x: Symbol, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Tensor:
    axis = axis_of(x.shape, axis)
    op = ArgExtreme(kind, axis, bool(keepdims))
    if not select_last_index:
        return apply(op, x)
    return holding(x.shape[axis] - 1) - apply(op, x[(*[slice(None)] * axis, slice(None, None, -1))])


translates("ArgMax")(partial(_arg_extreme, "max"))
translates("ArgMin")(partial(_arg_extreme, "min"))
