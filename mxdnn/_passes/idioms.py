"""Operators that exporters, and people, spell out in arithmetic."""

from functools import partial
from math import sqrt

import numpy as np

from .._ir.dispatch import apply
from .._ir.node import Node
from .._ir.op import Tensor
from .._ir.patterns import Rule, Rules, constant, either, number, operator, wildcard
from .._ir.symbol import Symbol
from .._ops.activation import activation, sigmoid, tanh
from .._ops.elementwise import elementwise
from .._ops.layer_norm import LayerNorm
from .._ops.reduce import Reduce

x, y = wildcard("x"), wildcard("y")
erf, softplus = partial(elementwise, "erf"), partial(elementwise, "softrelu")
hard_sigmoid = partial(activation, act_type="hard_sigmoid", alpha=1 / 6, beta=0.5)


def relu6(x: Symbol) -> Symbol:
    return either(activation(x, "relu6"), activation(x, "clip", alpha=0, beta=6))


ACTIVATIONS = (
    Rule(x * (erf(x / sqrt(2)) + 1) * 0.5, lambda x: activation(x, "gelu")),
    Rule(x * relu6(x + 3) / 6, lambda x: activation(x, "hard_swish")),
    Rule(relu6(x + 3) / 6, lambda x: hard_sigmoid(x)),
    Rule(x * hard_sigmoid(x), lambda x: activation(x, "hard_swish")),
    Rule(x * sigmoid(x), lambda x: activation(x, "swish")),
    Rule(x * tanh(softplus(x)), lambda x: activation(x, "mish")),
)


def _mean(name: str, x: Symbol) -> Symbol:
    return operator(name, Reduce, x, where=lambda op: op.kind == "mean" and op.keepdims)


def _first_axis(mean: Node) -> int | None:
    """Counted from the end, if the mean is over that axis and all after it."""
    assert isinstance(mean.op, Reduce)
    ndim = mean.inputs[0].ndim
    axes = sorted(axis % ndim - ndim for axis in mean.op.axes or ())
    return axes[0] if axes and axes == list(range(axes[0], 0)) else None


def _is_layer_norm(mean: Node, variance: Node, eps: float) -> bool:
    axis = _first_axis(mean)
    return axis is not None and axis == _first_axis(variance) and eps >= 0


def _spans(vector: Symbol, x: Symbol, axis: int) -> bool:
    has_sizes = vector.shape[axis:] == x.shape[axis:] and set(vector.shape[:axis]) <= {1}
    return has_sizes and vector.ndim <= x.ndim


def _layer_norm(x: Symbol, mean: Node, eps: float) -> Tensor:
    return apply(LayerNorm(_first_axis(mean) or 0, eps), x)


def _scaled_layer_norm(x: Symbol, mean: Node, eps: float, vector: Symbol) -> Tensor:
    return _extended(_layer_norm(x, mean, eps)._node, vector)


def _extended(norm: Node, vector: Symbol) -> Tensor:
    """The layer norm with one more input."""
    assert isinstance(norm.op, LayerNorm)
    fits = _spans(vector, norm.inputs[0], norm.op.axis)
    return apply(norm.op, *norm.inputs, vector) if fits else None


centred = x - _mean("mean", x)
squared = either(np.square(centred), centred * centred, centred**2.0)
deviation = np.sqrt(_mean("variance", squared) + number("eps"))
vector = constant("vector")

LAYER_NORM = (
    # With the 1, they match a product with the deviation's reciprocal too.
    Rule(centred * (1 / deviation), _layer_norm, when=_is_layer_norm),
    Rule(centred * (1 / deviation) * vector, _scaled_layer_norm, when=_is_layer_norm),
    Rule(operator("norm", LayerNorm, x) * vector, _extended),
    Rule(operator("norm", LayerNorm, x, y) + vector, _extended),
)

fuse_idioms = Rules(*ACTIVATIONS, *LAYER_NORM)
