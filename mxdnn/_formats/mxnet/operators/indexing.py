"""Operators that select, look up and sort. MXNet's indices are floats as often as integers."""

from collections.abc import Sequence

from ...._ir.dispatch import apply
from ...._ir.guards import mismatch
from ...._ir.op import Tensor
from ...._native.errors import ShapeError
from ...._ops.arithmetic import maximum, minimum, where
from ...._ops.elementwise import elementwise
from ...._ops.gather import GatherElements, GatherND, ScatterElements, ScatterND, take
from ...._ops.masks import INT64, is_zero, one_hot
from ...._ops.sizes import from_sizes
from ...._ops.topk import topk
from ..attributes import Attributes
from ..layer import Layer, axis_in, translates
from .constants import filled, number, result_type
from .shapes import at_least_1d


def _within(indices: Tensor, size: int, mode: str) -> Tensor:
    """As integers on an axis of `size`. With the mode "raise", the gather checks them."""
    indices = indices.astype(INT64)
    if mode == "clip":
        return minimum(maximum(indices, 0), from_sizes([size - 1], (), INT64))
    return elementwise("mod", indices, from_sizes([size], (), INT64)) if mode == "wrap" else indices


@translates("Embedding", "_contrib_SparseEmbedding")
def _embedding(attributes: Attributes) -> Layer:
    attributes.ignore("dtype", "sparse_grad", "deterministic")
    shape = attributes.integer("input_dim", least=1), attributes.integer("output_dim", least=1)

    def run(indices: Tensor, weight: Tensor) -> Tensor:
        if mismatch(weight.shape, shape):
            raise ShapeError(f"the stored weight has shape {weight.shape}, expected {shape}")
        return take(weight, _within(indices, shape[0], "clip"), 0)

    return Layer(run, weights=1)


@translates("take")
def _take(attributes: Attributes) -> Layer:
    axis = attributes.integer("axis", 0)
    mode = attributes.choice("mode", ("clip", "wrap", "raise"), "clip")

    def run(x: Tensor, indices: Tensor) -> Tensor:
        return take(x, _within(indices, x.shape[axis_in(x.ndim, axis)], mode), axis)

    return Layer(run, inputs=2)


def _picked(x: Tensor, indices: Tensor, axis: int, mode: str, keepdims: bool) -> Tensor:
    axis = axis_in(x.ndim, axis)
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    kept = (*before, 1, *after)
    if mismatch(indices.shape, kept if indices.ndim == x.ndim else before + after):
        raise ShapeError(f"the indices have shape {indices.shape}, expected {before + after}")
    y = apply(GatherElements(axis), x, _within(indices, x.shape[axis], mode).reshape(kept))
    return y if keepdims else at_least_1d(y.reshape(before + after))


@translates("pick", "choose_element_0index")
def _pick(attributes: Attributes) -> Layer:
    axis, keepdims = attributes.integer("axis", -1), attributes.flag("keepdims")
    mode = attributes.choice("mode", ("clip", "wrap"), "clip")
    return Layer(lambda x, indices: _picked(x, indices, axis, mode, keepdims), inputs=2)


@translates("batch_take")
def _batch_take(_: Attributes) -> Layer:
    def run(x: Tensor, indices: Tensor) -> Tensor:
        rows = x.reshape(indices.size, -1)
        return _picked(rows, indices.reshape(-1), 1, "clip", False).reshape(indices.shape)

    return Layer(run, inputs=2)


def _coordinates_last(indices: Tensor) -> Tensor:
    if indices.ndim < 2:
        raise ShapeError(f"the indices have shape {indices.shape}, expected at least 2 axes")
    return indices.astype(INT64).transpose(*range(1, indices.ndim), 0)


@translates("gather_nd")
def _gather_nd(_: Attributes) -> Layer:
    return Layer(lambda x, indices: apply(GatherND(), x, _coordinates_last(indices)), inputs=2)


@translates("scatter_nd")
def _scatter_nd(attributes: Attributes) -> Layer:
    shape = attributes.integers("shape")

    def run(x: Tensor, indices: Tensor) -> Tensor:
        return apply(ScatterND("none"), filled(shape, 0, x.dtype), _coordinates_last(indices), x)

    return Layer(run, inputs=2)


@translates("one_hot")
def _one_hot(attributes: Attributes) -> Layer:
    depth, dtype = attributes.integer("depth", least=0), result_type(attributes)
    on, off = attributes.number("on_value", 1), attributes.number("off_value", 0)
    return Layer(lambda x: where(one_hot(x, depth), number(on, dtype), number(off, dtype)))


@translates("where")
def _where(_: Attributes) -> Layer:
    def run(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
        expected = a.shape[:1] if condition.ndim == 1 else a.shape  # a vector chooses whole rows
        if mismatch(a.shape, b.shape) or mismatch(condition.shape, expected):
            raise ShapeError(f"the inputs have shapes {condition.shape}, {a.shape} and {b.shape}")
        return where(is_zero(condition)[(..., *[None] * (a.ndim - condition.ndim))], b, a)

    return Layer(run, inputs=3)


@translates("_npi_where")
def _numpy_where(_: Attributes) -> Layer:
    return Layer(lambda condition, a, b: where(is_zero(condition), b, a), inputs=3)


def _sorting(attributes: Attributes, count: int, ascends: bool, results: Sequence[str]) -> Layer:
    """A `count` under 1 takes the whole axis."""
    axis = None if attributes.is_none("axis") else attributes.integer("axis", -1)
    attributes.ignore("axis")
    largest, dtype = not attributes.flag("is_ascend", ascends), result_type(attributes)

    def run(x: Tensor) -> list[Tensor]:
        rows = x.reshape(-1) if axis is None else x
        along = axis_in(rows.ndim, axis or 0)
        k = count if count > 0 else rows.shape[along]
        values, indices = topk(rows, k, along, largest=largest)
        if "mask" in results:
            zeros, ones = filled(rows.shape, 0, x.dtype), filled(indices.shape, 1, x.dtype)
            return [apply(ScatterElements("none", along), zeros, indices, ones).reshape(x.shape)]
        return [values if kind == "value" else indices.astype(dtype) for kind in results]

    return Layer(run)


@translates("topk")
def _topk(attributes: Attributes) -> Layer:
    kind = attributes.choice("ret_typ", ("value", "indices", "mask", "both"), "indices")
    results = ("value", "indices") if kind == "both" else (kind,)
    return _sorting(attributes, attributes.integer("k", 1), False, results)


translates("sort")(lambda attributes: _sorting(attributes, 0, True, ["value"]))
translates("argsort")(lambda attributes: _sorting(attributes, 0, True, ["indices"]))
