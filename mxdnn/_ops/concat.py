"""Joining arrays along an axis, and cutting one apart."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._ir import dtypes
from .._ir.dispatch import call
from .._ir.guards import mismatch, violated
from .._ir.immutable import immutable
from .._ir.op import Call, Data, Gradients, Op, Shape, Spec, Tensor, several
from .._ir.quantization import QuantParams
from .._ir.symbol import implements
from .._native.errors import ParameterError, ShapeError
from .arguments import axis_of, integer, is_sequence
from .copy import store
from .views import Span

__all__ = ["concat", "split"]


@immutable
class Concat(Op):
    name = "concat"
    promotes = False

    axis: int = 1

    def infer(self, *arrays: Spec) -> Spec:
        if not arrays:
            raise ParameterError("arrays is empty, expected at least one")
        first = arrays[0].shape
        axis = axis_of(first, self.axis)
        others = with_size(first, axis, 0)
        for position, array in enumerate(arrays):
            if array.ndim != len(first) or mismatch(with_size(array.shape, axis, 0), others):
                raise ShapeError(
                    f"arrays[{position}] has shape {array.shape}, expected {first} "
                    f"on every axis but axis={self.axis}"
                )
        total = sum(array.shape[axis] for array in arrays)
        return Spec(with_size(first, axis, total), dtypes.promoted(*arrays))

    def keeps(self, qparams: QuantParams) -> bool:
        return True

    def reference(self, *arrays: Data) -> Data:
        dtype = dtypes.promoted(*(Spec(array.shape, array.dtype) for array in arrays))
        return np.concatenate([array.astype(dtype, copy=False) for array in arrays], self.axis)

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        ends = list(itertools.accumulate(x.shape[self.axis] for x in call.inputs))
        return split(dy, ends[:-1], self.axis)


@immutable
class Split(Op):
    name = "split"
    promotes = False

    sections: int | tuple[int, ...]
    axis: int = 1

    @property
    def output_count(self) -> int:
        return self.sections if isinstance(self.sections, int) else len(self.sections) + 1

    def ranges(self, shape: Shape) -> list[range]:
        whole = range(shape[axis_of(shape, self.axis)])
        return [whole[slice(*span)] for span in self._spans(shape)]

    def _spans(self, shape: Shape) -> list[Span]:
        if not isinstance(self.sections, int):
            return [Span(a, b, 1) for a, b in itertools.pairwise([0, *self.sections, None])]
        whole = shape[axis_of(shape, self.axis)]
        if violated(whole % self.sections):
            raise ShapeError(
                f"sections={self.sections} must divide axis={self.axis} of shape {shape}"
            )
        size = whole // self.sections
        return [Span(n * size, (n + 1) * size, 1) for n in range(self.sections)]

    def infer(self, x: Spec) -> tuple[Spec, ...]:
        axis, spans = axis_of(x.shape, self.axis), self._spans(x.shape)
        sizes = [span.length(x.shape[axis]) for span in spans]
        if isinstance(self.sections, int):
            sizes = [x.shape[axis] // self.sections] * self.sections
        return tuple(Spec(with_size(x.shape, axis, size), x.dtype) for size in sizes)

    def keeps(self, qparams: QuantParams) -> bool:
        return True

    def reference(self, x: Data) -> tuple[Data, ...]:
        return tuple(np.split(x, self.sections, self.axis))

    def gradient(self, call: Call, *dys: Tensor) -> Gradients:
        shape = call.inputs[0].shape
        if sum(map(len, self.ranges(shape))) != shape[self.axis]:
            raise ParameterError(f"sections={self.sections} has no gradient, as its parts overlap")
        return [concat(dys, self.axis)]


def with_size(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _parse_concat(axis: object) -> Concat:
    return Concat(integer("axis", axis))


def _parse_split(sections: object, axis: object) -> Split:
    if is_sequence(sections):
        cuts = tuple(integer("sections", cut, within=sections) for cut in sections)
        return Split(cuts, integer("axis", axis))
    return Split(integer("sections", sections, 1), integer("axis", axis))


def concat(arrays: Sequence[Any], axis: int = 1, *, out: Any = None, req: str = "write") -> Tensor:
    """Joins a list of arrays along `axis`."""
    if not isinstance(arrays, list | tuple):
        raise ParameterError(f"concat: arrays is a {type(arrays).__name__}, expected a list")
    return call("concat", _parse_concat, tuple(arrays), (axis,), out, req)


implements(np.concatenate)(lambda arrays, axis=0: concat(arrays, axis))


def split(
    x: Any, sections: int | Sequence[int], axis: int = 1, *, out: Any = None, req: str = "write"
) -> list[Tensor]:
    """Copies of `sections` equal parts, or of the parts between the listed positions.

    `out`, if given, is a list with an array for each part.
    """
    parts = several(call("split", _parse_split, (x,), (sections, axis), None, "write"))
    return list(parts) if out is None and req == "write" else store("split", parts, [x], out, req)
