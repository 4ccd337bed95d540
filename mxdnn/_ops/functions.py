"""The table of activation functions: each one's value, slope and form in oneDNN."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._ir.op import Data
from .._native.post_ops import Eltwise, PostOp

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805
_GELU_SCALE, _GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715
_ERFC_UNDERFLOWS = 26.0


class Function(NamedTuple):
    """The callables take the parameters that `defaults` lists, after the array if any."""

    value: Callable[..., Any]
    slope: Callable[..., Any]
    eltwise: Callable[..., list[Eltwise]] | None
    defaults: tuple[float, ...] = ()
    keeps_integers: bool = False


def _sigmoid(x: Data) -> Any:
    small = np.exp(-abs(x))
    return np.where(x >= 0, 1, small) / (1 + small)


def _softrelu(x: Data) -> Any:
    return np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))


def _elu(x: Data, alpha: float) -> Any:
    return np.where(x > 0, x, alpha * np.expm1(x))


def _elu_slope(x: Data, alpha: float) -> Any:
    return np.where(x > 0, 1, alpha * np.exp(x))


def _between(x: Any, low: float, high: float) -> Any:
    return (x > low) & (x < high)


@functools.cache
def _erfc_series() -> Any:
    """NumPy has no erfc. In t = 2 / (2 + z), log(erfc(z) / t) + z² is nearly a polynomial."""

    def smooth(ts: Data) -> Data:
        return np.array([math.log(math.erfc(z) / t) + z * z for t, z in zip(ts, 2 / ts - 2)])

    return np.polynomial.Chebyshev.interpolate(smooth, 24, [2 / (2 + _ERFC_UNDERFLOWS), 1])


def normal_cdf(x: Data) -> Any:
    z = abs(x) / math.sqrt(2)
    t = 2 / (2 + np.minimum(z, _ERFC_UNDERFLOWS))
    tail = (t * np.exp(_erfc_series()(t) - z * z) / 2).astype(x.dtype)
    return np.where(x < 0, tail, 1 - tail)


def _gelu_gate(x: Data) -> Any:
    return _sigmoid(2 * _GELU_SCALE * x * (1 + _GELU_CUBIC * x * x))


def _gelu_tanh_slope(x: Data) -> Any:
    gate = _gelu_gate(x)
    return gate + x * gate * (1 - gate) * 2 * _GELU_SCALE * (1 + 3 * _GELU_CUBIC * x * x)


def _mish_slope(x: Data) -> Any:
    gate = np.tanh(_softrelu(x))
    return gate + x * (1 - gate * gate) * _sigmoid(x)


def _native(algorithm: str, *fixed: float) -> Callable[..., list[Eltwise]]:
    return lambda *parameters: [Eltwise(algorithm, *fixed, *parameters)]


def limits_of(op: PostOp) -> tuple[float, float] | None:
    """The lowest and the highest result, if all that it does is to clip."""
    if isinstance(op, Eltwise) and op.algorithm == "clip":
        return op.alpha, op.beta
    return (0, math.inf) if op == Eltwise("relu") else None


FUNCTIONS = {
    "relu": Function(
        lambda x: np.maximum(x, x.dtype.type(0)), lambda x: x > 0, _native("relu"), (), True
    ),
    "leaky_relu": Function(
        lambda x, alpha: np.where(x > 0, x, alpha * x),
        lambda x, alpha: np.where(x > 0, 1, alpha),
        _native("relu"),
        (0.01,),
    ),
    "relu6": Function(
        lambda x: np.clip(x, 0, 6), lambda x: _between(x, 0, 6), _native("clip", 0, 6), (), True
    ),
    "clip": Function(np.clip, _between, _native("clip"), (-math.inf, math.inf)),
    "elu": Function(_elu, _elu_slope, _native("elu"), (1.0,)),
    "selu": Function(
        lambda x: _SELU_SCALE * _elu(x, _SELU_ALPHA),
        lambda x: _SELU_SCALE * _elu_slope(x, _SELU_ALPHA),
        lambda: [Eltwise("elu", _SELU_ALPHA), Eltwise("linear", _SELU_SCALE)],
    ),
    "sigmoid": Function(_sigmoid, lambda x: _sigmoid(x) * _sigmoid(-x), _native("logistic")),
    "log_sigmoid": Function(
        lambda x: -_softrelu(-x), lambda x: _sigmoid(-x), _native("soft_relu", -1)
    ),
    "tanh": Function(np.tanh, lambda x: 1 - np.tanh(x) ** 2, _native("tanh")),
    "softrelu": Function(_softrelu, _sigmoid, _native("soft_relu", 1)),
    "softsign": Function(lambda x: x / (1 + abs(x)), lambda x: 1 / (1 + abs(x)) ** 2, None),
    "gelu": Function(
        lambda x: x * normal_cdf(x),
        lambda x: normal_cdf(x) + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi),
        _native("gelu_erf"),
    ),
    "gelu_tanh": Function(lambda x: x * _gelu_gate(x), _gelu_tanh_slope, _native("gelu_tanh")),
    "swish": Function(
        lambda x, alpha: x * _sigmoid(alpha * x),
        lambda x, alpha: _sigmoid(alpha * x) * (1 + alpha * x * _sigmoid(-alpha * x)),
        _native("swish"),
        (1.0,),
    ),
    "mish": Function(lambda x: x * np.tanh(_softrelu(x)), _mish_slope, _native("mish")),
    "hard_sigmoid": Function(
        lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
        lambda x, alpha, beta: alpha * _between(alpha * x + beta, 0, 1),
        _native("hardsigmoid"),
        (0.2, 0.5),
    ),
    "hard_swish": Function(
        lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
        lambda x: np.where(_between(x, -3, 3), x / 3 + 0.5, x >= 3),
        _native("hardswish", 1 / 6, 0.5),
    ),
    "abs": Function(np.abs, np.sign, _native("abs"), (), True),
    "exp": Function(np.exp, np.exp, _native("exp")),
    "log": Function(np.log, lambda x: 1 / x, _native("log")),
    "sqrt": Function(np.sqrt, lambda x: 0.5 / np.sqrt(x), _native("sqrt")),
    "square": Function(np.square, lambda x: 2 * x, _native("square"), (), True),
}
