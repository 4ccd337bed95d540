"""MXNet's quantised operators but for its layers. Each is the float one on rounded values."""

import functools
from collections.abc import Mapping
from functools import partial

import numpy as np

from ...._ir.op import FLOAT32, DType, Tensor
from ...._ir.quantization import BYTES, INT8, INT32, UINT8
from ...._native.errors import UnsupportedError
from ...._ops.elementwise import elementwise
from ...._ops.quantize import quantize
from ..attributes import Attributes
from ..layer import TRANSLATORS, Layer, translates
from ..ranges import (
    STEPS,
    WHOLE_STEPS,
    Quantized,
    as_range,
    calibrated,
    product_of,
    range_of,
    reach,
    symmetric,
    with_ranges,
)


def _out_type(attributes: Attributes, default: str) -> DType:
    name, ends = (
        attributes.choice("out_type", ("auto", "int8", "uint8"), default),
        calibrated(attributes),
    )
    return UINT8 if name == "uint8" or (name == "auto" and ends and ends[0] >= 0) else INT8


@translates("_contrib_quantize")
def _quantize(attributes: Attributes) -> Layer:
    dtype = _out_type(attributes, "uint8")

    def run(x: Tensor, low: Tensor, high: Tensor) -> Quantized:
        ends = symmetric(low, high) if dtype == INT8 else (low, high)
        return Quantized.of(x, dtype, ends, WHOLE_STEPS)

    return Layer(run, inputs=3)


@translates("_contrib_quantize_v2")
def _quantize_v2(attributes: Attributes) -> Layer:
    dtype, known = _out_type(attributes, "int8"), calibrated(attributes)

    def run(x: Tensor) -> Quantized:
        if x.dtype in BYTES:
            end = STEPS[x.dtype]
            return Quantized(x, *as_range(known or (-end if x.dtype == INT8 else 0, end)))
        ends = as_range(known) if known else range_of(x)
        return Quantized.of(x, dtype, symmetric(*ends) if dtype == INT8 else ends)

    return Layer(run)


@translates("_contrib_requantize")
def _requantize(attributes: Attributes) -> Layer:
    dtype, known = _out_type(attributes, "int8"), calibrated(attributes)

    def run(*inputs: Tensor) -> Quantized:
        x = Quantized(*inputs).real
        low, high = symmetric(*(as_range(known) if known else range_of(x)))
        return Quantized.of(x, dtype, (low if dtype == INT8 else low * 0, high), WHOLE_STEPS)

    return Layer(run, inputs=3)


@translates("_contrib_dequantize")
def _dequantize(attributes: Attributes) -> Layer:
    attributes.choice("out_type", ["float32"], "float32")
    return Layer(lambda *inputs: Quantized(*inputs).real, inputs=3)


def _in_the_same_range(kind: str, attributes: Attributes) -> Layer:
    layer = TRANSLATORS[kind](attributes)
    return Layer(lambda *inputs: (x := Quantized(*inputs)).like(layer.run(x.real)), inputs=3)


_KEEP_THEIR_RANGE: Mapping[str, str] = {
    "act": "Activation",
    "flatten": "Flatten",
    "pooling": "Pooling",
    "reshape": "Reshape",
    "transpose": "transpose",
}
for _name, _kind in _KEEP_THEIR_RANGE.items():
    translates(f"_contrib_quantized_{_name}")(partial(_in_the_same_range, _kind))


@translates("_contrib_quantized_embedding")
def _embedding(attributes: Attributes) -> Layer:
    layer = TRANSLATORS["Embedding"](attributes)

    def run(indices: Tensor, table: Tensor, low: Tensor, high: Tensor) -> Quantized:
        return Quantized(layer.run(indices, table), low, high)

    return Layer(run, weights=3)


