"""The one definition of an operator, which eager calls, graphs, gradients and exporters share."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._native.errors import UnsupportedError

if TYPE_CHECKING:
    from .quantization import QuantParams

Shape: TypeAlias = tuple[int, ...]
DType: TypeAlias = np.dtype[Any]
Data: TypeAlias = NDArray[Any]
Tensor: TypeAlias = Any
"""A LayoutArray, or a Symbol where the inputs are symbols."""
Gradients: TypeAlias = Sequence[Tensor | None]

FLOAT32: DType = np.dtype(np.float32)


class Spec(NamedTuple):
    """All that is known of an array before it is computed."""

    shape: Shape
    dtype: DType

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Call(NamedTuple):
    """One use of an operator, as symbols whose shapes and types are known."""

    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]


OPERATORS: dict[str, type["Op"]] = {}
"""Every operator that has been imported, by its class's name."""


class Op:
    """An operator with its parameters, checked as far as they can be without shapes.

    `infer` and `reference` take one argument for each input, and return one result or a tuple of
    `output_count`. Neither ever sees `out`, `req`, a view or a cache. Each operator's class is
    decorated with `immutable`, and its fields are the parameters.
    """

    name: ClassVar[str]
    weights: ClassVar[tuple[int, ...]] = ()
    """The inputs that seldom change, so that it pays to keep them packed between eager calls."""
    promotes: ClassVar[bool] = True
    """Whether the inputs are first converted to the result's type, or to float32 if wider."""
    is_pure: ClassVar[bool] = True
    """Whether equal inputs give equal results, with no other effect."""
    is_plumbing: ClassVar[bool] = False
    """Whether it is part of the arrays' own workings, which `options` do not touch."""
    names_its_errors: ClassVar[bool] = False
    """Whether its errors already say where in a graph they arose."""
    is_approximate: ClassVar[bool] = False
    """Whether kernels use polynomials, whose error does not shrink with the result."""
    is_heavy: ClassVar[bool] = False
    """Whether its work can far outgrow its arrays, so that there is a limit on it in a file."""
    takes_epilogue: ClassVar[bool] = False
    """Whether a kernel can apply the activations after it before storing its result."""
    takes_addend: ClassVar[bool] = False
    """Whether that epilogue may hold a sum with another array."""
    is_fusion: ClassVar[bool] = False
    """Whether it only groups other operators, which a graph holds one by one until it is fused."""

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("mxdnn._ops."):
            OPERATORS[cls.__name__] = cls

    @property
    def output_count(self) -> int:
        return 1

    def infer(self, *args: Any, **kwargs: Any) -> Spec | tuple[Spec, ...]:
        """The result's shape and type. Raises every error that shapes and types can cause."""
        raise NotImplementedError

    def reference(self, *args: Any, **kwargs: Any) -> Data | tuple[Data, ...]:
        """The definition in NumPy, which is also the fallback. The inputs are read-only."""
        raise NotImplementedError

    def decompose(self, *args: Any, **kwargs: Any) -> Tensor:
        """The results, from other operators on symbols."""
        raise NotImplementedError

    def gradient(self, call: Call, *args: Any, **kwargs: Any) -> Gradients:
        """One gradient for each input, given one for each output. None stands for zeros."""
        raise UnsupportedError(f"{self.name} has no gradient")

    def terms(self, *args: Any, **kwargs: Any) -> int:
        """How many terms are summed for each result, which sets both the work and the error."""
        return 1

    def keeps(self, qparams: "QuantParams") -> bool:
        """Whether it only selects and moves elements, so its kernel may take quantised ones."""
        return False

    @property
    def result_qparams(self) -> "QuantParams | None":
        """How it quantises its result, if it does."""
        return None

    def updates(self, call: Call) -> dict[int, Tensor]:
        """New values for the inputs, by position, that the call changes in place."""
        return {}

    def for_inference(self) -> "Op":
        """What the operator becomes when a graph is not training."""
        return self


def several(results: Any) -> tuple[Any, ...]:
    """An operator's results as a tuple, however many there are."""
    return results if type(results) is tuple else (results,)
