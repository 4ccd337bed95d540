"""The table of element-wise functions, on floats, integers and booleans: values and gradients."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._ir import dtypes
from .._ir.op import Data, DType, Gradients, Spec, Tensor
from .._native.errors import ParameterError

SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805
_GELU_SCALE, _GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715
_ERFC_UNDERFLOWS = 26.0


class Function(NamedTuple):
    value: Callable[..., Any]
    """On NumPy arrays, followed by the parameters."""
    slope: Callable[..., Any] | None = None
    """For a function of one array: its derivative, on the same arguments."""
    gradient: Callable[..., Gradients] | None = None
    """For one of several: on symbols, from `(apply, dy, y, *inputs)`, before any broadcasting."""
    dtype: Callable[..., DType] | None = None
    """From the inputs' specs, the type that all are converted to. With None, NumPy's rules hold."""
    defaults: tuple[float, ...] = ()
    """Those of the parameters."""
    is_activation: bool = False
    """Whether `mxdnn.activation` takes it, and so it may be a layer's epilogue."""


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


def _normal_cdf(x: Data) -> Any:
    if not x.size:  # asked for its type alone, which is not worth fitting the series
        return x.copy()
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


def _erf(x: Data) -> Any:
    doubled = 2 * _normal_cdf(x.astype(np.float64) * math.sqrt(2))
    return (doubled - 1).astype(dtypes.inexact(x.dtype))


def _power(a: Data, b: Data) -> Any:
    if b.dtype.kind == "i" and (b < 0).any():
        raise ParameterError(f"dtype={b.dtype} has no negative powers; convert to a float type")
    return np.power(a, b)


