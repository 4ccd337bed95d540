"""The layers that MXNet fused for oneDNN, and its quantised layers.

A fused layer holds the operators that it replaced as a subgraph. If it is quantised too, that runs
on the rounded values, with the weights and the bias rounded as MXNet does when it first runs.
"""

import json
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ...._ir.dispatch import apply
from ...._ir.evaluation import value_of
from ...._ir.node import Node
from ...._ir.op import FLOAT32, Tensor
from ...._ir.quantization import BYTES, INT8, INT32, UINT8
from ...._ir.symbol import Symbol, lift
from ...._ir.walk import Constants, rewrite
from ...._native.errors import ModelError, UnsupportedError
from ...._ops.activation import activation
from ...._ops.arguments import all_but, along
from ...._ops.batch_norm import BatchNorm
from ...._ops.convolution import Convolution
from ...._ops.elementwise import Elementwise, elementwise
from ...._ops.matmul import FullyConnected
from ...._ops.quantize import dequantize, quantize
from .. import translation
from ..attributes import Attributes
from ..graph import SymbolFile
from ..layer import TRANSLATORS, Layer, translates
from ..ranges import STEPS, Quantized, Range, as_range, calibrated, product_of, reach, with_ranges

_TOLD_BY_THE_SUBGRAPH = (
    *("with_bn", "with_sum", "dedup_sum", "with_act", "with_relu", "with_eltwise"),
    *("with_postsum_act", "with_postsum_relu", "channel_wise_quantize"),
)
_NEVER_NEGATIVE = "relu", "relu6", "clip", "sigmoid", "softrelu", "square", "sqrt", "exp", "abs"


def _subgraph(attributes: Attributes) -> Layer:
    graphs = json.loads(attributes.text("__subgraphs__"))
    graph = SymbolFile(json.dumps(graphs[0] if isinstance(graphs, list) else graphs))
    if len(graph.heads) != 1 or any("__subgraphs__" in node.attributes for node in graph.nodes):
        raise ModelError("its subgraph is not a chain of plain operators")
    inner = translation.TranslatedSymbol(graph, graph.heads, {})
    if inner.refusals:
        raise UnsupportedError(f"it holds {min(inner.refusals)}")
    if any(output for node in graph.nodes for _, output in (*node.inputs, *graph.heads)):
        raise ModelError("its subgraph reads a node's second output")

    def run(*inputs: Tensor) -> Tensor:
        values = dict(zip(inner.variables, inputs))
        for at, layer, edges in inner.steps:
            y = layer.run(*(values[source] for source, _ in edges))
            values[at] = y if isinstance(y, Symbol) else y[0]
        return values[graph.heads[0][0]]

    return Layer(run, inputs=len(inner.variables))


def _fused(translate: Callable[[Attributes], Layer], attributes: Attributes) -> Layer:
    attributes.ignore(*_TOLD_BY_THE_SUBGRAPH)
    layer, known = translate(attributes), calibrated(attributes)
    gives_floats = attributes.flag("enable_float_output")
    gives_floats |= bool(attributes.choice("enabled_float_output", ["float32"], ""))
    if not attributes.flag("quantized"):
        return layer
    return Layer(partial(_in_int8, layer, known, gives_floats), inputs=None)


for _library in "mkldnn", "onednn":
    for _name in "conv", "fully_connected":
        translates(f"_sg_{_library}_{_name}")(partial(_fused, _subgraph))


def _self_attention(part: str, attributes: Attributes) -> Layer:
    return _fused(TRANSLATORS[f"_contrib_interleaved_matmul_selfatt_{part}"], attributes)


for _name in "qk", "valatt":
    translates(f"_sg_mkldnn_selfatt_{_name}")(partial(_self_attention, _name))


def _unfused(kind: str, attributes: Attributes) -> Layer:
    layer = TRANSLATORS[kind](attributes)
    return Layer(partial(_in_int8, layer, None, False), inputs=3 * (1 + layer.weights))


translates("_contrib_quantized_conv")(partial(_unfused, "Convolution"))
translates("_contrib_quantized_fully_connected")(partial(_unfused, "FullyConnected"))


