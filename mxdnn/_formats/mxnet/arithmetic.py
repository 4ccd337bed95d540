"""Element-wise arithmetic in its families, reductions and matrix products."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ..._compile import dtypes
from ..._compile.op import Tensor
from ..._native.errors import ShapeError
from ..._ops import reduce
from ..._ops.activation import activation
from ..._ops.add_n import add_n
from ..._ops.arithmetic import add, divide, maximum, minimum, multiply, power, subtract
from .attributes import Attributes
from .layer import Layer, axis_in, translates
from .records import DTYPES
from .shapes import at_least_1d

_Function = Callable[..., Tensor]

_UNARY: dict[str, _Function] = {
    **{
        name: partial(activation, act_type=name)
        for name in (
            *("relu", "sigmoid", "log_sigmoid", "tanh", "softsign", "mish"),
            *("abs", "exp", "log", "sqrt", "square"),
        )
    },
    "negative": np.negative,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "log2": lambda x: np.log(x) / math.log(2),
    "log10": lambda x: np.log(x) / math.log(10),
    "degrees": lambda x: x * (180 / math.pi),
    "radians": lambda x: x * (math.pi / 180),
}

# The function; its name in `broadcast_*`, in `_*_scalar` and in `_npi_*`; and its oldest name.
_BINARY: list[tuple[_Function, str, str, str, str]] = [
    (add, "add", "plus", "add", "Plus"),
    (subtract, "sub", "minus", "subtract", "Minus"),
    (multiply, "mul", "mul", "multiply", "Mul"),
    (divide, "div", "div", "true_divide", "Div"),
    (power, "power", "power", "power", "Power"),
    (maximum, "maximum", "maximum", "maximum", "Maximum"),
    (minimum, "minimum", "minimum", "minimum", "Minimum"),
]


def _plain(function: _Function, inputs: int, _: Attributes) -> Layer:
    return Layer(function, inputs)


def _of_equal_shapes(function: _Function, _: Attributes) -> Layer:
    def run(a: Tensor, b: Tensor) -> Tensor:
        if a.shape != b.shape:
            raise ShapeError(f"the inputs have shapes {a.shape} and {b.shape}, expected the same")
        return _typed_like(a, function(a, b))

    return Layer(run, inputs=2)


def _broadcasting(function: _Function, _: Attributes) -> Layer:
    return Layer(lambda a, b: _typed_like(a, function(a, b)), inputs=2)


def _with_scalar(function: _Function, attributes: Attributes, *, swapped: bool = False) -> Layer:
    attributes.ignore("is_int")
    scalar = attributes.number("scalar")

    def run(x: Tensor) -> Tensor:
        return _typed_like(x, function(scalar, x) if swapped else function(x, scalar))

    return Layer(run)


def _typed_like(x: Tensor, y: Tensor) -> Tensor:
    """MXNet keeps the input's type, even for a comparison or for a quotient of integers."""
    return y if dtypes.is_floating(x.dtype) and dtypes.is_floating(y.dtype) else y.astype(x.dtype)


for _name, _function in _UNARY.items():
    translates(_name, f"_npi_{_name}", f"_npx_{_name}")(partial(_plain, _function, 1))

for _function, _short, _name, _numpy, _old in _BINARY:
    _same, _any = partial(_of_equal_shapes, _function), partial(_broadcasting, _function)
    translates(f"elemwise_{_short}", f"_{_short}", f"_{_name}", f"_{_old}")(_same)
    translates(f"broadcast_{_short}", f"broadcast_{_name}", f"_npi_{_numpy}")(_any)
    translates(f"_{_name}_scalar", f"_{_old}Scalar", f"_npi_{_numpy}_scalar")(
        partial(_with_scalar, _function)
    )
    translates(f"_r{_name}_scalar", f"_R{_old}Scalar", f"_npi_r{_numpy}_scalar")(
        partial(_with_scalar, _function, swapped=True)
    )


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


def _reduction(function: _Function, attributes: Attributes, *, scalars: bool = False) -> Layer:
    given, keepdims = attributes.integers("axis", ()), attributes.flag("keepdims")
    excludes = attributes.flag("exclude")
    attributes.choice("dtype", ["float32"], "float32")

    def run(x: Tensor) -> Tensor:
        listed = {axis_in(x.ndim, axis) for axis in given}
        axes = [axis for axis in range(x.ndim) if not given or (axis in listed) != excludes]
        y = _typed_like(x, function(x, axes, keepdims=keepdims))
        return y if scalars else at_least_1d(y)

    return Layer(run)


for _name in ("sum", "mean", "max", "min"):
    _function = getattr(reduce, _name)
    translates(_name, f"{_name}_axis")(partial(_reduction, _function))
    translates(f"_np_{_name}", f"_npi_{_name}")(partial(_reduction, _function, scalars=True))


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
