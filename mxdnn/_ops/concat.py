"""Joining arrays along an axis, and cutting one apart."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._ir import dtypes
from .._ir.dispatch import call
from .._ir.guards import mismatch, violated
from .._ir.op import FLOAT32, Call, Data, DType, Gradients, Op, Shape, Spec, Tensor, several
from .._ir.quantization import QuantParams
from .._ir.symbol import implements
from .._kernels.elementwise import preferred
from .._native import primitives
from .._native.errors import ParameterError, ShapeError
from .._native.kernel import Role
from .._native.layout import Desc, packed
from .._plan.builder import Builder
from .._plan.emitter import first_accepted, layouts
from .._plan.steps import Value
from .arguments import axis_of, integer, is_sequence
from .copy import require_movable, store
from .views import Span

_MOST_AT_ONCE = 512  # oneDNN has 1024 roles for its inputs


@dataclass(frozen=True)
class Concat(Op):
    name = "concat"
    promotes = False

    axis: int = 1

    def infer(self, *arrays: Spec) -> Spec:
        if not arrays:
            raise ParameterError("arrays is empty, expected at least one")
        first = arrays[0].shape
        axis = axis_of(first, self.axis)
        others = _resized(first, axis, 0)
        for position, array in enumerate(arrays):
            if array.ndim != len(first) or mismatch(_resized(array.shape, axis, 0), others):
                raise ShapeError(
                    f"arrays[{position}] has shape {array.shape}, expected {first} "
                    f"on every axis but axis={self.axis}"
                )
        total = sum(array.shape[axis] for array in arrays)
        return Spec(_resized(first, axis, total), dtypes.promoted(*arrays))

    def keeps(self, qparams: QuantParams) -> bool:
        return True

    def reference(self, *arrays: Data) -> Data:
        dtype = dtypes.promoted(*(Spec(array.shape, array.dtype) for array in arrays))
        return np.concatenate([array.astype(dtype, copy=False) for array in arrays], self.axis)

    def lower(self, plan: Builder, *arrays: Value) -> Value:
        shape, dtype = self.infer(*(value.spec for value in arrays))
        parts = [plan.cast(value, dtype) for value in arrays if value.size]
        require_movable(parts[0])
        if len(parts) > _MOST_AT_ONCE:
            halves = parts[: len(parts) // 2], parts[len(parts) // 2 :]
            parts = [self.lower(plan, *half) for half in halves]
        axis = axis_of(shape, self.axis)

        def join(layout: Desc) -> Value:
            sources = tuple(layout.like(part.shape) for part in parts)
            primitive = plan.primitive(primitives.concat, sources, axis, layout.like(shape))
            return plan.emit(primitive, dict(enumerate(parts, Role.MULTIPLE_SRC)))

        leader = preferred(parts)
        if dtype != FLOAT32 and _lie_in_words(parts, leader.desc):
            words = [_as(plan, part, leader.desc, FLOAT32) for part in parts]
            return _as(plan, self.lower(plan, *words), leader.desc, dtype)
        if dtype != FLOAT32 or leader.desc.is_blocked:
            return first_accepted(layouts(leader), join)
        y, selectors, end = plan.new(leader.desc.like(shape)), list(map(range, shape)), 0
        for part in parts:
            selectors[axis] = range(end, end := end + part.shape[axis])
            plan.copy(part, plan.index(y, selectors), plan.task)
        return y

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        ends = list(itertools.accumulate(x.shape[self.axis] for x in call.inputs))
        return split(dy, ends[:-1], self.axis)


@dataclass(frozen=True)
class Split(Op):
    name = "split"
    promotes = False

    sections: int | tuple[int, ...]
    axis: int = 1

    @property
    def output_count(self) -> int:
        return self.sections if isinstance(self.sections, int) else len(self.sections) + 1

    def pieces(self, shape: Shape) -> list[range]:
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
        return tuple(Spec(_resized(x.shape, axis, size), x.dtype) for size in sizes)

    def keeps(self, qparams: QuantParams) -> bool:
        return True

    def reference(self, x: Data) -> tuple[Data, ...]:
        return tuple(np.split(x, self.sections, self.axis))

    def lower(self, plan: Builder, x: Value) -> tuple[Value, ...]:
        require_movable(x)
        axis, selectors = axis_of(x.shape, self.axis), [range(size) for size in x.shape]
        return tuple(
            plan.index(x, [*selectors[:axis], piece, *selectors[axis + 1 :]])
            if piece
            else plan.new(x.desc.like(_resized(x.shape, axis, 0)))
            for piece in self.pieces(x.shape)
        )

    def gradient(self, call: Call, *dys: Tensor) -> Gradients:
        shape = call.inputs[0].shape
        if sum(map(len, self.pieces(shape))) != shape[self.axis]:
            raise ParameterError(f"sections={self.sections} has no gradient, as its pieces overlap")
        return [concat(dys, self.axis)]


def _lie_in_words(parts: Sequence[Value], layout: Desc) -> bool:
    """Whether narrow values can take float32's faster copy. A caller's may start at any byte."""
    runs = (part.shape[layout.order[-1]] * part.dtype.itemsize | part.offset for part in parts)
    is_placed = not layout.is_blocked and not any(part.block.is_given for part in parts)
    return is_placed and all(nbytes % FLOAT32.itemsize == 0 for nbytes in runs)


def _as(plan: Builder, x: Value, layout: Desc, dtype: DType) -> Value:
    """The bytes that `x` has in `layout`, seen as another type."""
    x, last = plan.convert(x, layout.like(x.shape, x.dtype)), layout.order[-1]
    size = x.shape[last] * x.dtype.itemsize // dtype.itemsize
    return x._replace(desc=packed(_resized(x.shape, last, size), dtype, layout.order))


def _resized(shape: Shape, axis: int, size: int) -> Shape:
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
    """Copies of `sections` equal pieces, or of the pieces between the listed positions.

    `out`, if given, is a list with an array for each piece.
    """
    pieces = several(call("split", _parse_split, (x,), (sections, axis), None, "write"))
    return list(pieces) if out is None and req == "write" else store("split", pieces, [x], out, req)
