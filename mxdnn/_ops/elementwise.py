"""The one operator for every function in the table, with NumPy's broadcasting."""

import functools

import numpy as np

from .._ir import dtypes
from .._ir.dispatch import apply
from .._ir.immutable import immutable
from .._ir.op import Call, Data, DType, Gradients, Op, Spec, Tensor
from .._native.errors import ParameterError
from .broadcast import broadcast_shape, sum_to
from .functions import FUNCTIONS, Function

_PIECEWISE_LINEAR = ("relu", "leaky_relu", "relu6", "clip", "hard_sigmoid", "abs")
_POLYNOMIAL_TERMS = 16
_SLOPE_FROM_RESULT = ("relu", "relu6", "clip")


@functools.lru_cache(1024)
def _result_type(kind: str, *types: DType) -> DType:
    function = FUNCTIONS[kind]
    if function.dtype is not None:
        return function.dtype(*(Spec((), dtype) for dtype in types))
    try:
        empty: Data = np.asarray(function.value(*(np.empty(0, dtype) for dtype in types)))
        return empty.dtype
    except TypeError:
        names = ", ".join(map(str, types))
        raise ParameterError(f"it is not defined for inputs of dtype {names}") from None


@immutable
class Elementwise(Op):
    kind: str
    parameters: tuple[float, ...] = ()

    @property
    def function(self) -> Function:
        return FUNCTIONS[self.kind]

    @property
    def name(self) -> str:  # type: ignore[override]
        if self.function.is_activation:
            return "activation"
        return "clip" if self.kind == "clamp" else self.kind

    @property
    def promotes(self) -> bool:  # type: ignore[override]
        return self.function.dtype is not None

    @property
    def is_approximate(self) -> bool:  # type: ignore[override]
        return self.function.is_activation

    def infer(self, *inputs: Spec) -> Spec:
        dtype = _result_type(self.kind, *[x.dtype for x in inputs])
        return Spec(functools.reduce(broadcast_shape, [x.shape for x in inputs]), dtype)

    def operand_types(self, *types: DType) -> list[DType]:
        """The type that each input is converted to before the function is applied."""
        dtype = _result_type(self.kind, *types)
        if self.kind == "where":
            return [np.dtype(bool), dtype, dtype]
        compares = dtype.kind == "b" and not self.kind.startswith("logical_")
        return [dtypes.promoted(*(Spec((), each) for each in types)) if compares else dtype] * len(
            types
        )

    def terms(self, *inputs: Spec) -> int:
        if self.kind == "power":
            return 2 * _POLYNOMIAL_TERMS
        return _POLYNOMIAL_TERMS if len(inputs) == 1 and self.kind not in _PIECEWISE_LINEAR else 1

    def reference(self, *inputs: Data) -> Data:
        return np.asarray(self.function.value(*inputs, *self.parameters))

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        inputs, (y,) = call
        if self.function.slope is not None:
            # Where the result tells the slope, the input can be overwritten, or never be stored.
            at = y if self.kind in _SLOPE_FROM_RESULT else inputs[0]
            return [apply(ElementwiseGradient(self), at, dy)]
        if self.function.gradient is None:
            return super().gradient(call, dy)
        parts = self.function.gradient(elementwise, dy, y, *inputs)
        return [None if dx is None else sum_to(dx, x.shape) for dx, x in zip(parts, inputs)]


@immutable
class ElementwiseGradient(Op):
    """For a function of one array: `dy` times the slope at `x`."""

    is_approximate = True

    forward: Elementwise

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"{self.forward.name}_gradient"

    def infer(self, x: Spec, dy: Spec) -> Spec:
        return Spec(x.shape, dtypes.promoted(x, dy))

    def terms(self, x: Spec, dy: Spec) -> int:
        return self.forward.terms(x)

    def reference(self, x: Data, dy: Data) -> Data:
        slope = self.forward.function.slope
        assert slope is not None
        return np.asarray(dy * slope(x, *self.forward.parameters))


def elementwise(kind: str, *inputs: Tensor) -> Tensor:
    return apply(Elementwise(kind), *inputs)
