"""The table of ONNX's operators, and what their translations share.

A translation is a function whose signature mirrors the operator: inputs by position, attributes by
keyword. So one parameter serves for an attribute that a later opset turned into an input, and an
attribute that it does not name is refused.
"""

import inspect
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..._array.creation import array
from ..._ir import dtypes
from ..._ir.dim import is_static
from ..._ir.op import Data, DType
from ..._ir.symbol import Symbol, lift
from ..._native.errors import ModelError, ParameterError, UnsupportedError
from ..._ops.sizes import from_sizes
from .graph import Operation

OLDEST_OPSET = 7
FLOAT, FLOAT16, INT64 = 1, 10, 7
"""ONNX's codes for these types."""

_Function = TypeVar("_Function", bound=Callable[..., Any])
_TYPE_NAMES = "- float32 uint8 int8 uint16 int16 int32 int64 - bool float16 float64 uint32 uint64"
_TYPES = {code: name for code, name in enumerate(_TYPE_NAMES.split()) if name != "-"}


class Translation(NamedTuple):
    function: Callable[..., Any]
    signature: inspect.Signature
    static: frozenset[int]
    """The inputs that decide shapes or attributes. They arrive as NumPy arrays."""
    sizes: frozenset[int]
    """Those among them whose elements may be Dims. In the others, a free size becomes a guard."""
    weights: Collection[int]
    """The inputs that are parameters even if they hold a single number."""
    outputs: int | None
    """How many it can give, or None for any number."""

    def objection(self, operation: Operation) -> str | None:
        """What keeps it from translating the node, as far as that is known without shapes."""
        if unknown := sorted(operation.attributes.keys() - self.signature.parameters.keys()):
            return f"{operation.kind} with the attribute {unknown[0]!r}"
        if self.outputs is not None and len(operation.outputs) > self.outputs:
            return f"{operation.kind} with {len(operation.outputs)} outputs"
        return None

    def keywords(self, operation: Operation, inputs: Sequence[Any]) -> dict[str, Any]:
        """The attributes, and whichever facts about the node it asks for."""
        facts = {
            "output_count": len(operation.outputs),
            "input_dtype": getattr(inputs[0], "dtype", None) if inputs else None,
        }
        return operation.attributes | {k: facts[k] for k in facts if k in self.signature.parameters}

    def check(self, operation: Operation) -> None:
        try:
            self.signature.bind(*operation.inputs, **self.keywords(operation, ()))
        except TypeError as error:
            raise ModelError(f"node {operation.name!r}: {operation.kind}: {error}") from None


TRANSLATIONS: dict[str, dict[int, Translation]] = {}
"""By operator, then by the first opset that each serves."""


def translates(
    kind: str,
    *,
    since: int = OLDEST_OPSET,
    static: str = "",
    sizes: str = "",
    weights: Collection[int] = (),
    outputs: int | None = 1,
) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        signature = inspect.signature(function)
        fixed, free = (
            frozenset(map(list(signature.parameters).index, names.split()))
            for names in (static, sizes)
        )
        translation = Translation(function, signature, fixed | free, free, weights, outputs)
        TRANSLATIONS.setdefault(kind, {})[since] = translation
        return function

    return register


def translation_of(kind: str, opset: int) -> Translation | None:
    versions = TRANSLATIONS.get(kind, {})
    return versions.get(max((since for since in versions if since <= opset), default=0))


class Constant(Symbol):
    """A leaf that is no parameter, so that a translation may rely on its value."""

    __slots__ = ("value",)

    def __init__(self, value: Data, name: str | None = None, *, is_half: bool = False) -> None:
        """`is_half` tells that it has only the digits of a float16, whatever its type here."""
        # mxdnn caches what it derives from an array only if it owns that array.
        leaf = lift(array(value), name)._node
        super().__init__(replace(leaf, is_literal=True, is_half=is_half))
        self.value = value


def holding(values: ArrayLike, dtype: DTypeLike = np.int64, *, is_half: bool = False) -> Symbol:
    """A symbol for an array of numbers, of which some may be Dims."""
    items = np.array(values, object)
    if is_static(items.flat):
        return Constant(items.astype(dtype), is_half=is_half)
    return from_sizes(list(items.flat), items.shape, np.dtype(dtype))


def scalar(symbol: Symbol | None) -> Any:
    """A constant's one number. Anything else gives None."""
    return symbol.value.item() if isinstance(symbol, Constant) and symbol.size == 1 else None


def listed(value: Any) -> list[Any]:
    """An attribute, or the input that replaced it, as Python numbers."""
    return [] if value is None else list(np.ravel(value).tolist())


def element_type(code: int, owner: str) -> DType:
    if code not in _TYPES:
        raise UnsupportedError(f"{owner} has ONNX's element type {code}, which is not supported")
    return np.dtype(_TYPES[code])


def widened(value: Data) -> Data:
    return value.astype(dtypes.working(value.dtype), copy=False)


def one_of(attribute: str, value: Any, *supported: Any) -> None:
    if value not in supported:
        raise UnsupportedError(f"{attribute}={value!r} is not supported")


def positive_axes(axes: Any, ndim: int) -> list[int]:
    given = listed(axes)
    are_in_range = all(-ndim <= axis < ndim for axis in given)
    if not are_in_range or len({axis % ndim for axis in given}) < len(given):
        raise ParameterError(f"axes={given}, expected different axes among {ndim}")
    return [axis % ndim for axis in given]
