"""Element-wise arithmetic in its families, reductions and matrix products."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ...._ir import dtypes
from ...._ir.dispatch import apply
from ...._ir.guards import mismatch
from ...._ir.op import FLOAT32, Tensor
from ...._ir.symbol import lift
from ...._native.errors import ModelError, ShapeError
from ...._ops import reduce
from ...._ops.activation import activation
from ...._ops.add_n import add_n
from ...._ops.arithmetic import add, divide, maximum, minimum, multiply, power, subtract
from ...._ops.cumulative import cumsum
from ...._ops.elementwise import Elementwise
from ..attributes import Attributes
from ..layer import Layer, axis_in, translates
from ..records import DTYPES
from .shapes import at_least_1d

_Function = Callable[..., Tensor]


def _elementwise(kind: str, *inputs: Tensor) -> Tensor:
    """A Python number takes the type of the arrays beside it, if that is a floating one."""
    like = next(x.dtype for x in inputs if not isinstance(x, float))
    dtype = like if dtypes.is_floating(like) else None
    return apply(
        Elementwise(kind), *(np.array(x, dtype) if type(x) is float else x for x in inputs)
    )


_floor, _sign, _where = (partial(_elementwise, kind) for kind in ("floor", "sign", "where"))


def _truncate(x: Tensor) -> Tensor:
    return _sign(x) * _floor(abs(x))


def _round(x: Tensor) -> Tensor:
    """Halves go away from zero."""
    whole = _truncate(x)
    return whole + _truncate(2 * (x - whole))


def _rint(x: Tensor) -> Tensor:
    """Halves go down, and not to even."""
    below = _floor(x)
    return _where(_elementwise("greater", x - below, 0.5), below + 1, below)


def odd_root(x: Tensor, degree: int = 3) -> Tensor:
    """The real one, which has the sign of `x`."""
    return _sign(x) * abs(x) ** (1 / degree)


def _divide(a: Tensor, b: Tensor) -> Tensor:
    is_whole = all(x.is_integer() if type(x) is float else x.dtype.kind in "iu" for x in (a, b))
    return _elementwise("truncated_divide", a, b) if is_whole else divide(a, b)


def _power(a: Tensor, b: Tensor) -> Tensor:
    return np.square(a) if type(b) is float and b == 2 else power(_inexact(a), b)


def _hypot(a: Tensor, b: Tensor) -> Tensor:
    a, b = _inexact(a), _inexact(b)
    return np.sqrt(a * a + b * b)


def _inexact(x: Tensor) -> Tensor:
    return x if type(x) is float else x.astype(dtypes.quotient(x.dtype))


def _modulo(a: Tensor, b: Tensor) -> Tensor:
    """0 where the divisor is."""
    if type(b) is float:
        return _elementwise("mod", a, b) if b else a * 0
    return _where(_elementwise("equal", b, 0.0), b, _elementwise("mod", a, b))


_ACTIVATIONS = "relu sigmoid log_sigmoid tanh softsign mish abs exp log sqrt square"
_ELEMENTWISE = """
    floor ceil sign erf log1p logical_not
    sin cos tan arcsin arccos arctan sinh cosh arcsinh arccosh arctanh
"""
_UNARY: dict[str, _Function] = {
    **{name: partial(activation, act_type=name) for name in _ACTIVATIONS.split()},
    **{name: partial(_elementwise, name) for name in _ELEMENTWISE.split()},
    "negative": np.negative,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "cbrt": odd_root,
    "rcbrt": lambda x: 1 / odd_root(x),
    "log2": lambda x: np.log(x) / math.log(2),
    "log10": lambda x: np.log(x) / math.log(10),
    "expm1": lambda x: np.tanh(x / 2) * (np.exp(x) + 1),  # keeps its digits near zero
    "degrees": lambda x: x * (180 / math.pi),
    "radians": lambda x: x * (math.pi / 180),
    "trunc": _truncate,
    "fix": _truncate,
    "round": _round,
    "rint": _rint,
}
_BINARY: dict[str, _Function] = {
    "plus": add,
    "minus": subtract,
    "mul": multiply,
    "div": _divide,
    "power": _power,
    "maximum": maximum,
    "minimum": minimum,
    "mod": _modulo,
    "hypot": _hypot,
    "not_equal": lambda a, b: _elementwise("logical_not", _elementwise("equal", a, b)),
    "lesser": partial(_elementwise, "less"),
    "lesser_equal": partial(_elementwise, "less_equal"),
    **{
        name: partial(_elementwise, name)
        for name in (
            "equal",
            "greater",
            "greater_equal",
            "logical_and",
            "logical_or",
            "logical_xor",
        )
    },
}
_SYNONYMS = {"plus": "add", "minus": "sub"}

# MXNet 2 writes its NumPy-like operators under other names. They promote types as NumPy does.
_NUMPY_UNARY = {
    **{f"_npi_{name}": name for name in ("tanh", "exp", "log", "sqrt", "square", "negative")},
    **{"_npi_absolute": "abs", "_npx_relu": "relu", "_npx_sigmoid": "sigmoid"},
}
_NUMPY_BINARY = (add, subtract, multiply, divide, power, maximum, minimum)


def _typed_like(x: Tensor, y: Tensor) -> Tensor:
    """MXNet keeps the input's type, even for a comparison or for a quotient of integers."""
    return y if dtypes.is_floating(x.dtype) and dtypes.is_floating(y.dtype) else y.astype(x.dtype)


