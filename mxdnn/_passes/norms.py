"""Norms that exporters, and people, spell out in arithmetic."""

import numpy as np

from .._ir.dim import is_static
from .._ir.dispatch import apply
from .._ir.node import Node
from .._ir.op import Tensor
from .._ir.patterns import Rule, constant, either, number, operator, wildcard
from .._ir.symbol import Symbol
from .._ops.broadcast import Broadcast
from .._ops.instance_norm import InstanceNorm
from .._ops.layer_norm import GroupNorm, LayerNorm, RmsNorm, RowNorm
from .._ops.reduce import Reduce
from .._ops.views import Reshape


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


def _rms_norm(x: Symbol, variance: Node, eps: float, vector: Symbol | None = None) -> Tensor:
    if (axis := _first_axis(variance)) is None or not eps >= 0:
        return None
    y = apply(RmsNorm(axis, eps), x)
    return y if vector is None else _extended(y._node, vector)


def _extended(norm: Node, vector: Symbol) -> Tensor:
    """The norm with one more input."""
    assert isinstance(norm.op, RowNorm)
    fits = _spans(vector, norm.inputs[0], norm.op.axis)
    return apply(norm.op, *norm.inputs, vector) if fits else None


def _group_norm(x: Symbol, norm: Node, back: Node, gamma: Symbol, beta: Symbol) -> Tensor:
    """PyTorch writes it as an instance norm of one row for each group, with ones and zeros."""
    assert isinstance(norm.op, InstanceNorm)
    rows, ones, zeros = norm.inputs
    is_by_group = x.ndim > 1 and rows.shape[0] == x.shape[0] and Symbol(back).shape == x.shape
    if not (is_by_group and is_static((*x.shape[1:2], *rows.shape[1:2]))):
        return None
    groups, channels = rows.shape[1], (x.shape[1], *[1] * (x.ndim - 2))
    if x.shape[1] % groups or not {gamma.shape, beta.shape} <= {channels, (1, *channels)}:
        return None

    def by_channel(vector: Symbol) -> Tensor:
        return apply(Broadcast((groups, x.shape[1] // groups)), vector[:, None]).reshape(-1)

    gamma, beta = gamma.reshape(-1), beta.reshape(-1)
    vectors = by_channel(ones) * gamma, by_channel(zeros) * gamma + beta
    return apply(GroupNorm(groups, norm.op.eps), x, *vectors)


def _deviation(x: Tensor) -> Tensor:
    return np.sqrt(_mean("variance", either(np.square(x), x * x, x**2.0)) + number("eps"))


x, y = wildcard("x"), wildcard("y")
centred, vector = x - _mean("mean", x), constant("vector")
by_group = operator(
    "norm", InstanceNorm, operator("rows", Reshape, x), constant("ones"), constant("zeros")
)

NORMS = (
    # With the 1, they match a product with the deviation's reciprocal too.
    Rule(centred * (1 / _deviation(centred)), _layer_norm, when=_is_layer_norm),
    Rule(centred * (1 / _deviation(centred)) * vector, _scaled_layer_norm, when=_is_layer_norm),
    Rule(x * (1 / _deviation(x)), _rms_norm),
    Rule(x * (1 / _deviation(x)) * vector, _rms_norm),
    Rule(operator("norm", RowNorm, x) * vector, _extended),
    Rule(operator("norm", LayerNorm, x, y) + vector, _extended),
    Rule(operator("back", Reshape, by_group) * constant("gamma") + constant("beta"), _group_norm),
)
