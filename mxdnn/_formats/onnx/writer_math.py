"""ONNX for the element-wise operators, products, reductions and normalisations."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._ir import dtypes
from ..._ir.op import FLOAT32
from ..._native.errors import UnsupportedError
from ..._ops.add_n import AddN
from ..._ops.arguments import all_but, along
from ..._ops.batch_norm import BatchNorm, BatchNormTraining
from ..._ops.elementwise import Elementwise
from ..._ops.instance_norm import InstanceNorm
from ..._ops.layer_norm import LayerNorm
from ..._ops.lrn import Lrn
from ..._ops.matmul import FullyConnected, MatMul
from ..._ops.prelu import PRelu
from ..._ops.quantize import Dequantize, Quantize
from ..._ops.reduce import ArgExtreme, Product, Reduce
from ..._ops.softmax import Softmax
from .builder import GraphBuilder, Operand, ValueInfo, exports
from .elementwise import POINTWISE

_ARITHMETIC = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "maximum": "Max",
    "minimum": "Min",
    "power": "Pow",
}
_FUNCTIONS = {
    "abs": "Abs",
    "elu": "Elu",
    "exp": "Exp",
    "hard_sigmoid": "HardSigmoid",
    "hard_swish": "HardSwish",
    "leaky_relu": "LeakyRelu",
    "log": "Log",
    "relu": "Relu",
    "selu": "Selu",
    "sigmoid": "Sigmoid",
    "softrelu": "Softplus",
    "softsign": "Softsign",
    "sqrt": "Sqrt",
    "tanh": "Tanh",
}
_POINTWISE = {kind: op_type for op_type, kind in POINTWISE.items()}
_POINTWISE |= {"mod": "Mod", "fmod": "Mod", "truncated_divide": "Div"}


def _times(graph: GraphBuilder, x: Operand, factor: Any) -> Operand:
    return x if factor == 1 else graph.add("Mul", x, graph.constant(factor))


def _clip(graph: GraphBuilder, x: ValueInfo, low: float, high: float) -> str:
    return graph.add("Clip", x, graph.constant(low), graph.constant(high))


def _gated(graph: GraphBuilder, x: ValueInfo, odd: str) -> str:
    """`x * (1 + odd) / 2`."""
    gate = graph.add("Add", odd, graph.constant(1))
    return graph.add("Mul", graph.add("Mul", x, gate), graph.constant(0.5))


def _gelu_tanh(graph: GraphBuilder, x: ValueInfo) -> str:
    cubic = _times(graph, graph.add("Mul", graph.add("Mul", x, x), x), 0.044715)
    inner = _times(graph, graph.add("Add", x, cubic), math.sqrt(2 / math.pi))
    return _gated(graph, x, graph.add("Tanh", inner))


_COMPOSED: dict[str, Callable[..., str]] = {
    "clip": _clip,
    "gelu": lambda g, x: _gated(g, x, g.add("Erf", g.add("Div", x, g.constant(math.sqrt(2))))),
    "gelu_tanh": _gelu_tanh,
    "log_sigmoid": lambda g, x: g.add("Neg", g.add("Softplus", g.add("Neg", x))),
    "mish": lambda g, x: g.add("Mul", x, g.add("Tanh", g.add("Softplus", x))),
    "relu6": lambda g, x: _clip(g, x, 0, 6),
    "square": lambda g, x: g.add("Mul", x, x),
    "swish": lambda g, x, alpha: g.add("Mul", x, g.add("Sigmoid", _times(g, x, alpha))),
}


def _activation(graph: GraphBuilder, op: Elementwise, x: ValueInfo) -> str:
    if op.kind in _COMPOSED:
        return _COMPOSED[op.kind](graph, x, *op.parameters)
    if op.kind not in _FUNCTIONS:
        raise UnsupportedError(f"act_type={op.kind!r} cannot be written as ONNX")
    attributes = dict(zip(("alpha", "beta"), map(float, op.parameters)))
    return graph.add(_FUNCTIONS[op.kind], x, **attributes)


@exports(PRelu)
def _write_prelu(graph: GraphBuilder, op: PRelu, x: ValueInfo, slope: ValueInfo) -> str:
    # ONNX lines the slopes up with the last axes.
    return graph.add("PRelu", x, graph.reshape(slope, along(0, x.ndim - 1) if x.ndim > 1 else ()))


def _arithmetic(graph: GraphBuilder, op: Elementwise, a: ValueInfo, b: ValueInfo) -> str:
    return graph.add(_ARITHMETIC[op.kind], a, b)


def _pointwise(graph: GraphBuilder, op: Elementwise, *inputs: ValueInfo) -> str:
    dtype = graph.result.dtype
    if dtype.kind == "b" and not op.kind.startswith("logical_"):
        dtype = np.result_type(*(x.dtype for x in inputs))
    types = [np.dtype(bool) if op.kind == "where" else dtype, dtype, dtype]
    operands = list(map(graph.cast, inputs, types))
    if op.kind == "mod" and dtypes.is_floating(dtype):  # ONNX has it only for integers
        rest, divisor = graph.add("Mod", *operands, fmod=1), operands[1]
        signed = graph.add("Mul", rest, graph.add("Sign", divisor))
        is_opposite = graph.add("Less", signed, graph.constant(0))
        return graph.add("Where", is_opposite, graph.add("Add", rest, divisor), rest)
    return graph.add(_POINTWISE[op.kind], *operands, **({"fmod": 1} if op.kind == "fmod" else {}))


@exports(Elementwise)
def _write_elementwise(graph: GraphBuilder, op: Elementwise, *inputs: ValueInfo) -> str:
    if op.function.is_activation:
        return _activation(graph, op, *inputs)
    if op.kind in _ARITHMETIC:
        return _arithmetic(graph, op, *inputs)
    if op.kind not in _POINTWISE:
        raise UnsupportedError(f"{op.name} cannot be written as ONNX")
    return _pointwise(graph, op, *inputs)


@exports(AddN)
def _write_add_n(graph: GraphBuilder, op: AddN, *arrays: ValueInfo) -> Operand:
    total, *rest = (_times(graph, x, s) for x, s in zip(arrays, op.scales or [1] * len(arrays)))
    for term in rest:
        total = graph.add("Add", total, term)
    return total


@exports(MatMul)
def _write_matmul(graph: GraphBuilder, op: MatMul, a: ValueInfo, b: ValueInfo) -> str:
    return graph.add("MatMul", a, b)


@exports(FullyConnected)
def _write_fully_connected(
    graph: GraphBuilder, op: FullyConnected, x: ValueInfo, weight: ValueInfo, *bias: ValueInfo
) -> str:
    if op.flatten or x.ndim == 2:
        rows = x if x.ndim == 2 else graph.reshape(x, (x.shape[0], weight.shape[1]))
        return graph.add("Gemm", rows, weight, *bias, transB=1)
    y = graph.add("MatMul", x, graph.add("Transpose", weight, perm=(1, 0)))
    return graph.add("Add", y, *bias) if bias else y


@exports(Reduce)
def _write_reduce(graph: GraphBuilder, op: Reduce, x: ValueInfo) -> str:
    axes = [axis % x.ndim for axis in (range(x.ndim) if op.axes is None else op.axes)]
    if not axes:
        return x.name
    if op.kind == "sum":
        return graph.add("ReduceSum", x, graph.integers(axes), keepdims=int(op.keepdims))
    return graph.add(f"Reduce{op.kind.title()}", x, axes=axes, keepdims=int(op.keepdims))


@exports(Product)
def _write_product(graph: GraphBuilder, op: Product, x: ValueInfo) -> str:
    return _write_reduce(graph, Reduce("prod", op.axes, op.keepdims), x)


@exports(ArgExtreme)
def _write_arg_extreme(graph: GraphBuilder, op: ArgExtreme, x: ValueInfo) -> str:
    return graph.add(f"Arg{op.kind.title()}", x, axis=op.axis, keepdims=int(op.keepdims))


@exports(Softmax)
def _write_softmax(graph: GraphBuilder, op: Softmax, x: ValueInfo) -> str:
    cooled = x if op.temperature == 1 else graph.add("Div", x, graph.constant(op.temperature))
    return graph.add("LogSoftmax" if op.logarithmic else "Softmax", cooled, axis=op.axis)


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
    mean = _write_reduce(graph, Reduce("mean", others, True), x)
    centred = graph.add("Sub", x, mean)
    squares = x._replace(name=graph.add("Mul", centred, centred))
    statistics = graph.reshape(mean, [-1]), _write_reduce(graph, Reduce("mean", others), squares)
    return [_write_batch_norm(graph, op.norm, x, gamma, beta, *statistics), *statistics]


@exports(InstanceNorm)
def _write_instance_norm(graph: GraphBuilder, op: InstanceNorm, *inputs: ValueInfo) -> str:
    return graph.add("InstanceNormalization", *inputs, epsilon=float(op.eps))


@exports(LayerNorm)
def _write_layer_norm(graph: GraphBuilder, op: LayerNorm, x: ValueInfo, *vectors: ValueInfo) -> Any:
    """Runtimes take its statistics in float32, and older ones do not broadcast the vectors."""
    if x.dtype != FLOAT32 or {vector.shape for vector in vectors} != {x.shape[op.axis :]}:
        return NotImplemented
    return graph.add("LayerNormalization", x, *vectors, axis=op.axis, epsilon=float(op.eps))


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
    base = graph.add("Add", _times(graph, graph.reshape(means, x.shape), alpha), graph.constant(k))
    return graph.add("Div", x, graph.add("Pow", base, graph.constant(beta)))


@exports(Dequantize, Quantize)
def _write_qdq(graph: GraphBuilder, op: Quantize | Dequantize, x: ValueInfo) -> str:
    qparams = op.qparams
    scales, zero_points = np.broadcast_arrays(qparams.scales, qparams.zero_points)
    along_axis = {} if qparams.axis is None or scales.size == 1 else {"axis": qparams.axis}
    shape = (-1,) if along_axis else ()
    return graph.add(
        "QuantizeLinear" if isinstance(op, Quantize) else "DequantizeLinear",
        graph.cast(x, FLOAT32) if isinstance(op, Quantize) else x,
        graph.constant(scales.reshape(shape), FLOAT32),
        graph.constant(zero_points.reshape(shape), np.dtype(qparams.dtype)),
        **along_axis,
    )