def _keeping_type(function: _Function) -> _Function:
    def run(*inputs: Tensor) -> Tensor:
        return _typed_like(next(x for x in inputs if type(x) is not float), function(*inputs))

    return run


def _plain(function: _Function, inputs: int, _: Attributes) -> Layer:
    return Layer(function, inputs)


def _of_equal_shapes(function: _Function, _: Attributes) -> Layer:
    def run(a: Tensor, b: Tensor) -> Tensor:
        if mismatch(a.shape, b.shape):
            raise ShapeError(f"the inputs have shapes {a.shape} and {b.shape}, expected the same")
        return function(a, b)

    return Layer(run, inputs=2)


def _with_scalar(function: _Function, attributes: Attributes, *, first: bool = False) -> Layer:
    scalar, is_int = attributes.number("scalar"), attributes.flag("is_int", True)

    def run(x: Tensor) -> Tensor:
        y: Tensor = scalar
        if x.dtype.kind in "biu" and function is divide:  # `true_divide`
            x = x.astype(FLOAT32)
        elif x.dtype.kind in "biu" and not is_int:
            x = x.astype(np.float64)
        elif x.dtype.kind in "biu":  # the scalar takes the array's type, whatever that loses
            if not -(2**63) <= scalar < 2**63:
                raise ModelError(f"scalar={scalar}, expected an integer")
            x = x.astype(np.int64 if x.dtype == bool else x.dtype)
            y = lift(np.array(int(scalar)).astype(x.dtype))
        return function(y, x) if first else function(x, y)

    return Layer(run)


def _translate_family(name: str, function: _Function) -> None:
    synonym, old = _SYNONYMS.get(name, name), name.title().replace("_", "")
    translates(f"elemwise_{synonym}", f"_{synonym}", f"_{name}", f"_{old}", f"_{name.title()}")(
        partial(_of_equal_shapes, function)
    )
    translates(f"broadcast_{name}", f"broadcast_{synonym}")(partial(_plain, function, 2))
    translates(f"_{name}_scalar", f"_{old}Scalar")(partial(_with_scalar, function))
    translates(f"_r{name}_scalar", f"_R{old}Scalar")(partial(_with_scalar, function, first=True))


for _name, _function in _UNARY.items():
    translates(_name)(partial(_plain, _keeping_type(_function), 1))
for _name, _function in _BINARY.items():
    _translate_family(_name, _keeping_type(_function))
for _name, _classic in _NUMPY_UNARY.items():
    translates(_name)(partial(_plain, _UNARY[_classic], 1))
for _function in _NUMPY_BINARY:
    _name = _function.__name__.replace("divide", "true_divide")
    translates(f"_npi_{_name}")(partial(_plain, _function, 2))
    translates(f"_npi_{_name}_scalar")(partial(_with_scalar, _function))
    translates(f"_npi_r{_name}_scalar")(partial(_with_scalar, _function, first=True))


@translates("add_n", "ElementWiseSum")
def _add_n(attributes: Attributes) -> Layer:
    attributes.ignore("num_args")
    return Layer(add_n, inputs=None)


@translates("clip")
def _clip(attributes: Attributes) -> Layer:
    low, high = attributes.number("a_min"), attributes.number("a_max")
    return Layer(lambda x: _typed_like(x, activation(x, "clip", alpha=low, beta=high)))


@translates("hard_sigmoid")
def _hard_sigmoid(attributes: Attributes) -> Layer:
    alpha, beta = attributes.number("alpha", 0.2), attributes.number("beta", 0.5)
    return Layer(partial(activation, act_type="hard_sigmoid", alpha=alpha, beta=beta))