@translates("_contrib_quantized_concat")
def _concat(attributes: Attributes) -> Layer:
    layer, count = TRANSLATORS["Concat"](attributes), attributes.integer("num_args", least=1)

    def run(*inputs: Tensor) -> Quantized:
        parts = with_ranges(inputs[:count], inputs[count:])
        low = np.minimum(functools.reduce(np.minimum, (part.low for part in parts)), 0)
        high = np.maximum(functools.reduce(np.maximum, (part.high for part in parts)), 0)
        dtype = INT8 if any(part.q.dtype == INT8 for part in parts) else UINT8
        return Quantized.of(layer.run(*(part.real for part in parts)), dtype, (low, high))

    return Layer(run, inputs=3 * count)


@translates("_contrib_quantized_elemwise_add")
def _add(attributes: Attributes) -> Layer:
    layer, known = TRANSLATORS["elemwise_add"](attributes), calibrated(attributes)

    def run(*inputs: Tensor) -> Quantized:
        a, b = with_ranges(inputs[:2], inputs[2:])
        if not known:
            end = reach(a.low, a.high) + reach(b.low, b.high)
            return Quantized.of(layer.run(a.real, b.real), INT32, (-end, end))
        ends = as_range(known)
        if a.q.dtype != b.q.dtype:  # MXNet first rounds the unsigned one as it does the result
            a, b = (Quantized.of(x.real, INT8, ends) if x.q.dtype == UINT8 else x for x in (a, b))
        return Quantized.of(layer.run(a.real, b.real), a.q.dtype, ends)

    return Layer(run, inputs=6)


@translates("_contrib_quantized_elemwise_mul")
def _multiply(attributes: Attributes) -> Layer:
    layer, known = TRANSLATORS["elemwise_mul"](attributes), calibrated(attributes)
    gives_floats = attributes.flag("enable_float_output")

    def run(*inputs: Tensor) -> Tensor:
        a, b = with_ranges(inputs[:2], inputs[2:])
        y = layer.run(a.real, b.real)
        if gives_floats:
            return y
        if not known:
            gain, ends = product_of(a, b)
            return Quantized.of(y * gain, INT32, ends)
        ends = as_range(known)
        steps = y * (STEPS[INT8] / reach(*ends))
        truncated = elementwise("sign", steps) * elementwise("floor", abs(steps))
        return Quantized(quantize(truncated, FLOAT32.type(1), INT8.type(0)), *ends)

    return Layer(run, inputs=6)


@translates("_contrib_quantized_batch_norm")
def _batch_norm(attributes: Attributes) -> Layer:
    layer, known = TRANSLATORS["BatchNorm"](attributes), calibrated(attributes)
    if known is None:
        raise UnsupportedError("with no calibrated range, which MXNet refuses too")

    def run(q: Tensor, *others: Tensor) -> Quantized:
        *vectors, low, high = others
        x = Quantized.of(Quantized(q, low, high).real, INT8, (low, high))
        return Quantized.of(layer.run(x.real, *vectors), INT8, as_range(known))

    return Layer(run, inputs=7)


@translates("_contrib_quantize_asym")
def _quantize_for_rnn(attributes: Attributes) -> Layer:
    """Its bytes come with a factor and a shift, and not with a range."""
    known = calibrated(attributes)

    def run(x: Tensor) -> list[Tensor]:
        low, high = as_range(known) if known else range_of(x)
        factor = 255 / (high - low)
        shift = 255 - high * factor
        return [quantize(x * factor + shift, FLOAT32.type(1), UINT8.type(0)), factor, shift]

    return Layer(run)


@translates("_contrib_quantized_rnn")
def _rnn(attributes: Attributes) -> Layer:
    """The weights and states stay in float32."""
    attributes.ignore("quantized")
    attributes.choice("mode", ["lstm"])
    layer = TRANSLATORS["RNN"](attributes)

    def run(q: Tensor, *others: Tensor) -> Tensor:
        *arrays, factor, shift = others
        return layer.run((q.astype(FLOAT32) - shift) / factor, *arrays)

    return Layer(run, inputs=6)
