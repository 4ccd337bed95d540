"""Sequences of arrays, which pass between plans and never through one.

The functions see through a sequence that was put together from symbols, so that one of fixed length
usually leaves no trace in the graph.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._ir.fresh import fresh_size
from .._ir.graph import Subprogram
from .._ir.immutable import immutable
from .._ir.op import FLOAT32, DType, Spec
from .._ir.symbol import Symbol, spec_of, trace
from .._ir.value_types import (
    UNRANKED,
    VARIES,
    Items,
    SequenceType,
    instance_of,
    is_unranked,
    sequence_type,
)
from .._native.array import as_array
from .._native.errors import BoundsError, ModelError, ShapeError
from .arguments import axis_of
from .concat import concat, with_size
from .control import Declared, only_element, readable


@immutable
class SequenceOp(Declared):
    is_plumbing = True

    def run(self, subprograms: Sequence[Subprogram], *inputs: Any) -> Sequence[Any]:
        return [self.result(*inputs)]

    def result(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError


@immutable
class SequenceConstruct(SequenceOp):
    name = "sequence"

    is_optional: bool

    def result(self, *arrays: Any) -> Items:
        return Items(arrays, self.is_optional)


@immutable
class SequenceInsert(SequenceOp):
    name = "sequence_insert"

    def result(self, items: Items, x: Any, position: Any = None) -> Items:
        values = items.values
        at = len(values) if position is None else _place(position, len(values), may_append=True)
        return Items((*values[:at], x, *values[at:]))


@immutable
class SequenceErase(SequenceOp):
    name = "sequence_erase"

    def result(self, items: Items, position: Any) -> Items:
        at = _place(position, len(items.values))
        return Items(items.values[:at] + items.values[at + 1 :])


@immutable
class SequenceAt(SequenceOp):
    name = "sequence_at"

    def result(self, items: Items, position: Any) -> Any:
        return items.values[_place(position, len(items.values))]


@immutable
class SplitToSequence(SequenceOp):
    """A second input has the length of each part, or one length for all. By default that is 1."""

    name = "split_to_sequence"

    axis: int
    keepdims: bool

    def result(self, x: Any, split: Any = None) -> Items:
        size = x.shape[self.axis]
        lengths: Any = 1 if split is None else readable(split).tolist()
        if isinstance(lengths, list):
            fits = sum(lengths) == size and min(lengths, default=0) >= 0
        elif fits := lengths > 0:
            lengths = [lengths] * -(-size // lengths)
        if not fits:
            raise ShapeError(
                f"split={lengths!s:.60} does not fit axis={self.axis} of shape {x.shape}"
            )
        bounds = itertools.pairwise(itertools.accumulate(lengths, initial=0))
        parts = (slice(start, stop) if self.keepdims else start for start, stop in bounds)
        return Items(tuple(x[(*[slice(None)] * self.axis, part, ...)] for part in parts))


@immutable
class ConcatFromSequence(SequenceOp):
    name = "concat_from_sequence"
    is_plumbing = False

    axis: int
    new_axis: bool

    def result(self, items: Items) -> Any:
        arrays = list(map(readable, items.values))
        try:
            return (np.stack if self.new_axis else np.concatenate)(arrays, self.axis)
        except ValueError as error:
            raise ShapeError(str(error)) from None


def _place(position: Any, length: int, *, may_append: bool = False) -> int:
    at: int = only_element(position, "the position")
    if not -length <= at < length + may_append:
        raise BoundsError(f"position {at} is out of bounds for a sequence of length {length}")
    return at + length * (at < 0)


def type_of(sequence: Symbol) -> SequenceType:
    if (kind := sequence_type(sequence.dtype)) is None:
        raise ModelError(f"an input is a tensor of {sequence.dtype}, expected a sequence")
    return kind


def construct(
    values: Sequence[Symbol], dtype: DType = FLOAT32, *, is_optional: bool = False
) -> Symbol:
    """`dtype` is for one with no values."""
    kind = SequenceType(Spec((), dtype), is_vacant=True, is_optional=is_optional)
    for x in values:
        kind = kind.holding(spec_of(x))
    return trace(SequenceConstruct((kind.of_length(len(values)),), is_optional), values)[0]


def _known(sequence: Symbol, position: Symbol | None = None) -> list[Symbol] | None:
    """Its values, if both they and the position are known by now."""
    is_literal = position is None or position._node.is_literal
    is_known = is_literal and isinstance(sequence._node.op, SequenceConstruct)
    return list(sequence._node.inputs) if is_known else None


def _literal(position: Symbol) -> Any:
    return as_array(position._node.data)


def insert(sequence: Symbol, x: Symbol, position: Symbol | None = None) -> Symbol:
    if (values := _known(sequence, position)) is not None:
        at = len(values)
        values.insert(
            _place(_literal(position), at, may_append=True) if position is not None else at, x
        )
        return construct(values)
    spec = type_of(sequence).holding(spec_of(x)).of_length(sequence.shape[0] + 1)
    return trace(SequenceInsert((spec,)), [sequence, x, *([] if position is None else [position])])[
        0
    ]


def erase(sequence: Symbol, position: Symbol) -> Symbol:
    kind = type_of(sequence)
    if (values := _known(sequence, position)) is not None:
        del values[_place(_literal(position), len(values))]
        return construct(values, kind.element.dtype)
    return trace(SequenceErase((kind.of_length(fresh_size("length")),)), [sequence, position])[0]


def element_at(sequence: Symbol, position: Symbol) -> Symbol:
    if (values := _known(sequence, position)) is not None:
        return values[_place(_literal(position), len(values))]
    return trace(SequenceAt((instance_of(_element(sequence), "element"),)), [sequence, position])[0]


def _element(sequence: Symbol) -> Spec:
    if (kind := type_of(sequence)).is_vacant:
        raise ShapeError("the sequence is empty")
    return kind.element


def split_to_sequence(x: Symbol, split: Symbol | None, axis: int, *, keepdims: bool) -> Symbol:
    """`keepdims` counts only without `split`."""
    axis = axis_of(x.shape, axis)
    if split is None:
        shape, count = (*x.shape[:axis], *[1] * keepdims, *x.shape[axis + 1 :]), x.shape[axis]
    else:
        shape, keepdims = with_size(x.shape, axis, VARIES), True
        count = split.shape[0] if split.ndim else fresh_size("length")
    op = SplitToSequence((SequenceType(Spec(shape, x.dtype)).of_length(count),), axis, keepdims)
    return trace(op, [x] if split is None else [x, split])[0]


def concat_from_sequence(sequence: Symbol, axis: int, *, new_axis: bool) -> Symbol:
    spec = _element(sequence)
    if is_unranked(spec.dtype):
        return trace(ConcatFromSequence((UNRANKED,), axis, new_axis), [sequence])[0]
    axis = axis_of(spec.shape + (1,) * new_axis, axis)
    if (values := _known(sequence)) is not None:
        index = (*[slice(None)] * axis, None)
        result: Symbol = concat([x[index] if new_axis else x for x in values], axis)
        return result
    each = 1 if new_axis else spec.shape[axis]
    total = VARIES if each == VARIES else each * sequence.shape[0]
    shape = (*spec.shape[:axis], total, *spec.shape[axis + (not new_axis) :])
    op = ConcatFromSequence((instance_of(Spec(shape, spec.dtype), "concat"),), axis, new_axis)
    return trace(op, [sequence])[0]
