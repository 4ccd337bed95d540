"""Normalisations, softmax among them."""

import math
from functools import partial
from typing import Any

import numpy as np

from ...._ir.dispatch import apply
from ...._ir.guards import violated
from ...._ir.op import FLOAT32, Tensor
from ...._ir.symbol import Symbol
from ...._native.errors import ParameterError, UnsupportedError
from ...._ops.activation import activation
from ...._ops.arguments import all_but, along, axis_of
from ...._ops.batch_norm import BatchNorm, BatchNormTraining, batch_norm
from ...._ops.instance_norm import InstanceNorm, instance_norm
from ...._ops.layer_norm import GroupNorm, LayerNorm, RmsNorm
from ...._ops.lrn import Lrn, lrn
from ...._ops.reduce import Reduce
from ...._ops.softmax import Softmax, log_softmax, softmax
from ..arguments import one_of
from ..builder import GraphBuilder, Operand, ValueInfo, exports
from ..importers import imports
from .elementwise import times
from .reductions import write_reduce


@imports("BatchNormalization", weights=(1, 2, 3, 4), outputs=3)
def _batch_normalization(
    x: Symbol,
    gamma: Symbol,
    beta: Symbol,
    mean: Symbol,
    var: Symbol,
    *,
    output_count: int,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> Tensor:
    """Without `spatial`, each position has statistics of its own."""
    if output_count > 1 and not training_mode:
        raise UnsupportedError("only with training_mode=1 does it give its statistics")
    stored = gamma, beta, mean, var
    channels = x if spatial and x.ndim > 1 else x.reshape(x.shape[0], math.prod(x.shape[1:]))
    gamma, beta, mean, var = stored if spatial else (vector.reshape(-1) for vector in stored)
    running = []
    if training_mode:
        others = all_but(1, channels.ndim)
        deviations = channels - channels.mean(others, keepdims=True)
        current = channels.mean(others), np.square(deviations).mean(others)
        running = [a * momentum + b * (1 - momentum) for a, b in zip((mean, var), current)]
        mean, var = current
    y = batch_norm(channels, gamma, beta, mean, var, eps=epsilon)
    return [y if channels is x else y.reshape(x.shape), *running]


@exports(BatchNorm)
def _write_batch_norm(graph: GraphBuilder, op: BatchNorm, x: ValueInfo, *vectors: Operand) -> str:
    if op.axis % x.ndim == 1:
        return graph.add("BatchNormalization", x, *vectors, epsilon=float(op.eps))
    gamma, beta, mean, var = (graph.reshape(v, along(op.axis % x.ndim, x.ndim)) for v in vectors)
    deviation = graph.add("Sqrt", graph.add("Add", var, graph.constant(op.eps)))
    scaled = graph.add("Mul", graph.add("Sub", x, mean), graph.add("Div", gamma, deviation))
    return graph.add("Add", scaled, beta)


@exports(BatchNormTraining)
def _write_batch_norm_training(
    graph: GraphBuilder,
    op: BatchNormTraining,
    x: ValueInfo,
    gamma: ValueInfo,
    beta: ValueInfo,
    *_: ValueInfo,
) -> list[str]:
    others = all_but(op.norm.axis % x.ndim, x.ndim)
    mean = write_reduce(graph, Reduce("mean", others, True), x)
    centred = graph.add("Sub", x, mean)
    squares = x._replace(name=graph.add("Mul", centred, centred))
    statistics = graph.reshape(mean, [-1]), write_reduce(graph, Reduce("mean", others), squares)
    return [_write_batch_norm(graph, op.norm, x, gamma, beta, *statistics), *statistics]


@imports("InstanceNormalization", weights=(1, 2))
def _instance_norm(x: Symbol, gamma: Symbol, beta: Symbol, *, epsilon: float = 1e-5) -> Tensor:
    return instance_norm(x, gamma, beta, eps=epsilon)


@exports(InstanceNorm)
def _write_instance_norm(graph: GraphBuilder, op: InstanceNorm, *inputs: ValueInfo) -> str:
    return graph.add("InstanceNormalization", *inputs, epsilon=float(op.eps))


@imports("LayerNormalization", weights=(1, 2), outputs=3)
def _layer_normalization(
    x: Symbol,
    gamma: Symbol,
    beta: Symbol | None = None,
    *,
    output_count: int,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    op = LayerNorm(axis, epsilon)
    y = apply(op, x, gamma, *([] if beta is None else [beta]))
    return [y, *op.statistics(x)] if output_count > 1 else y


@exports(LayerNorm)
def _write_layer_norm(graph: GraphBuilder, op: LayerNorm, x: ValueInfo, *vectors: ValueInfo) -> Any:
    """Runtimes take its statistics in float32, and older ones do not broadcast the vectors."""
    if x.dtype != FLOAT32 or {vector.shape for vector in vectors} != {x.shape[op.axis :]}:
        return NotImplemented
    return graph.add("LayerNormalization", x, *vectors, axis=op.axis, epsilon=float(op.eps))


@imports("RMSNormalization", weights=(1,))
@imports("SimplifiedLayerNormalization", weights=(1,), outputs=2)  # ONNX Runtime's earlier name
def _rms_normalization(
    x: Symbol,
    gamma: Symbol,
    *,
    output_count: int,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    op = RmsNorm(axis, epsilon)
    y = apply(op, x, gamma).astype(gamma.dtype)
    return [y, op.inverse_rms(x)] if output_count > 1 else y


@imports("GroupNormalization", weights=(1, 2))
def _group_normalization(
    x: Symbol,
    gamma: Symbol,
    beta: Symbol,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    if not 0 < num_groups <= gamma.size or violated(x.shape[1] % num_groups):
        raise ParameterError(f"num_groups={num_groups} does not divide the channels of {x.shape}")
    return apply(GroupNorm(num_groups, epsilon), x, gamma, beta)


@imports("LpNormalization")
def _lp_normalization(x: Symbol, *, axis: int = -1, p: int = 2) -> Tensor:
    one_of("p", p, 1, 2)
    if x.size == 0:
        return x
    # With the largest at one, the sum neither underflows nor overflows.
    tiny, huge = float(np.finfo(x.dtype).tiny), float(np.finfo(x.dtype).max)
    x = x / activation(abs(x).max(axis, keepdims=True), "clip", alpha=tiny, beta=huge)
    total = (abs(x) if p == 1 else x**2).sum(axis, keepdims=True)
    return x / np.maximum(total if p == 1 else activation(total, "sqrt"), tiny)


@imports("LRN")
def _lrn(
    x: Symbol, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    return lrn(x, size=size, alpha=alpha, beta=beta, k=bias)


@exports(Lrn)
def _write_lrn(graph: GraphBuilder, op: Lrn, x: ValueInfo) -> str:
    size, alpha, beta, k = int(op.size), float(op.alpha), float(op.beta), float(op.k)
    if x.ndim == 4 and size % 2 and min(alpha, beta) > 0:  # ONNX Runtime takes no other
        return graph.add("LRN", x, size=size, alpha=alpha, beta=beta, bias=k)
    planes = x.shape[0], 1, x.shape[1], math.prod(x.shape[2:])
    squares = graph.reshape(graph.add("Mul", x, x), planes)
    pads = (size - 1) // 2, 0, size // 2, 0
    means = graph.add(
        "AveragePool", squares, kernel_shape=(size, 1), pads=pads, count_include_pad=1
    )
    base = graph.add("Add", times(graph, graph.reshape(means, x.shape), alpha), graph.constant(k))
    return graph.add("Div", x, graph.add("Pow", base, graph.constant(beta)))


def _softmax(function: Any, x: Symbol, *, axis: int = -1) -> Tensor:
    return function(x, axis)


def _flat_softmax(function: Any, x: Symbol, *, axis: int = 1) -> Tensor:
    """Until opset 13, it ran over all the axes from `axis` on."""
    axis = axis_of(x.shape, axis)
    if axis == x.ndim - 1:
        return function(x, axis)
    return function(x.reshape(*x.shape[:axis], math.prod(x.shape[axis:]))).reshape(x.shape)


for _kind, _function in {"Softmax": softmax, "LogSoftmax": log_softmax}.items():
    imports(_kind)(partial(_flat_softmax, _function))
    imports(_kind, since=13)(partial(_softmax, _function))


@exports(Softmax)
def _write_softmax(graph: GraphBuilder, op: Softmax, x: ValueInfo) -> str:
    cooled = x if op.temperature == 1 else graph.add("Div", x, graph.constant(op.temperature))
    return graph.add("LogSoftmax" if op.logarithmic else "Softmax", cooled, axis=op.axis)
