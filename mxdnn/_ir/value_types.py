"""What passes between Dynamic operators besides arrays of known rank, and where two specs meet."""

from dataclasses import replace
from typing import Any, ClassVar, cast

from .._native.errors import ModelError
from .dim import dim
from .fresh import fresh_size, revealed_in
from .immutable import immutable
from .op import DType, Shape, Spec

VARIES = dim("?")
"""A size that differs between branches, between iterations or between a sequence's elements."""


@immutable
class _Opaque:
    """Takes the place of a Spec's dtype."""

    kind: ClassVar[str] = "O"
    itemsize: ClassVar[int] = 0


UNRANKED = Spec((), cast(DType, _Opaque()))
"""A value of which only running tells the number of axes, and so anything at all."""


@immutable
class SequenceType(_Opaque):
    """The type of a sequence, whose shape is `(length,)`. An optional is one of at most one."""

    element: Spec
    is_vacant: bool = False
    """Whether it is always empty, so that `element` gives only a dtype."""
    is_optional: bool = False

    def of_length(self, length: int) -> Spec:
        return Spec((length,), cast(DType, self))

    def holding(self, element: Spec) -> "SequenceType":
        element = element if self.is_vacant else joined(self.element, element)
        return replace(self, element=element, is_vacant=False)

    def __str__(self) -> str:
        return f"{'optional' if self.is_optional else 'sequence'} of {self.element.dtype}"


@immutable
class Items:
    """A sequence or an optional as a graph runs."""

    values: tuple[Any, ...]
    is_optional: bool = False

    @property
    def shape(self) -> Shape:
        return (len(self.values),)


def sequence_type(dtype: object) -> SequenceType | None:
    return dtype if isinstance(dtype, SequenceType) else None


def is_unranked(dtype: object) -> bool:
    return type(dtype) is _Opaque


def joined(a: Spec, b: Spec) -> Spec:
    """What holds of a value that may have either spec."""
    if is_unranked(a.dtype) or is_unranked(b.dtype):
        return UNRANKED
    shape = tuple(m if m == n else VARIES for m, n in zip(a.shape, b.shape))
    one, other = sequence_type(a.dtype), sequence_type(b.dtype)
    if one and other and one.is_optional == other.is_optional:
        return (one if other.is_vacant else one.holding(other.element)).of_length(*shape)
    if (one and one.is_optional) or (other and other.is_optional):
        return UNRANKED  # ONNX lets a plain value stand for an optional that has one
    if one or other or a.dtype != b.dtype:
        raise ModelError(f"a value has type {a.dtype} in one place and {b.dtype} in another")
    return Spec(shape, a.dtype) if a.ndim == b.ndim else UNRANKED


def without_sizes_since(mark: int, spec: Spec) -> Spec:
    """The spec as it is seen from outside the subgraph that began at that `size_mark`."""
    shape = tuple(VARIES if revealed_in([size], mark) else size for size in spec.shape)
    if kind := sequence_type(spec.dtype):
        return replace(kind, element=without_sizes_since(mark, kind.element)).of_length(*shape)
    return Spec(shape, spec.dtype)


def instance_of(spec: Spec, stem: str) -> Spec:
    """The spec of one value, with a name for each size that varies."""
    return Spec(tuple(fresh_size(stem) if n == VARIES else n for n in spec.shape), spec.dtype)
