"""Matrix products."""

from ...._ir.op import Tensor
from ...._ir.symbol import Symbol
from ...._ops.einsum import einsum
from ...._ops.matmul import FullyConnected, MatMul, fully_connected, matmul
from ..builder import GraphBuilder, ValueInfo, exports
from ..importers import imports


@imports("Gemm", weights=(1, 2))
def _gemm(
    a: Symbol,
    b: Symbol,
    c: Symbol | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    if transA and a.ndim > 1:
        a = a.transpose(*range(a.ndim - 2), -1, -2)
    weight, flatten = b if transB else b.T, a.ndim == 2
    if c is not None and beta != 1:
        c = c * beta if beta else None
    if alpha == 1 and (c is None or c.shape == weight.shape[:1]):
        return fully_connected(a, weight, c, flatten=flatten).astype(a.dtype)
    y = fully_connected(a, weight, flatten=flatten)
    y = y if alpha == 1 else y * alpha
    return (y if c is None else y + c).astype(a.dtype)


@exports(FullyConnected)
def _write_fully_connected(
    graph: GraphBuilder, op: FullyConnected, x: ValueInfo, weight: ValueInfo, *bias: ValueInfo
) -> str:
    if op.flatten or x.ndim == 2:
        rows = x if x.ndim == 2 else graph.reshape(x, (x.shape[0], weight.shape[1]))
        return graph.add("Gemm", rows, weight, *bias, transB=1)
    y = graph.add("MatMul", x, graph.add("Transpose", weight, perm=(1, 0)))
    return graph.add("Add", y, *bias) if bias else y


@imports("MatMul", weights=(1,))
def _matmul(a: Symbol, b: Symbol) -> Tensor:
    return matmul(a, b)


@exports(MatMul)
def _write_matmul(graph: GraphBuilder, op: MatMul, a: ValueInfo, b: ValueInfo) -> str:
    return graph.add("MatMul", a, b)


@imports("Einsum")
def _einsum(*arrays: Symbol, equation: str) -> Tensor:
    return einsum(equation, *arrays)