@translates("Cast", "cast", "amp_cast")
def _cast(attributes: Attributes) -> Layer:
    dtype = np.dtype(attributes.choice("dtype", [dtype.name for dtype in DTYPES.values()]))
    # Values are rounded to float16, but what follows is computed in float32.
    return Layer(lambda x: x.astype(dtype).astype(dtypes.working(dtype)))


@translates("amp_multicast")
def _multicast(attributes: Attributes) -> Layer:
    """It brings float16 and float32 to one type, and both are float32 here."""
    attributes.refuse("cast_narrow")
    return Layer(lambda *inputs: inputs, inputs=attributes.integer("num_outputs", least=1))


@translates("smooth_l1")
def _smooth_l1(attributes: Attributes) -> Layer:
    if not 0 < (sigma := abs(attributes.number("scalar", 1))) < 1e18:
        raise ModelError(f"scalar={sigma}, expected a finite number other than 0")
    knee = 1 / sigma / sigma
    return Layer(lambda x: _where(abs(x) > knee, abs(x) - knee / 2, x * x / (2 * knee)))


def _reduction(function: _Function, attributes: Attributes, *, like_numpy: bool = False) -> Layer:
    requested, keepdims = attributes.integers("axis", ()), attributes.flag("keepdims")
    excludes = attributes.flag("exclude")
    attributes.choice("initial", ["None"], "None")
    attributes.choice("dtype", ["float32"], "float32")

    def run(x: Tensor) -> Tensor:
        listed = {axis_in(x.ndim, axis) for axis in requested}
        axes = [axis for axis in range(x.ndim) if not requested or (axis in listed) != excludes]
        y = function(x, axes, keepdims=keepdims)
        return y if like_numpy else at_least_1d(_typed_like(x, y))

    return Layer(run)


for _name in ("sum", "mean", "max", "min"):
    _function = getattr(reduce, _name)
    translates(_name, f"{_name}_axis")(partial(_reduction, _function))
    translates(f"_np_{_name}", f"_npi_{_name}")(partial(_reduction, _function, like_numpy=True))


def _position_of(function: _Function, attributes: Attributes) -> Layer:
    axis, keepdims = attributes.integer("axis", None), attributes.flag("keepdims")
    return Layer(lambda x: at_least_1d(function(x, axis, keepdims=keepdims)).astype(FLOAT32))


translates("argmax")(partial(_position_of, reduce.argmax))
translates("argmin")(partial(_position_of, reduce.argmin))


@translates("argmax_channel")
def _argmax_channel(_: Attributes) -> Layer:
    return Layer(lambda x: reduce.argmax(x, 1).astype(x.dtype))


@translates("_np_cumsum", "_npi_cumsum")
def _cumsum(attributes: Attributes) -> Layer:
    attributes.choice("dtype", ["float32"], "float32")
    return Layer(partial(cumsum, axis=attributes.integer("axis", None)))


@translates("norm")
def _norm(attributes: Attributes) -> Layer:
    attributes.choice("out_dtype", ["float32"], "float32")
    is_euclidean = attributes.choice("ord", ("1", "2"), "2") == "2"
    total = _reduction(reduce.sum, attributes).run
    return Layer(lambda x: np.sqrt(total(np.square(x))) if is_euclidean else total(abs(x)))


@translates("dot")
def _dot(attributes: Attributes) -> Layer:
    """It sums over the last axis of one and the first of the other, unless they are transposed."""
    attributes.ignore("forward_stype")
    flips_a, flips_b = attributes.flag("transpose_a"), attributes.flag("transpose_b")

    def run(a: Tensor, b: Tensor) -> Tensor:
        a = a.transpose(*range(1, a.ndim), 0) if flips_a else a
        b = b.transpose(-1, *range(b.ndim - 1)) if flips_b else b
        y = a @ b.reshape(*b.shape[:1], math.prod(b.shape[1:]))
        return at_least_1d(y.reshape((*a.shape[:-1], *b.shape[1:])))

    return Layer(run, inputs=2)


def _transposed(x: Tensor) -> Tensor:
    return x.transpose(*range(x.ndim - 2), -1, -2)


@translates("batch_dot", "_linalg_gemm2", "linalg_gemm2")
def _batch_dot(attributes: Attributes) -> Layer:
    attributes.ignore("forward_stype")
    attributes.choice("axis", ["-2"], "-2")
    flips_a, flips_b = attributes.flag("transpose_a"), attributes.flag("transpose_b")
    alpha = attributes.number("alpha", 1)

    def run(a: Tensor, b: Tensor) -> Tensor:
        y = (_transposed(a) if flips_a else a) @ (_transposed(b) if flips_b else b)
        return y if alpha == 1 else y * alpha

    return Layer(run, inputs=2)
