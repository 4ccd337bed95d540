"""Moves each constant scale or shift for each channel into the weights of the layer before it."""

from collections.abc import Callable

from .._ir.dim import is_static
from .._ir.dispatch import apply
from .._ir.node import Node, named
from .._ir.op import FLOAT32, Tensor
from .._ir.patterns import Rule, Rules, constant, either, operator, varying, wildcard
from .._ir.symbol import Symbol
from .._native.indexing import permutation
from .._ops.activation import activation
from .._ops.arguments import along
from .._ops.batch_norm import BatchNorm
from .._ops.broadcast import Broadcast
from .._ops.convolution import Convolution, Deconvolution
from .._ops.matmul import FullyConnected, MatMul
from .._ops.views import Transpose

Affine = tuple[Symbol | None, Symbol | None]
"""A scale and a shift, either of which may be absent."""


def _channel_axis(layer: Node) -> int:
    """The axis along which it can take a scale and a shift."""
    ndim = Symbol(layer).ndim
    if isinstance(layer.op, BatchNorm):
        return layer.op.axis % ndim
    return ndim - 1 if isinstance(layer.op, FullyConnected) else 1


def _absorb(layer: Node, scale: Symbol | None, shift: Symbol | None) -> Tensor:
    """A batch norm's `gamma` and `beta` serve as its weight and bias."""
    op, (x, weight, *rest) = layer.op, layer.inputs
    bias = rest[0] if rest else None
    if scale is not None:
        if isinstance(op, Deconvolution):
            by_group = weight.reshape(op.groups, -1, *weight.shape[1:])
            scales = scale.reshape(op.groups, 1, -1, *[1] * (weight.ndim - 2))
            weight = (by_group * scales).reshape(weight.shape)
        else:
            weight = weight * scale.reshape(along(0, weight.ndim))
        bias = None if bias is None else bias * scale
    if shift is not None:
        bias = shift if bias is None else bias + shift
    return Symbol(Node(op, (x, weight, *([] if bias is None else [bias]), *rest[1:]), layer.specs))


def _folding(as_affine: Callable[[Symbol], Affine]) -> Callable[..., Tensor]:
    def fold(layer: Node, c: Symbol) -> Tensor:
        y, axis = Symbol(layer), _channel_axis(layer)
        channels, aligned = y.shape[axis], (1,) * (y.ndim - c.ndim) + c.shape
        is_per_channel = c.ndim <= y.ndim and c.size == aligned[axis] in (1, channels)
        if not (is_per_channel and is_static([channels]) and y.dtype == FLOAT32):
            return None
        with named(layer.name):
            return _absorb(layer, *as_affine(apply(Broadcast((channels,)), c.reshape(-1))))

    return fold


def _scaled_before(view: Node, layer: Node, c: Symbol) -> Tensor:
    """ConvNeXt scales a layer's channels after it has transposed them."""
    assert isinstance(view.op, Transpose)
    if c.ndim > (ndim := Symbol(view).ndim):
        return None
    axes = tuple(permutation(view.op.axes, ndim))
    c = c.reshape((1,) * (ndim - c.ndim) + c.shape).transpose(tuple(map(axes.index, range(ndim))))
    y = _folding(lambda c: (c, None))(layer, c)
    return None if y is None else apply(view.op, y)


def _fold_batch_norm(layer: Node, norm: Node) -> Tensor:
    assert isinstance(norm.op, BatchNorm)
    if _channel_axis(norm) != _channel_axis(layer) or any(x.dtype != FLOAT32 for x in norm.inputs):
        return None
    _, gamma, beta, mean, var = norm.inputs
    with named(layer.name):
        scale = gamma / activation(var + norm.op.eps, "sqrt")
        return _absorb(layer, scale, beta - mean * scale)


x, weight, bias, c = varying("x"), constant("weight"), constant("bias"), constant("c")
_LINEAR = Convolution, Deconvolution, FullyConnected
layer = either(
    operator("layer", _LINEAR, x, weight),
    operator("layer", _LINEAR, x, weight, bias),
    operator("layer", BatchNorm, x, weight, bias, constant("mean"), constant("var")),
)
statistics = map(constant, ("gamma", "beta", "running_mean", "running_var"))

fold_affine = Rules(
    Rule(
        operator("product", MatMul, wildcard("x"), weight),
        lambda x, weight: apply(FullyConnected(flatten=False), x, weight.T),
        when=lambda x, weight: weight.ndim == 2 and x.dtype == weight.dtype == FLOAT32,
    ),
    Rule(operator("norm", BatchNorm, layer, *statistics), _fold_batch_norm),
    Rule(layer * c, _folding(lambda c: (c, None))),
    Rule(operator("view", Transpose, layer) * c, _scaled_before),
    Rule(layer / c, _folding(lambda c: (1 / c, None))),
    Rule(layer + c, _folding(lambda c: (None, c))),
    Rule(layer - c, _folding(lambda c: (None, -c))),
)
