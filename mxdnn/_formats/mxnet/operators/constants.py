"""Operators that make an array from attributes and shapes alone."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from ...._ir import dtypes
from ...._ir.dispatch import apply
from ...._ir.op import FLOAT32, DType, Shape, Tensor
from ...._ir.symbol import lift
from ...._native.errors import ModelError, UnsupportedError
from ...._ops.broadcast import Broadcast
from ...._ops.elementwise import elementwise
from ...._ops.masks import INT64, diagonals, positions
from ...._ops.sizes import from_sizes
from ..attributes import Attributes
from ..layer import Layer, axis_in, translates
from ..records import DTYPES


def result_type(attributes: Attributes, key: str = "dtype") -> DType:
    """The type that stands for the one that an attribute names."""
    name = attributes.choice(key, [dtype.name for dtype in DTYPES.values()], "float32")
    return dtypes.working(np.dtype(name))


def number(value: float, dtype: DType) -> Tensor:
    """An integer type cuts off the fraction."""
    with np.errstate(all="ignore"):
        return lift(np.array(value).astype(dtype))


def filled(shape: Sequence[int], value: float, dtype: DType) -> Tensor:
    return apply(Broadcast(tuple(shape)), number(value, dtype))


def _full(value: float | None, attributes: Attributes) -> Layer:
    attributes.ignore("ctx")
    fill = attributes.number("value") if value is None else value
    shape, dtype = attributes.integers("shape", ()), result_type(attributes)
    if not shape:
        raise UnsupportedError("no shape")

    def run(*inferred: int) -> Tensor:
        sizes = iter(inferred)
        return filled([n if n > 0 else next(sizes) for n in shape], fill, dtype)

    return Layer(run, inputs=0, unknown_sizes=sum(n <= 0 for n in shape))


def _full_like(value: float, attributes: Attributes) -> Layer:
    attributes.ignore("dtype")  # GluonCV writes one, which MXNet does not read
    return Layer(lambda x: filled(x.shape, value, x.dtype))


translates("_zeros", "_zeros_without_dtype", "_npi_zeros")(partial(_full, 0))
translates("_ones", "_npi_ones")(partial(_full, 1))
translates("_full")(partial(_full, None))
translates("zeros_like")(partial(_full_like, 0))
translates("ones_like")(partial(_full_like, 1))


def _progression(count: int, repeat: int, start: float, step: float, dtype: DType) -> Tensor:
    steps = positions(count, 0, 1)
    if repeat > 1:
        steps = elementwise("truncated_divide", steps, number(repeat, INT64))
    return steps.astype(dtype) * number(step, dtype) + number(start, dtype)


@translates("_arange")
def _arange(attributes: Attributes) -> Layer:
    attributes.ignore("ctx")
    start, stop = attributes.number("start"), attributes.number("stop", None)
    step, repeat = attributes.number("step", 1), attributes.integer("repeat", 1, least=1)
    dtype = result_type(attributes)
    if attributes.flag("infer_range") and stop is None:
        return Layer(lambda n: _progression(n, repeat, start, step, dtype), 0, unknown_sizes=1)
    start, stop = (0, start) if stop is None else (start, stop)
    if not step or not 0 < (length := (stop - start) / step) < math.inf:
        raise ModelError(f"start={start}, stop={stop} and step={step} make no range")
    return Layer(partial(_progression, math.ceil(length) * repeat, repeat, start, step, dtype), 0)


@translates("_contrib_arange_like")
def _arange_like(attributes: Attributes) -> Layer:
    attributes.ignore("ctx")
    start, step = attributes.number("start", 0), attributes.number("step", 1)
    repeat, axis = attributes.integer("repeat", 1, least=1), attributes.integer("axis", None)

    def run(x: Tensor) -> Tensor:
        shape = x.shape if axis is None else (x.shape[axis_in(x.ndim, axis)],)
        return _progression(math.prod(shape), repeat, start, step, x.dtype).reshape(shape)

    return Layer(run)


@translates("_linspace")
def _linspace(attributes: Attributes) -> Layer:
    attributes.ignore("ctx", "step")
    start, stop = attributes.number("start"), attributes.number("stop")
    count, dtype = attributes.integer("num", least=1), result_type(attributes)
    step = (stop - start) / max(count - attributes.flag("endpoint", True), 1)
    return Layer(lambda: _progression(count, 1, start, step, np.dtype(float)).astype(dtype), 0)


@translates("_eye")
def _eye(attributes: Attributes) -> Layer:
    attributes.ignore("ctx")
    rows, dtype = attributes.integer("N", least=1), result_type(attributes)
    columns, diagonal = attributes.integer("M", 0, least=0) or rows, attributes.integer("k", 0)

    def run() -> Tensor:
        return elementwise("equal", diagonals(rows, columns), np.int64(diagonal)).astype(dtype)

    return Layer(run, inputs=0)


def as_floats(sizes: Shape) -> Tensor:
    return from_sizes(sizes, (len(sizes),), FLOAT32)


@translates("shape_array")
def _shape_array(_: Attributes) -> Layer:
    return Layer(lambda x: from_sizes(x.shape, (x.ndim,), INT64))


@translates("size_array")
def _size_array(_: Attributes) -> Layer:
    return Layer(lambda x: from_sizes([x.size], (1,), INT64))