def _divide_gradient(_: Any, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Gradients:
    return [da := dy / b, -(da * y)]


def _where_gradient(f: Any, dy: Tensor, y: Tensor, condition: Tensor, *_: Tensor) -> Gradients:
    zero = np.zeros((), dy.dtype)
    return [None, f("where", condition, dy, zero), f("where", condition, zero, dy)]


def _clamp_gradient(f: Any, dy: Tensor, y: Tensor, x: Tensor, low: Tensor, high: Tensor) -> Any:
    """As with fixed bounds, `x` gets none where it equals one."""
    zero, is_high, is_low = np.zeros((), dy.dtype), y >= high, x <= low
    rest = f("where", is_high, zero, dy)
    dx, dlow = f("where", is_low, zero, rest), f("where", is_low, rest, zero)
    return [dx, dlow, f("where", is_high, dy, zero)]


def _remainder_gradient(_: Any, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Gradients:
    return [dy, dy * np.rint((y - a) / b)]


def _shared(dy: Tensor, share: Tensor) -> Gradients:
    return [dy * share, dy * (1 - share)]


def _activation(
    value: Callable[..., Any], slope: Callable[..., Any], *defaults: float, is_exact: bool = False
) -> Function:
    """One that `is_exact` keeps integers as they are."""
    dtype = dtypes.real if is_exact else lambda x: dtypes.inexact(dtypes.real(x))
    return Function(value, slope, None, dtype, defaults, is_activation=True)


def _arithmetic(
    ufunc: np.ufunc, gradient: Callable[..., Gradients], value: Callable[..., Any] | None = None
) -> Function:
    def dtype(a: Spec, b: Spec) -> DType:
        common = dtypes.promoted(a, b)
        if common.kind == "b" and ufunc is np.subtract:
            raise ParameterError("dtype=bool, expected numbers")
        return ufunc.resolve_dtypes((common, common, None))[2] if common.kind in "biu" else common

    return Function(value or ufunc, None, gradient, dtype)


FUNCTIONS: dict[str, Function] = {
    "relu": _activation(lambda x: np.maximum(x, x.dtype.type(0)), lambda x: x > 0, is_exact=True),
    "leaky_relu": _activation(
        lambda x, alpha: np.where(x > 0, x, alpha * x),
        lambda x, alpha: np.where(x > 0, 1, alpha),
        0.01,
    ),
    "relu6": _activation(lambda x: np.clip(x, 0, 6), lambda x: _between(x, 0, 6), is_exact=True),
    "clip": _activation(np.clip, _between, -math.inf, math.inf),
    "elu": _activation(_elu, _elu_slope, 1.0),
    "selu": _activation(
        lambda x: SELU_SCALE * _elu(x, SELU_ALPHA),
        lambda x: SELU_SCALE * _elu_slope(x, SELU_ALPHA),
    ),
    "sigmoid": _activation(_sigmoid, lambda x: _sigmoid(x) * _sigmoid(-x)),
    "log_sigmoid": _activation(lambda x: -_softrelu(-x), lambda x: _sigmoid(-x)),
    "tanh": _activation(np.tanh, lambda x: 1 - np.tanh(x) ** 2),
    "softrelu": _activation(_softrelu, _sigmoid),
    "softsign": _activation(lambda x: x / (1 + abs(x)), lambda x: 1 / (1 + abs(x)) ** 2),
    "gelu": _activation(
        lambda x: np.maximum(x, -2 * _ERFC_UNDERFLOWS) * _normal_cdf(x),  # 0, not NaN, at -inf
        lambda x: _normal_cdf(x) + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi),
    ),
    "gelu_tanh": _activation(lambda x: x * _gelu_gate(x), _gelu_tanh_slope),
    "swish": _activation(
        lambda x, alpha: x * _sigmoid(alpha * x),
        lambda x, alpha: _sigmoid(alpha * x) * (1 + alpha * x * _sigmoid(-alpha * x)),
        1.0,
    ),
    "mish": _activation(lambda x: x * np.tanh(_softrelu(x)), _mish_slope),
    "hard_sigmoid": _activation(
        lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
        lambda x, alpha, beta: alpha * _between(alpha * x + beta, 0, 1),
        0.2,
        0.5,
    ),
    "hard_swish": _activation(
        lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
        lambda x: np.where(_between(x, -3, 3), x / 3 + 0.5, x >= 3),
    ),
    "abs": _activation(np.abs, np.sign, is_exact=True),
    "exp": _activation(np.exp, np.exp),
    "log": _activation(np.log, lambda x: 1 / x),
    "sqrt": _activation(np.sqrt, lambda x: 0.5 / np.sqrt(x)),
    "square": _activation(np.square, lambda x: 2 * x, is_exact=True),
    # Other functions of one array
    "erf": Function(_erf, lambda x: 2 / math.sqrt(math.pi) * np.exp(-x * x)),
    "expm1": Function(np.expm1, np.exp),
    "log1p": Function(np.log1p, lambda x: 1 / (1 + x)),
    "sin": Function(np.sin, np.cos),
    "cos": Function(np.cos, lambda x: -np.sin(x)),
    "tan": Function(np.tan, lambda x: 1 / np.cos(x) ** 2),
    "sinh": Function(np.sinh, np.cosh),
    "cosh": Function(np.cosh, np.sinh),
    "arcsin": Function(np.arcsin, lambda x: 1 / np.sqrt(1 - x * x)),
    "arccos": Function(np.arccos, lambda x: -1 / np.sqrt(1 - x * x)),
    "arctan": Function(np.arctan, lambda x: 1 / (1 + x * x)),
    "arcsinh": Function(np.arcsinh, lambda x: 1 / np.sqrt(x * x + 1)),
    "arccosh": Function(np.arccosh, lambda x: 1 / np.sqrt(x * x - 1)),
    "arctanh": Function(np.arctanh, lambda x: 1 / (1 - x * x)),
    **{
        name: Function(getattr(np, name), gradient=lambda *_: [None])
        for name in ("floor", "ceil", "rint", "sign")
    },
    # Arithmetic
    "add": _arithmetic(np.add, lambda f, dy, y, a, b: [dy, dy]),
    "subtract": _arithmetic(np.subtract, lambda f, dy, y, a, b: [dy, -dy]),
    "multiply": _arithmetic(np.multiply, lambda f, dy, y, a, b: [dy * b, dy * a]),
    "divide": _arithmetic(np.divide, _divide_gradient),
    "maximum": _arithmetic(np.maximum, lambda f, dy, y, a, b: _shared(dy, f("share", a, b))),
    "minimum": _arithmetic(np.minimum, lambda f, dy, y, a, b: _shared(dy, f("share", b, a))),
    "power": _arithmetic(
        np.power,
        lambda f, dy, y, a, b: [dy * f("power_by_base", a, b), dy * f("power_by_exponent", a, b)],
        _power,
    ),
    "clamp": Function(
        lambda x, low, high: np.minimum(np.maximum(x, low), high),
        gradient=_clamp_gradient,
        dtype=dtypes.real,
    ),
    "mod": Function(np.mod, gradient=_remainder_gradient),
    "fmod": Function(np.fmod, gradient=_remainder_gradient),
    "truncated_divide": Function(lambda a, b: (a - np.fmod(a, b)) // b),
    # Logic
    "where": Function(np.where, gradient=_where_gradient),
    **{
        name: Function(getattr(np, name))
        for name in (
            *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
            *("isnan", "isinf"),
            *("invert", "bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"),
            *("logical_not", "logical_and", "logical_or", "logical_xor"),
        )
    },
    # For gradients: the part of a maximum's that goes to `a`, which is half in a tie.
    "share": Function(
        lambda a, b: np.where(a == b, a.dtype.type(0.5), a > b), dtype=dtypes.promoted
    ),
    # A power's derivatives. Where one factor is zero so is the limit, though the other is infinite.
    "power_by_base": Function(
        lambda a, b: np.where(b == 0, 0, b * a ** (b - 1)), dtype=dtypes.promoted
    ),
    "power_by_exponent": Function(
        lambda a, b: np.where((a == 0) & (b >= 0), 0, a**b * np.log(a)), dtype=dtypes.promoted
    ),
}
