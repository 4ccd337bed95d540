"""Merges chains of reshapes and transposes, whose inner links could each force a copy."""

from .._ir.dispatch import apply
from .._ir.node import Node, named
from .._ir.op import Shape, Tensor
from .._ir.patterns import Rule, operator, wildcard
from .._ir.symbol import Symbol
from .._native.indexing import permutation
from .._ops.matmul import FullyConnected
from .._ops.views import Reshape, Transpose


def reshaped(x: Symbol, shape: Shape) -> Tensor:
    """`x.reshape(shape)`, taken straight from what `x` is a reshape of."""
    while isinstance(x._node.op, Reshape) and x.shape != shape:
        (x,) = x._node.inputs
    return x if x.shape == shape else apply(Reshape(shape), x)


def transposed(x: Symbol, axes: tuple[int, ...]) -> Tensor:
    """`x.transpose(axes)`, merged with the transposes that lead to `x`."""
    op, inputs = x._node.op, x._node.inputs
    if axes == tuple(range(x.ndim)):
        return x
    if isinstance(op, Transpose):
        inner = permutation(op.axes, x.ndim)
        return transposed(inputs[0], tuple(inner[axis] for axis in axes))
    if axes == _last_two_swapped(x.ndim) and regroups_matrices(x):
        return reshaped(matrices_transposed(inputs[0]), tuple(x.shape[axis] for axis in axes))
    return apply(Transpose(axes), x)


def matrices_transposed(x: Symbol) -> Tensor:
    return transposed(x, _last_two_swapped(x.ndim))


def _last_two_swapped(ndim: int) -> tuple[int, ...]:
    return *range(ndim - 2), ndim - 1, ndim - 2


def regroups_matrices(x: Symbol) -> bool:
    """Whether it is a reshape that leaves the last two axes as they are."""
    is_reshape = isinstance(x._node.op, Reshape) and x.ndim > 1
    return is_reshape and x._node.inputs[0].shape[-2:] == x.shape[-2:]


def _merged_reshape(view: Node, x: Symbol) -> Tensor:
    shape = Symbol(view).shape
    return reshaped(x, shape) if shape == x.shape or isinstance(x._node.op, Reshape) else None


def _merged_transpose(view: Node, x: Symbol) -> Tensor:
    assert isinstance(view.op, Transpose)
    return transposed(x, tuple(permutation(view.op.axes, x.ndim)))


def _on_last_axis(view: Node, layer: Node) -> Tensor:
    """ONNX's Gemm takes only matrices. With no reshape after it, a layer can take an epilogue."""
    (rows, *others), shape = layer.inputs, Symbol(view).shape
    if rows.ndim != 2 or shape[-1:] != Symbol(layer).shape[1:]:
        return None
    with named(layer.name):
        x = reshaped(rows, (*shape[:-1], rows.shape[1]))
        return apply(FullyConnected(flatten=False), x, *others)


x = wildcard("x")
layer = operator("layer", FullyConnected, operator("rows", Reshape, x), ...)
VIEWS = (
    Rule(operator("view", Reshape, layer), _on_last_axis),
    Rule(operator("view", Reshape, x), _merged_reshape),
    Rule(
        operator("view", Transpose, x),
        _merged_transpose,
        when=lambda x: isinstance(x._node.op, Transpose) or regroups_matrices(x),
    ),
)
