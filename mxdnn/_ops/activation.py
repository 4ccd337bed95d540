"""The public activation functions."""

from functools import partial
from typing import Any

import numpy as np

from .._ir.dispatch import call
from .._ir.op import Tensor
from .._ir.symbol import implements
from .._native.errors import ParameterError
from .arguments import choice, number
from .elementwise import Elementwise
from .functions import FUNCTIONS

__all__ = ["activation", "relu", "sigmoid", "tanh"]

ACTIVATIONS = [name for name, function in FUNCTIONS.items() if function.is_activation]


def parse(act_type: object, alpha: object = None, beta: object = None) -> Elementwise:
    name = choice("act_type", act_type, ACTIVATIONS)
    defaults = FUNCTIONS[name].defaults
    arguments = [("alpha", alpha), ("beta", beta)]
    for key, value in arguments[len(defaults) :]:
        if value is not None:
            raise ParameterError(f"{key}={value!r}, but act_type={name!r} has no {key}")
    parameters = tuple(
        default if value is None else number(key, value, finite=name != "clip")
        for (key, value), default in zip(arguments, defaults)
    )
    if name == "clip" and (alpha is beta is None or parameters[0] > parameters[1]):
        raise ParameterError(f"alpha={alpha!r} and beta={beta!r}, expected bounds from low to high")
    return Elementwise(name, parameters)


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
