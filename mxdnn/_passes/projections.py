"""Makes an attention's projections of one input a single product, of which each is then a slice."""

import itertools
from collections.abc import Sequence

import numpy as np

from .._ir.dim import is_static
from .._ir.dispatch import apply
from .._ir.node import Node, named
from .._ir.op import FLOAT32, Tensor
from .._ir.patterns import Rule, constant, either, operator, wildcard
from .._ir.symbol import Symbol
from .._ops.attention import Attention
from .._ops.broadcast import Broadcast
from .._ops.concat import concat
from .._ops.dynamic_int8 import DynamicInt8Product
from .._ops.matmul import FullyConnected
from .._ops.quantize import Dequantize, Round
from .._ops.views import Reshape, Transpose

_MOST_VIEWS = 5
_LAYERS = FullyConnected, DynamicInt8Product


def _projection(name: str) -> Symbol:
    """A layer on `x`, as some reshapes and transposes show it."""
    y = operator(name, _LAYERS, wildcard("x"), constant(f"{name}_weight"), ...)
    forms = [y]
    for depth in range(_MOST_VIEWS):
        forms.append(operator(f"{name}{depth}", (Reshape, Transpose, Broadcast), forms[-1]))
    return either(*forms)


def _merged(
    attention: Node, x: Symbol, q: Node | None = None, k: Node | None = None, v: Node | None = None
) -> Tensor:
    layers = list(dict.fromkeys(filter(None, (q, k, v))))
    first, weights = layers[0], [layer.inputs[1] for layer in layers]
    sizes = [Symbol(layer).shape[-1] for layer in layers]
    are_alike = all(n.op == first.op and Symbol(n).dtype == FLOAT32 for n in layers)
    # A kernel in low precision reads the weights as they are stored, each with its own scales.
    are_rounded = any(isinstance(weight._node.op, Dequantize | Round) for weight in weights)
    if len(layers) < 2 or are_rounded or not (are_alike and is_static(sizes)):
        return None
    count = max(len(layer.inputs) for layer in layers)  # only the bias, the last, may be absent
    padded = [(*n.inputs, np.zeros(size, FLOAT32))[2:count] for n, size in zip(layers, sizes)]
    filter_axis = int(isinstance(first.op, DynamicInt8Product))
    with named(first.name):
        vectors = [concat(list(parts), 0) for parts in zip(*padded)]
        y = apply(first.op, x, concat(weights, filter_axis), *vectors)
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


PROJECTIONS = tuple(map(_rule, ("qkv", "qk", "kv")))
