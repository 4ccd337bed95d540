"""Rewrites that leave less to compute: scales and shifts into weights, padding into windows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from .._ir import dtypes
from .._ir.dispatch import apply
from .._ir.node import Node, named
from .._ir.op import FLOAT32, Op
from .._ir.symbol import Symbol, trace
from .._ir.walk import Constants, count_uses, rewrite
from .._ops.activation import activation
from .._ops.arguments import along
from .._ops.batch_norm import BatchNorm
from .._ops.broadcast import Broadcast
from .._ops.convolution import Convolution, Deconvolution
from .._ops.elementwise import Elementwise
from .._ops.matmul import FullyConnected, MatMul
from .._ops.rearrange import Pad
from .._ops.window import Window

Affine = tuple[Symbol | None, Symbol | None]
"""A scale and a shift for each channel, either of which may be absent."""

_GATED = {
    Elementwise("sigmoid"): Elementwise("swish", (1.0,)),
    Elementwise("hard_sigmoid", (1 / 6, 0.5)): Elementwise("hard_swish"),
}


def simplify(outputs: Sequence[Symbol]) -> list[Symbol]:
    return rewrite(
        outputs, lambda node, inputs: _pad_into_window(node.op, inputs) or _gate(node.op, inputs)
    )


def _pad_into_window(op: Op | None, inputs: list[Symbol]) -> list[Symbol] | None:
    if isinstance(op, Pad) and set(op.width) == {(0, 0)}:
        return inputs
    if not isinstance(op, Convolution):
        return None
    x, weight = inputs[:2]
    pad = x._node.op
    if not isinstance(pad, Pad) or pad.mode != "constant" or pad.value != 0:
        return None
    pairs = pad.pairs(x.shape)
    if set(pairs[:2]) != {(0, 0)}:
        return None
    axes = tuple(
        axis._replace(before=axis.before + before, after=axis.after + after)
        for axis, (before, after) in zip(op.window.over(x.shape, weight.shape), pairs[2:])
    )
    return trace(replace(op, window=Window.of(axes)), [x._node.inputs[0], *inputs[1:]])


def _gate(op: Op | None, inputs: list[Symbol]) -> list[Symbol] | None:
    """Exporters write swish as `x * sigmoid(x)`."""
    if op != Elementwise("multiply"):
        return None
    for x, gate in (inputs, inputs[::-1]):
        function = gate._node.op
        if isinstance(function, Elementwise) and gate._node.inputs == (x,):
            for known, whole in _GATED.items():
                pairs = zip(function.parameters, known.parameters)
                close = 4 * min(dtypes.epsilon(gate.dtype), dtypes.epsilon(FLOAT32))
                is_same = all(math.isclose(a, b, rel_tol=close) for a, b in pairs)
                if function.kind == known.kind and is_same:
                    return trace(whole, [x])
    return None


def fold_affine(outputs: Sequence[Symbol]) -> list[Symbol]:
    """Moves each constant scale or shift into the weights of the operator before it."""
    uses, constants = count_uses(outputs), Constants()

    def rule(node: Node, inputs: list[Symbol]) -> list[Symbol] | None:
        if node.op is None or any(symbol.dtype != FLOAT32 for symbol in inputs):
            return None
        if isinstance(node.op, MatMul) and inputs[1].ndim == 2 and inputs[1] in constants:
            return trace(FullyConnected(flatten=False), [inputs[0], inputs[1].T])
        for position, y in enumerate(inputs[:2]):
            others = inputs[:position] + inputs[position + 1 :]
            axis = _channel_axis(y)
            if axis is None or uses[node.inputs[position]] > 1 or y in constants:
                continue
            if all(symbol in constants for symbol in (*others, *y._node.inputs[1:])):
                with named(y._node.name):
                    if affine := _as_affine(node.op, position, y, axis, others):
                        return _absorb(y, *affine)
        return None

    return rewrite(outputs, rule)


def _channel_axis(y: Symbol) -> int | None:
    """The axis along which the operator that makes `y` can take a scale and a shift."""
    op = y._node.op
    if isinstance(op, BatchNorm):
        return op.axis % y.ndim
    if isinstance(op, FullyConnected):
        return y.ndim - 1
    return 1 if isinstance(op, Convolution | Deconvolution) else None


def _as_affine(op: Op, position: int, y: Symbol, axis: int, others: list[Symbol]) -> Affine | None:
    if isinstance(op, BatchNorm) and position == 0 and op.axis % y.ndim == axis:
        gamma, beta, mean, var = others
        scale = gamma / activation(var + op.eps, "sqrt")
        return scale, beta - mean * scale
    if not isinstance(op, Elementwise) or len(others) != 1 or others[0].ndim > y.ndim:
        return None
    aligned = (1,) * (y.ndim - others[0].ndim) + others[0].shape
    if others[0].size != aligned[axis] or aligned[axis] not in (1, y.shape[axis]):
        return None
    vector = apply(Broadcast((y.shape[axis],)), others[0].reshape(-1))
    forms: dict[tuple[str, int], Callable[[], Affine]] = {
        ("add", position): lambda: (None, vector),
        ("multiply", position): lambda: (vector, None),
        ("subtract", 0): lambda: (None, -vector),
        ("divide", 0): lambda: (1 / vector, None),
    }
    return forms[op.kind, position]() if (op.kind, position) in forms else None


def _absorb(y: Symbol, scale: Symbol | None, shift: Symbol | None) -> list[Symbol]:
    """A batch norm's `gamma` and `beta` serve as its weight and bias."""
    op, (x, weight, *rest) = y._node.op, y._node.inputs
    assert op is not None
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
    return trace(op, [x, weight, *([] if bias is None else [bias]), *rest[1:]])
