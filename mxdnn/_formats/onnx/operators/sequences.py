"""Sequences and optionals within a graph. An optional is saved as a sequence of at most one."""

import itertools

from ...._ir import dtypes
from ...._ir.dim import is_static
from ...._ir.guards import mismatch
from ...._ir.op import FLOAT32, DType, Tensor
from ...._ir.symbol import Symbol
from ...._ir.value_types import sequence_type
from ...._native.errors import ModelError, ShapeError, UnsupportedError
from ...._ops import sequences
from ...._ops.arguments import axis_of
from ...._ops.concat import split as split_along
from ...._ops.sequences import construct, element_at
from ...._passes.size_folding import MOST_SIZES, sizes_in
from ..arguments import FLOAT, element_type, holding, scalar, sizes_of, sliced
from ..builder import GraphBuilder, ValueInfo, exports
from ..importers import imports


@imports("SequenceEmpty")
def _empty(*, dtype: int = FLOAT) -> Tensor:
    return construct([], dtypes.working(element_type(dtype, "the sequence")))


imports("SequenceConstruct")(lambda first, *others: construct([first, *others]))
imports("SequenceInsert")(sequences.insert)
imports("SequenceAt")(element_at)


@imports("SequenceErase")
def _erase(sequence: Symbol, position: Symbol | None = None) -> Tensor:
    return sequences.erase(sequence, holding(-1) if position is None else position)


@imports("SequenceLength")
def _length(sequence: Symbol) -> Tensor:
    sequences.type_of(sequence)
    return holding(sequence.shape[0])


@imports("ConcatFromSequence")
def _concat(sequence: Symbol, *, axis: int, new_axis: int = 0) -> Tensor:
    return sequences.concat_from_sequence(sequence, axis, new_axis=bool(new_axis))


@imports("SplitToSequence")
def _split(x: Symbol, split: Symbol | None = None, *, axis: int = 0, keepdims: int = 1) -> Tensor:
    """With a `split` of 1, PyTorch's exporter and ONNX Runtime still heed `keepdims`."""
    axis = axis_of(x.shape, axis)
    if split is not None and (split.ndim > 1 or split.dtype.kind != "i"):
        raise ModelError(f"split has {split.ndim} axes of {split.dtype}, expected a list of sizes")
    split = None if split is not None and not split.ndim and scalar(split) == 1 else split
    size, step = x.shape[axis], 1 if split is None else scalar(split)
    if split is not None and split.ndim:
        if is_static(split.shape) and (lengths := sizes_in(split)) is not None:
            if mismatch(sum(sizes := sizes_of("split", lengths)), size):
                raise ShapeError(f"split={sizes} does not fit axis={axis} of shape {x.shape}")
            cuts = list(itertools.accumulate(sizes[:-1]))
            return construct(split_along(x, cuts, axis) if sizes else [], x.dtype)
    elif is_static([size]) and step and 0 < size <= step * MOST_SIZES:
        keeps = keepdims or split is not None
        parts = (slice(at, at + step) if keeps else at for at in range(0, size, step))
        return construct([sliced(x, {axis: part}) for part in parts])
    return sequences.split_to_sequence(x, split, axis, keepdims=bool(keepdims))


@imports("Optional")
def _optional(x: Symbol | None = None, *, type: DType = FLOAT32) -> Tensor:
    return construct([] if x is None else [x], dtypes.working(type), is_optional=True)


def _is_optional(x: Symbol) -> bool:
    return bool((kind := sequence_type(x.dtype)) and kind.is_optional)


@imports("OptionalHasElement")
def _has_element(x: Symbol | None = None) -> Tensor:
    return holding(x is not None and (not _is_optional(x) or x.shape[0] > 0), bool)


@imports("OptionalGetElement")
def _get_element(x: Symbol) -> Tensor:
    return element_at(x, holding(0)) if _is_optional(x) else x


@exports(sequences.SequenceConstruct)
def _write_construct(graph: GraphBuilder, op: sequences.SequenceOp, *values: ValueInfo) -> str:
    kind = sequence_type(graph.result.dtype)
    assert kind is not None
    if kind.element.dtype.kind == "O":
        raise UnsupportedError("an optional sequence cannot be written")
    if values:
        return graph.add("SequenceConstruct", *values)
    return graph.add("SequenceEmpty", dtype=kind.element.dtype)


@exports(sequences.SequenceInsert, sequences.SequenceErase, sequences.SequenceAt)
def _write_by_position(graph: GraphBuilder, op: sequences.SequenceOp, *inputs: ValueInfo) -> str:
    return graph.add(type(op).__name__, *inputs)


@exports(sequences.SplitToSequence)
def _write_split(graph: GraphBuilder, op: sequences.SplitToSequence, *inputs: ValueInfo) -> str:
    return graph.add("SplitToSequence", *inputs, axis=op.axis, keepdims=int(op.keepdims))


@exports(sequences.ConcatFromSequence)
def _write_concat(graph: GraphBuilder, op: sequences.ConcatFromSequence, x: ValueInfo) -> str:
    return graph.add("ConcatFromSequence", x, axis=op.axis, new_axis=int(op.new_axis))
