"""Activations that exporters, and people, spell out in arithmetic."""

from functools import partial
from math import inf, pi, sqrt

from .._ir.patterns import Rule, either, number, wildcard
from .._ir.symbol import Symbol
from .._ops.activation import activation, sigmoid, tanh
from .._ops.elementwise import elementwise

x = wildcard("x")
erf, softplus = partial(elementwise, "erf"), partial(elementwise, "softrelu")
hard_sigmoid = partial(activation, act_type="hard_sigmoid", alpha=1 / 6, beta=0.5)


def relu6(x: Symbol) -> Symbol:
    return either(activation(x, "relu6"), activation(x, "clip", alpha=0, beta=6))


cubic = either(x + x**3.0 * 0.044715, x + x * x * x * 0.044715, x + x**2 * x * 0.044715)
gelu_gate = tanh(either(cubic * sqrt(2 / pi), x * (x * x * 0.044715 + 1) * sqrt(2 / pi)))

ACTIVATIONS = (
    Rule(x * (erf(x / sqrt(2)) + 1) * 0.5, lambda x: activation(x, "gelu")),
    Rule(x * (gelu_gate + 1) * 0.5, lambda x: activation(x, "gelu_tanh")),
    Rule(x * relu6(x + 3) / 6, lambda x: activation(x, "hard_swish")),
    Rule(relu6(x + 3) / 6, lambda x: hard_sigmoid(x)),
    Rule(x * hard_sigmoid(x), lambda x: activation(x, "hard_swish")),
    Rule(x * sigmoid(x), lambda x: activation(x, "swish")),
    Rule(
        x * sigmoid(x * number("alpha")),
        lambda x, alpha: activation(x, "swish", alpha=alpha),
        when=lambda alpha: 0 < alpha < inf,
    ),
    Rule(x * tanh(softplus(x)), lambda x: activation(x, "mish")),
)
