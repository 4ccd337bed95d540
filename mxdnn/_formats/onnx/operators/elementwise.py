"""Activations, arithmetic and logic. `bits` has the operators on integers' bits."""

import functools
import math
from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any

import numpy as np

from ...._ir import dtypes
from ...._ir.dispatch import apply
from ...._ir.guards import mismatch
from ...._ir.op import DType, Tensor
from ...._ir.symbol import Symbol
from ...._ops.activation import activation
from ...._ops.add_n import AddN
from ...._ops.arguments import along, number
from ...._ops.arithmetic import add, maximum, minimum, where
from ...._ops.copy import Cast, Copy
from ...._ops.elementwise import Elementwise, elementwise
from ...._ops.functions import FUNCTIONS
from ...._ops.prelu import PRelu, prelu
from ..arguments import element_type, one_of, scalar
from ..builder import GraphBuilder, Operand, ValueInfo, exports
from ..importers import imports
from . import bits

_FUNCTIONS: dict[str, tuple[str, dict[str, float]] | str] = {
    "Abs": "abs",
    "Elu": ("elu", {"alpha": 1.0}),
    "Exp": "exp",
    "HardSigmoid": ("hard_sigmoid", {"alpha": 0.2, "beta": 0.5}),
    "HardSwish": "hard_swish",
    "LeakyRelu": ("leaky_relu", {"alpha": 0.01}),
    "Log": "log",
    "Mish": "mish",
    "Relu": "relu",
    "Selu": "selu",
    "Sigmoid": "sigmoid",
    "Softplus": "softrelu",
    "Softsign": "softsign",
    "Sqrt": "sqrt",
    "Swish": ("swish", {"alpha": 1.0}),
    "Tanh": "tanh",
    **{name: name.lower() for name in ("Ceil", "Floor", "Sign", "Erf", "IsNaN")},
    **{name: name.lower() for name in ("Expm1", "Log1p")},
    **{name: name.lower() for name in ("Sin", "Cos", "Tan", "Sinh", "Cosh")},
    **{f"A{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "Round": "rint",
    "Add": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "Div": "divide",
    "Max": "maximum",
    "Min": "minimum",
    "Pow": "power",
    **{name: f"logical_{name.lower()}" for name in ("Not", "And", "Or", "Xor")},
    "Equal": "equal",
    "Less": "less",
    "LessOrEqual": "less_equal",
    "Greater": "greater",
    "GreaterOrEqual": "greater_equal",
    "Where": "where",
}
"""Each operator's function in `_ops/functions.py`, with the attributes that are its parameters and
their defaults. A line here gives both the import and the export."""

_ROWS = {name: (row, {}) if isinstance(row, str) else row for name, row in _FUNCTIONS.items()}
_OPERATORS = {kind: (name, list(defaults)) for name, (kind, defaults) in _ROWS.items()}
_SELU = 1.67326319217681884765625, 1.05070102214813232421875


# Import


def _importer(kind: str, defaults: dict[str, float]) -> Callable[..., Tensor]:
    def function(*inputs: Symbol, **attributes: float) -> Tensor:
        parameters = (number(key, value) for key, value in (defaults | attributes).items())
        return apply(Elementwise(kind, tuple(parameters)), *inputs)

    is_unary = FUNCTIONS[kind].slope is not None
    inputs = Parameter("x", Parameter.POSITIONAL_ONLY if is_unary else Parameter.VAR_POSITIONAL)
    attributes = (Parameter(k, Parameter.KEYWORD_ONLY, default=v) for k, v in defaults.items())
    function.__signature__ = Signature([inputs, *attributes])  # type: ignore[attr-defined]
    return function


for _name, _row in _ROWS.items():
    imports(_name)(_importer(*_row))

# An importer below replaces the table's, where ONNX's operator takes more than the function does.
imports("Identity")(lambda x: x)
imports("Neg")(lambda x: -x)
imports("Reciprocal")(lambda x: 1 / x)
imports("Add")(lambda a, b: a + b)
imports("Sub")(lambda a, b: a - b)
imports("Mul")(lambda a, b: a * b)
imports("Sum")(lambda x, *others: functools.reduce(add, others, x))
imports("Max")(lambda x, *others: functools.reduce(maximum, others, x))
imports("Min")(lambda x, *others: functools.reduce(minimum, others, x))
imports("Mean")(lambda x, *others: functools.reduce(add, others, x) / (1 + len(others)))
imports("Mod")(lambda a, b, *, fmod=0: elementwise("fmod" if fmod else "mod", a, b))


@imports("Celu")
def _celu(x: Symbol, *, alpha: float = 1.0) -> Tensor:
    if alpha > 0:
        return activation(x / alpha, "elu") * alpha
    return np.maximum(x, 0) + (np.exp(np.minimum(x, 0) / alpha) - 1) * alpha


@imports("IsInf")
def _is_inf(x: Symbol, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    if detect_negative and detect_positive:
        return np.isinf(x)
    return x == (math.inf if detect_positive else -math.inf if detect_negative else math.nan)


@imports("Shrink")
def _shrink(x: Symbol, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    return where(x < -lambd, x + bias, where(x > lambd, x - bias, 0)).astype(x.dtype)


@imports("Selu")
def _selu(x: Symbol, *, alpha: float = _SELU[0], gamma: float = _SELU[1]) -> Tensor:
    if np.allclose((alpha, gamma), _SELU, rtol=2e-7, atol=0):
        return activation(x, "selu")
    return activation(x, "elu", alpha=alpha) * gamma


@imports("Gelu")
def _gelu(x: Symbol, *, approximate: str = "none") -> Tensor:
    one_of("approximate", approximate, "none", "tanh")
    return activation(x, "gelu" if approximate == "none" else "gelu_tanh")


@imports("Clip")
def _clip(x: Symbol, min: Any = None, max: Any = None) -> Tensor:
    largest = float(np.finfo(x.dtype).max) if x.dtype.kind == "f" else math.inf
    low, high = (
        default if bound is None else scalar(bound) if isinstance(bound, Symbol) else bound
        for bound, default in ((min, -largest), (max, largest))
    )
    if None not in (low, high) and low <= high and dtypes.is_floating(x.dtype):
        return activation(x, "clip", alpha=low, beta=high)
    y = x if min is None else maximum(x, min)
    return y if max is None else minimum(y, max)


@imports("Div")
def _div(a: Symbol, b: Symbol) -> Tensor:
    if dtypes.is_floating(a.dtype):
        return a / b
    return elementwise("truncated_divide", a, b)


@imports("Pow")
def _pow(x: Symbol, exponent: Symbol) -> Tensor:
    if scalar(exponent) == 2 and exponent.ndim <= x.ndim:
        return x**2
    if dtypes.is_floating(x.dtype):
        return x ** exponent.astype(x.dtype)
    return (x**exponent).astype(x.dtype)


# Export


def times(graph: GraphBuilder, x: Operand, factor: Any) -> Operand:
    return x if factor == 1 else graph.add("Mul", x, graph.constant(factor))


def _clipped(graph: GraphBuilder, x: str, low: float, high: float) -> str:
    return graph.add("Clip", x, graph.constant(low), graph.constant(high))


def _gated(graph: GraphBuilder, x: str, odd: str) -> str:
    """`x * (1 + odd) / 2`."""
    gate = graph.add("Add", odd, graph.constant(1))
    return graph.add("Mul", graph.add("Mul", x, gate), graph.constant(0.5))


def _gelu_tanh(graph: GraphBuilder, x: str) -> str:
    cubic = times(graph, graph.add("Mul", graph.add("Mul", x, x), x), 0.044715)
    inner = times(graph, graph.add("Add", x, cubic), math.sqrt(2 / math.pi))
    return _gated(graph, x, graph.add("Tanh", inner))


def _mod(graph: GraphBuilder, a: str, b: str) -> str:
    if not dtypes.is_floating(graph.result.dtype):  # ONNX has it only for integers
        return graph.add("Mod", a, b)
    rest = graph.add("Mod", a, b, fmod=1)
    signed = graph.add("Mul", rest, graph.add("Sign", b))
    is_opposite = graph.add("Less", signed, graph.constant(0))
    return graph.add("Where", is_opposite, graph.add("Add", rest, b), rest)


def _expm1(graph: GraphBuilder, x: str) -> str:
    """`tanh(x / 2) * (exp(x) + 1)`, which loses no digits near 0."""
    grown = graph.add("Add", graph.add("Exp", x), graph.constant(1))
    return graph.add("Mul", graph.add("Tanh", times(graph, x, 0.5)), grown)


def _log1p(graph: GraphBuilder, x: str) -> str:
    """`log(1 + x)`, corrected for what rounding the sum has lost."""
    total = graph.add("Add", x, one := graph.constant(1))
    lost = graph.add("Div", graph.add("Sub", x, graph.add("Sub", total, one)), total)
    correction = graph.add("Where", graph.add("IsNaN", lost), graph.constant(0), lost)
    return graph.add("Add", graph.add("Log", total), correction)


_COMPOSED: dict[str, Callable[..., str]] = {
    "clip": _clipped,
    "gelu": lambda g, x: _gated(g, x, g.add("Erf", g.add("Div", x, g.constant(math.sqrt(2))))),
    "gelu_tanh": _gelu_tanh,
    "log_sigmoid": lambda g, x: g.add("Neg", g.add("Softplus", g.add("Neg", x))),
    "mish": lambda g, x: g.add("Mul", x, g.add("Tanh", g.add("Softplus", x))),
    "relu6": lambda g, x: _clipped(g, x, 0, 6),
    "square": lambda g, x: g.add("Mul", x, x),
    "swish": lambda g, x, alpha: g.add("Mul", x, g.add("Sigmoid", times(g, x, alpha))),
    "expm1": _expm1,
    "log1p": _log1p,
    "clamp": lambda g, x, low, high: g.add("Min", g.add("Max", x, low), high),
    "isinf": lambda g, x: g.add("IsInf", x),
    "not_equal": lambda g, a, b: g.add("Not", g.add("Equal", a, b)),
    **bits.COMPOSED,
    "mod": _mod,
    "fmod": lambda g, a, b: g.add("Mod", a, b, fmod=1),
    "truncated_divide": lambda g, a, b: g.add("Div", a, b),
}
"""The functions that opset 17 has no operator for."""


_SELECTS = ("where", "maximum", "minimum", "clamp")
_COMPARES = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")


def _widened(dtype: DType) -> DType:
    """ONNX orders no booleans, and ONNX Runtime selects among few types of integer."""
    is_narrow = dtype.kind in "biu" and dtype.itemsize < 8
    return np.result_type(dtype, np.int32) if is_narrow else dtype


@exports(Elementwise)
def _write_elementwise(graph: GraphBuilder, op: Elementwise, *inputs: ValueInfo) -> Any:
    types, dtype = op.operand_types(*(x.dtype for x in inputs)), graph.result.dtype
    if op.kind in _SELECTS + _COMPARES or (dtype.kind == "b" and op.promotes):
        first = int(op.kind == "where")
        types[first:] = map(_widened, types[first:])
    if op.kind == "where" and dtype == np.uint64:  # the same bits, in a type that it has
        types[1:] = [np.dtype(np.int64)] * 2
    y = _function(graph, op, list(map(graph.cast, inputs, types)))
    is_converted = types[-1] != dtype and (op.promotes or op.kind == "where")
    return graph.cast(y, dtype) if is_converted and y is not NotImplemented else y


def _function(graph: GraphBuilder, op: Elementwise, operands: list[str]) -> Any:
    if op.kind in _COMPOSED:
        return _COMPOSED[op.kind](graph, *operands, *op.parameters)
    if op.kind not in _OPERATORS:
        return NotImplemented
    name, attributes = _OPERATORS[op.kind]
    return graph.add(name, *operands, **dict(zip(attributes, map(float, op.parameters))))


@exports(AddN)
def _write_add_n(graph: GraphBuilder, op: AddN, *arrays: ValueInfo) -> Operand:
    total, *rest = (times(graph, x, s) for x, s in zip(arrays, op.scales or [1] * len(arrays)))
    for term in rest:
        total = graph.add("Add", total, term)
    return total


# Operators of their own


@imports("PRelu", weights=(1,))
def _prelu(x: Symbol, slope: Symbol) -> Tensor:
    aligned = (1,) * (x.ndim - slope.ndim) + slope.shape
    if slope.size == 1 or (
        x.ndim == len(aligned) > 1
        and slope.size == aligned[1]
        and not mismatch(slope.size, x.shape[1])
    ):
        return prelu(x, slope.reshape(-1))
    return np.maximum(x, 0) + slope * np.minimum(x, 0)


@exports(PRelu)
def _write_prelu(graph: GraphBuilder, op: PRelu, x: ValueInfo, slope: ValueInfo) -> str:
    # ONNX lines the slopes up with the last axes.
    return graph.add("PRelu", x, graph.reshape(slope, along(0, x.ndim - 1) if x.ndim > 1 else ()))


# `saturate` and `round_mode` concern only 8-bit floats.
@imports("Cast")
def _cast(x: Symbol, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    dtype = element_type(to, "the result")
    # Values are rounded to float16, but what follows is computed in float32.
    return x.astype(dtype).astype(dtypes.working(dtype))


@imports("CastLike")
def _cast_like(x: Symbol, model: Symbol, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return x.astype(model.dtype)


@exports(Cast, Copy)
def _write_cast(graph: GraphBuilder, op: Cast | Copy, x: ValueInfo) -> str:
    return graph.cast(x, graph.result.dtype)