def _in_int8(
    layer: Layer, known: tuple[float, float] | None, gives_floats: bool, *inputs: Tensor
) -> Tensor:
    """Without a calibrated range, the result is the sums in int32."""
    count = (layer.inputs or 0) + layer.weights
    arrays, ends = inputs[:count], inputs[count:]
    if len(arrays) < count or arrays[0].dtype not in BYTES:
        raise ModelError(f"expected {count} arrays, of which the first is quantised, and ranges")
    stored = {x.q: x for x in with_ranges([x for x in arrays if x.dtype in BYTES], ends)}
    reals = {x: stored[x].real if x in stored else x for x in arrays}
    sources = {reals[x]: each for x, each in stored.items()}
    gives_sums, ranges = not known and not gives_floats, list[Range]()

    def rounded(node: Node, operands: list[Symbol]) -> list[Symbol] | None:
        if not isinstance(node.op, Convolution | FullyConnected):
            return None
        x, weight, *bias = operands
        data, weights = stored[arrays[0]], sources.get(weight)
        if weights is None:
            q, end = _rounded_weights(_computed(weight), by_filter=not gives_sums)
            weights, step = Quantized(q, -end, end), end / STEPS[INT8]
        else:
            step = weights.step
        gain = 1.0
        if gives_sums:
            gain, sums = product_of(data, weights)
            ranges.append(sums)
        unit = (data.step * step).reshape(-1)
        bias = [_computed(elementwise("rint", b / unit) * (unit * gain)) for b in bias]
        return [apply(node.op, x, dequantize(weights.q, step * gain), *bias)]

    leaves = {x: x for x in reals.values()}
    outputs = rewrite([layer.run(*map(reals.get, arrays))], _without_batch_norm, replaced=leaves)
    (y,) = rewrite(outputs, rounded, replaced=leaves)
    if gives_floats:
        return y
    if known:
        is_unsigned = isinstance(op := y._node.op, Elementwise) and op.kind in _NEVER_NEGATIVE
        if op == Elementwise("relu") and _adds_signed_bytes(arrays):
            highest = 127 * max(map(abs, known)) / STEPS[UINT8]
            y = activation(y._node.inputs[0], "clip", alpha=0, beta=highest)
        return Quantized.of(y, UINT8 if is_unsigned else INT8, as_range(known))
    if not ranges:  # of a product of two activations
        gain, sums = product_of(stored[arrays[0]], stored[arrays[-1]])
        return Quantized.of(y * gain, INT32, sums)
    return Quantized.of(y, INT32, ranges[0])


def _adds_signed_bytes(arrays: Sequence[Symbol]) -> bool:
    """MXNet's convolution stores its result over its addend, and so saturates at 127 then."""
    is_convolution = len(arrays) > 2 and arrays[1].ndim > 2
    return is_convolution and arrays[-1].dtype == INT8


def _without_batch_norm(node: Node, inputs: Sequence[Symbol]) -> list[Symbol] | None:
    """With MXNet's very roundings, as each filter's largest weight then lands on a tie."""
    if not isinstance(node.op, BatchNorm) or not isinstance(
        (layer := inputs[0]._node).op, Convolution
    ):
        return None
    (x, weight, *bias), (gamma, beta, mean, var) = layer.inputs, inputs[1:]
    factor = (gamma.astype(float) / np.sqrt(var.astype(float) + node.op.eps)).astype(FLOAT32)
    shift = beta + factor * (bias[0] - mean if bias else -mean)
    return [apply(layer.op, x, weight * factor.reshape(along(0, weight.ndim)), shift)]


def _rounded_weights(weight: Symbol, *, by_filter: bool) -> tuple[Symbol, Symbol]:
    """Signed bytes, and the largest magnitude among the weights or in each filter."""
    largest = abs(weight).max(all_but(0, weight.ndim) if by_filter else None, keepdims=True)
    end = _computed(reach(largest, largest))
    return _computed(quantize(weight * (STEPS[INT8] / end), FLOAT32.type(1), INT8.type(0))), end


def _computed(x: Symbol) -> Symbol:
    """So that a saved file holds the result. A write to a parameter imports the graph anew."""
    return lift(value_of(x)) if x._node.op and x in Constants() else x
