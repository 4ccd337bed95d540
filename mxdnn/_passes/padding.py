"""Padding that needs no step of its own."""

from dataclasses import replace

from .._ir.dispatch import apply
from .._ir.node import Node
from .._ir.op import Tensor
from .._ir.patterns import Rule, operator, wildcard
from .._ir.symbol import Symbol
from .._ops.convolution import Convolution
from .._ops.rearrange import Pad
from .._ops.window import Window


def _with_padding(conv: Node, pad: Node, x: Symbol) -> Tensor:
    assert isinstance(conv.op, Convolution)
    assert isinstance(pad.op, Pad)
    padded, weight, *bias = conv.inputs
    pairs = pad.op.pairs(x.shape)
    if set(pairs[:2]) != {(0, 0)}:
        return None
    axes = tuple(
        axis._replace(before=axis.before + before, after=axis.after + after)
        for axis, (before, after) in zip(conv.op.window.over(padded.shape, weight.shape), pairs[2:])
    )
    return apply(replace(conv.op, window=Window.of(axes)), x, weight, *bias)


x = wildcard("x")
no_padding = operator("pad", Pad, x, where=lambda op: set(op.width) == {(0, 0)})
zero_padding = operator("pad", Pad, x, where=lambda op: op.mode == "constant" and op.value == 0)

PADDING = (
    Rule(no_padding, lambda x: x),
    Rule(operator("conv", Convolution, zero_padding, ...), _with_padding, allows_readers=True),
)
