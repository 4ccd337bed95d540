"""Operators on bits. The opset that files are saved in has only a shift of unsigned integers."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...._ir import dtypes
from ...._ir.dispatch import apply
from ...._ir.op import DType, Tensor
from ...._ir.symbol import Symbol
from ...._ops.bit_cast import BitCast
from ...._ops.elementwise import elementwise
from ..arguments import element_type, one_of
from ..builder import GraphBuilder
from ..importers import imports

_BOOL: DType = np.dtype(bool)
_INT64: DType = np.dtype(np.int64)
_UINT64: DType = np.dtype(np.uint64)

imports("BitwiseNot")(lambda x: ~x)
imports("BitwiseAnd")(lambda a, b: a & b)
imports("BitwiseOr")(lambda a, b: a | b)
imports("BitwiseXor")(lambda a, b: a ^ b)


@imports("BitShift")
def _bit_shift(x: Symbol, count: Symbol, *, direction: str) -> Tensor:
    one_of("direction", direction, "LEFT", "RIGHT")
    return elementwise(f"{direction.lower()}_shift", x, count)


@imports("BitCast")
def _bit_cast(x: Symbol, *, to: int) -> Tensor:
    dtype = element_type(to, "the result")
    if dtype.itemsize == 2 and x.dtype == np.float32:  # as which a float16 is held
        x = x.astype(np.float16)
    return apply(BitCast(dtype), x).astype(dtypes.working(dtype))


def _invert(graph: GraphBuilder, x: str) -> str:
    if graph.result.dtype == _BOOL:
        return graph.add("Not", x)
    return graph.add("Sub", graph.constant(-1), x)


def _bit_by_bit(op_type: str, graph: GraphBuilder, a: str, b: str) -> str:
    """The logical operator on one more axis, which holds the bits."""
    dtype = graph.result.dtype
    if dtype == _BOOL:
        return graph.add(op_type, a, b)
    places, last = np.arange(8 * dtype.itemsize), graph.integers([-1])

    def bits(x: str) -> str:
        column = graph.add("Unsqueeze", graph.cast(x, _UINT64), last)
        moved = graph.add("BitShift", column, graph.constant(places, _UINT64), direction="RIGHT")
        return graph.cast(graph.add("Mod", moved, graph.constant(2, _UINT64)), _BOOL)

    result = graph.cast(graph.add(op_type, bits(a), bits(b)), _INT64)
    total = graph.add("MatMul", result, graph.constant(1 << places[:, None], _INT64))
    return graph.cast(graph.add("Squeeze", total, last), dtype)


def _shift(direction: str, graph: GraphBuilder, x: str, count: str) -> str:
    """In 64 bits. ONNX Runtime would take a larger count modulo that."""
    x, count = graph.cast(x, _UINT64), graph.cast(count, _UINT64)
    keeps = graph.cast(graph.add("Less", count, graph.constant(64, _UINT64)), _UINT64)

    def shifted(value: str) -> str:
        return graph.add("Mul", graph.add("BitShift", value, count, direction=direction), keeps)

    if direction == "LEFT" or graph.result.dtype.kind == "u":
        return graph.cast(shifted(x), graph.result.dtype)
    # A negative number is complemented before and after, so that ones come in from the left.
    sign = graph.add("BitShift", x, graph.constant(63, _UINT64), direction="RIGHT")
    factor = graph.add("Sub", graph.constant(1, _UINT64), graph.add("Add", sign, sign))

    def complemented(value: str) -> str:
        return graph.add("Sub", graph.add("Mul", value, factor), sign)

    return graph.cast(complemented(shifted(complemented(x))), graph.result.dtype)


COMPOSED: dict[str, Callable[..., str]] = {
    "invert": _invert,
    **{f"bitwise_{name.lower()}": partial(_bit_by_bit, name) for name in ("And", "Or", "Xor")},
    **{f"{side.lower()}_shift": partial(_shift, side) for side in ("LEFT", "RIGHT")},
}
