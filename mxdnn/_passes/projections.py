"""Makes an attention's projections of one input a single product, of which each is then a slice."""

import itertools
from collections.abc import Sequence

import numpy as np

from .._ir.dim import is_static
from .._ir.dispatch import apply
from .._ir.node import Node, named
from .._ir.op import FLOAT32, Tensor
from .._ir.patterns import Rule, Rules, constant, either, operator, wildcard
from .._ir.symbol import Symbol
from .._ops.attention import Attention
from .._ops.broadcast import Broadcast
from .._ops.concat import concat
from .._ops.matmul import FullyConnected
from .._ops.quantize import Dequantize, Round
from .._ops.views import Reshape, Transpose

_MOST_VIEWS = 5


def _projection(name: str) -> Symbol:
    """A layer on `x`, as some reshapes and transposes show it."""
    y = operator(name, FullyConnected, wildcard("x"), constant(f"{name}_weight"), ...)
    forms = [y]
    for depth in range(_MOST_VIEWS):
        forms.append(operator(f"{name}{depth}", (Reshape, Transpose, Broadcast), forms[-1]))
    return either(*forms)


def _merged(
    attention: Node, x: Symbol, q: Node | None = None, k: Node | None = None, v: Node | None = None
) -> Tensor:
    layers = list(dict.fromkeys(filter(None, (q, k, v))))
    first, weights = layers[0], [layer.inputs[1] for layer in layers]
    sizes = [weight.shape[0] for weight in weights]
    are_alike = all(n.op == first.op and Symbol(n).dtype == FLOAT32 for n in layers)
    # A kernel in low precision reads the weights as they are stored, each with its own scales.
    are_rounded = any(isinstance(weight._node.op, Dequantize | Round) for weight in weights)
    if len(layers) < 2 or are_rounded or not (are_alike and is_static(sizes)):
        return None
    biases = [(*n.inputs[2:], np.zeros(size, FLOAT32))[0] for n, size in zip(layers, sizes)]
    has_bias = any(layer.inputs[2:] for layer in layers)
    with named(first.name):
        y = apply(first.op, x, concat(weights, 0), *[concat(biases, 0)] if has_bias else [])
        ends = itertools.pairwise([0, *itertools.accumulate(sizes)])
        parts = {Symbol(layer): y[..., start:end] for layer, (start, end) in zip(layers, ends)}
    operands = [
        _rebuilt(each, parts) if n else each for each, n in zip(attention.inputs, (q, k, v))
    ]
    return apply(attention.op, *operands, *attention.inputs[3:])


def _rebuilt(view: Symbol, parts: dict[Symbol, Symbol]) -> Tensor:
    node = view._node
    return parts[view] if view in parts else apply(node.op, _rebuilt(node.inputs[0], parts))


def _rule(shared: Sequence[str]) -> Rule:
    operands = (_projection(name) if name in shared else wildcard("other") for name in "qkv")
    return Rule(operator("attention", Attention, *operands, ...), _merged)


merge_projections = Rules(*map(_rule, ("qkv", "qk", "kv")))
