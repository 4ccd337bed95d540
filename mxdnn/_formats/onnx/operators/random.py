"""The random operators."""

from typing import Any

import numpy as np

from ...._ir import dtypes
from ...._ir.dim import is_static
from ...._ir.dispatch import apply
from ...._ir.op import DType, Shape, Tensor
from ...._ir.symbol import Symbol, trace
from ...._ops.arguments import integer, number
from ...._ops.broadcast import Broadcast
from ...._ops.elementwise import elementwise
from ...._ops.random import Multinomial, Random, RandomStream
from ..arguments import FLOAT, element_type, holding, shape_of
from ..builder import GraphBuilder, ValueInfo, exports
from ..importers import imports

_PARAMETERS = {"uniform": ("low", "high"), "normal": ("mean", "scale")}
_INT32 = 6


def _stream(seed: float | None, node_name: str) -> RandomStream:
    return RandomStream(None if seed is None else number("seed", seed), node_name)


def _drawn(
    distribution: str, a: float, b: float, shape: Shape, dtype: DType, stream: RandomStream
) -> Tensor:
    first, second = map(number, _PARAMETERS[distribution], (a, b))
    (y,) = trace(Random(distribution, (first, second), shape, dtype, stream), [])
    return y.astype(dtypes.working(dtype))


def _uniform_like(x: Symbol, seed: float | None, node_name: str) -> Tensor:
    """From 0 up to 1."""
    return _drawn("uniform", 0, 1, x.shape, x.dtype, _stream(seed, node_name))


def _type(code: int | None, x: Symbol) -> DType:
    return x.dtype if code is None else element_type(code, "the result")


@imports("RandomUniform")
def _random_uniform(
    *,
    node_name: str,
    shape: list[int],
    dtype: int = FLOAT,
    high: float = 1.0,
    low: float = 0.0,
    seed: float | None = None,
) -> Tensor:
    result = shape_of("shape", shape), element_type(dtype, "the result")
    return _drawn("uniform", low, high, *result, _stream(seed, node_name))


@imports("RandomUniformLike")
def _random_uniform_like(
    x: Symbol,
    *,
    node_name: str,
    dtype: int | None = None,
    high: float = 1.0,
    low: float = 0.0,
    seed: float | None = None,
) -> Tensor:
    return _drawn("uniform", low, high, x.shape, _type(dtype, x), _stream(seed, node_name))


@imports("RandomNormal")
def _random_normal(
    *,
    node_name: str,
    shape: list[int],
    dtype: int = FLOAT,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    result = shape_of("shape", shape), element_type(dtype, "the result")
    return _drawn("normal", mean, scale, *result, _stream(seed, node_name))


@imports("RandomNormalLike")
def _random_normal_like(
    x: Symbol,
    *,
    node_name: str,
    dtype: int | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    return _drawn("normal", mean, scale, x.shape, _type(dtype, x), _stream(seed, node_name))


def _seed(stream: RandomStream) -> dict[str, float]:
    return {} if stream.seed is None else {"seed": float(stream.seed)}


@exports(Random)
def _write_random(graph: GraphBuilder, op: Random) -> str:
    kind = f"Random{op.distribution.capitalize()}"
    attributes: dict[str, Any] = dict(zip(_PARAMETERS[op.distribution], op.parameters))
    attributes |= {"dtype": op.dtype, **_seed(op.stream)}
    if op.shape and is_static(op.shape):
        return graph.add(kind, shape=op.shape, **attributes)
    like = graph.add("Expand", graph.constant(0), graph.integers(op.shape))
    return graph.add(f"{kind}Like", like, **attributes)


@imports("Bernoulli")
def _bernoulli(
    p: Symbol, *, node_name: str, dtype: int | None = None, seed: float | None = None
) -> Tensor:
    """The function in its schema gives ones with the probability 1 - p."""
    ones = elementwise("less", _uniform_like(p, seed, node_name), p)
    return ones.astype(dtypes.working(_type(dtype, p)))


@imports("Multinomial")
def _multinomial(
    logits: Symbol,
    *,
    node_name: str,
    dtype: int = _INT32,
    sample_size: int = 1,
    seed: float | None = None,
) -> Tensor:
    count, kind = integer("sample_size", sample_size, 0), element_type(dtype, "the result")
    return trace(Multinomial(count, kind, _stream(seed, node_name)), [logits])[0]


@exports(Multinomial)
def _write_multinomial(graph: GraphBuilder, op: Multinomial, logits: ValueInfo) -> str:
    attributes = {"dtype": np.dtype(op.dtype), "sample_size": op.count}
    return graph.add("Multinomial", logits, **attributes, **_seed(op.stream))


@imports("Dropout", since=12, static="training_mode", outputs=2)
def _dropout(
    x: Symbol,
    ratio: Symbol | None = None,
    training_mode: Any = None,
    *,
    node_name: str,
    seed: int | None = None,
) -> Tensor:
    if not training_mode:
        return [x, apply(Broadcast(x.shape), holding(True, bool))]
    rate = holding(0.5, x.dtype) if ratio is None else ratio.astype(x.dtype)
    mask = elementwise("greater_equal", _uniform_like(x, seed, node_name), rate)
    return [x * mask.astype(x.dtype) / (1 - rate), mask]


@imports("Dropout", outputs=2)
def _dropout_for_inference(x: Symbol, *, ratio: float = 0.5) -> Tensor:
    return _dropout(x, node_name="")
