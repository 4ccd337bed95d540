"""Activations that exporters spell out in arithmetic, because older opsets lack them."""

import math
from collections.abc import Iterator

import numpy as np

from ..._ir import dtypes
from ..._ir.dispatch import apply
from ..._ir.symbol import Symbol
from ..._ops.elementwise import Elementwise
from .translation import Constant, scalar

_IN_FLOAT16 = {float(np.float16(n)): n for n in (1 / 6, math.sqrt(0.5), math.sqrt(2))}
"""The idioms' numbers that float16 cannot hold, by the nearest that it can."""
_ROUNDINGS = 8
"""As many as lie between a float32 and the seven digits that an exporter's source may give."""


def as_activation(product: Symbol) -> Symbol:
    """One activation, if that is what a product or quotient of `x`, a gate and a number is."""
    for factors, number in _factorings(product, 2):
        for gate, *others in (factors, factors[::-1]):
            if (x := _shifted_relu6(gate)) is not None and _is(number, 1 / 6, x):
                if others == [x]:
                    return _of(Elementwise("hard_swish"), x, product)
                if not others:
                    return _of(Elementwise("hard_sigmoid", (1 / 6, 0.5)), x, product)
            if number == 1 and len(others) == 1 and _is_mish_gate(gate, others[0]):
                return _of(Elementwise("mish"), others[0], product)
            if _is(number, 0.5, gate) and len(others) == 1 and _is_gelu_gate(gate, others[0]):
                return _of(Elementwise("gelu"), others[0], product)
    return product


def _of(function: Elementwise, x: Symbol, product: Symbol) -> Symbol:
    result: Symbol = apply(function, x)
    return result if result._spec == product._spec else product


def _factorings(y: Symbol, depth: int) -> Iterator[tuple[list[Symbol], float]]:
    """The ways to write `y` as symbols times a number, looking `depth` operators back."""
    op, inputs = y._node.op, y._node.inputs
    if (number := _number(y)) is not None:
        yield [], number
        return
    yield [y], 1
    if depth and op == Elementwise("multiply"):
        for left, a in _factorings(inputs[0], depth - 1):
            for right, b in _factorings(inputs[1], depth - 1):
                if left or right:
                    yield left + right, a * b
    elif depth and op == Elementwise("divide") and (divisor := _number(inputs[1])):
        yield from ((f, a / divisor) for f, a in _factorings(inputs[0], depth - 1) if f)


def _number(y: Symbol) -> float | None:
    """The number that a constant stands for."""
    number: float | None = scalar(y)
    is_half = isinstance(y, Constant) and y.is_half
    return _IN_FLOAT16.get(number, number) if is_half and number is not None else number


def _is(number: float, expected: float, like: Symbol) -> bool:
    return math.isclose(number, expected, rel_tol=_ROUNDINGS * dtypes.epsilon(like.dtype))


def _less(y: Symbol, number: float) -> Symbol | None:
    """`x`, if `y` is `x + number`."""
    if y._node.op == Elementwise("add"):
        for x, other in (y._node.inputs, y._node.inputs[::-1]):
            if scalar(other) == number:
                return x
    return None


def _shifted_relu6(y: Symbol) -> Symbol | None:
    """`x`, if `y` is `clip(x + 3, 0, 6)`."""
    return _less(y._node.inputs[0], 3) if y._node.op == Elementwise("clip", (0, 6)) else None


def _is_mish_gate(y: Symbol, x: Symbol) -> bool:
    """Whether `y` is `tanh(softplus(x))`."""
    if y._node.op != Elementwise("tanh"):
        return False
    inner = y._node.inputs[0]._node
    return inner.op == Elementwise("softrelu") and inner.inputs == (x,)


def _is_gelu_gate(y: Symbol, x: Symbol) -> bool:
    """Whether `y` is `erf(x / sqrt(2)) + 1`."""
    erf = _less(y, 1)
    if erf is None or erf._node.op != Elementwise("erf"):
        return False
    return any(
        f == [x] and _is(a, math.sqrt(0.5), x) for f, a in _factorings(erf._node.inputs[0], 1)
    )
