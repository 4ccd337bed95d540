"""Turns the small arrays that a model computes from shapes into expressions in sizes."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._ir import dim, dtypes
from .._ir.dim import Dim, is_static
from .._ir.evaluation import compute, leaf_value, value_of
from .._ir.graph import sizes_used, varies
from .._ir.immutable import immutable
from .._ir.node import Node
from .._ir.op import Data, DType, Op
from .._ir.symbol import Symbol
from .._ir.walk import ordered, rewrite
from .._ops.broadcast import Broadcast
from .._ops.concat import Concat, Split
from .._ops.copy import Cast
from .._ops.elementwise import Elementwise
from .._ops.rearrange import Remap, Tile
from .._ops.reduce import Product
from .._ops.revealing import current_scope
from .._ops.sizes import FromSizes, from_sizes
from .._ops.views import Reshape, View

MOST_SIZES = 256
"""Longer arrays are data, not shapes."""


def _truncated_quotient(a: int, b: int) -> int:
    if b == 0:
        return 0
    magnitude = abs(a) // abs(b)
    return dim.where(dim.unequal(a < 0, b < 0), -magnitude, magnitude)


_MOVES = Broadcast, Concat, Remap, Split, Tile, View
_ON_SIZES: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "truncated_divide": _truncated_quotient,
    "mod": lambda a, b: a % b if b != 0 else 0,
    "maximum": dim.maximum,
    "minimum": dim.minimum,
    "equal": lambda a, b: 1 - dim.unequal(a, b),
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "logical_not": lambda a: 1 - a,
    "logical_and": operator.mul,
    "logical_or": dim.maximum,
    "where": dim.where,
}


@immutable
class Element:
    """One element of an array that follows from named sizes by more than integer arithmetic."""

    array: Symbol
    position: int
    names: tuple[str, ...]

    def __call__(self, *values: int) -> int:
        sizes = dict(zip(self.names, values))
        return int(value_of(self.array, lambda n: dim.evaluate(n, sizes)).flat[self.position])

    def __repr__(self) -> str:
        return f"{self.array._node.name}[{self.position}]"


def as_sizes(symbol: Symbol) -> Data | None:
    """A small array that depends on no variable, with Dims where it has to, or else None.

    Integers always have such a form. Floats have one as long as they are only sizes, converted.
    """
    if not _is_small(symbol):
        return None
    nodes = ordered([symbol])
    values: dict[Node, Sequence[Data] | None] = {}
    for node in nodes:
        sources = [(values[x._node], x._output or 0) for x in node.inputs]
        inputs = [arrays[output] for arrays, output in sources if arrays is not None]
        values[node] = _folded(node, inputs) if len(inputs) == len(sources) else None
    if (results := values[symbol._node]) is not None:
        return _plain(results[symbol._output or 0], symbol.dtype)
    names = tuple(sorted(frozenset().union(*(sizes_used(node.op) for node in nodes))))
    if not names:
        return value_of(symbol)
    if symbol.dtype.kind not in "biu":
        return None
    within = (0, 1) if symbol.dtype.kind == "b" else (-(2**62), 2**62)
    elements = (Element(symbol, position, names) for position in range(symbol.size))
    sizes = [dim.opaque(element, *map(dim.dim, names), within=within) for element in elements]
    return np.array(sizes, object).reshape(symbol.shape)


def sizes_in(x: Symbol) -> Data | None:
    """Like `as_sizes`, but integers from the data become named sizes, which running reveals.

    It looks through the joining of a shape's entries, so that the known ones stay known.
    """
    if not varies(x):
        return as_sizes(x)
    if x.dtype.kind not in "biu":
        return None
    shape = tuple(map(int, x.shape))
    if math.prod(shape) > MOST_SIZES:
        return None
    x = x if shape == x.shape else x.reshape(shape)

    def is_source(y: Symbol) -> bool:
        return not _assembles(y._node)

    reads = [x, *(y for node in ordered([x], until=is_source) for y in node.inputs)]
    revealed = {
        y: from_sizes(list(current_scope().reveal(y).flat), y.shape, y.dtype)
        for y in dict.fromkeys(reads)
        if is_source(y) and varies(y)
    }
    return as_sizes(rewrite([x], replaced=revealed)[0])


def _assembles(node: Node) -> bool:
    op, values = node.op, [*node.inputs, Symbol(node)]
    chooses = isinstance(op, Elementwise) and op.kind in ("where", "equal")
    widens = isinstance(op, Cast) and op.dtype == np.int64
    is_simple = chooses or widens or isinstance(op, Concat | Reshape)
    return is_simple and all(_is_small(x) and x.dtype.kind in "bi" for x in values)


def _is_small(x: Symbol) -> bool:
    return is_static(x.shape) and x.size <= MOST_SIZES


def _plain(values: Data, dtype: DType) -> Data:
    return values.astype(dtype) if values.dtype == object and is_static(values.flat) else values


def _folded(node: Node, inputs: list[Data]) -> Sequence[Data] | None:
    op, result = node.op, Symbol(node)
    if isinstance(op, FromSizes):
        return [np.array(op.values, object).reshape(op.shape)]
    if not _is_small(result) or sizes_used(op):
        return None
    if op is None:
        return [leaf_value(node)]
    inputs = [_plain(values, x.dtype) for values, x in zip(inputs, node.inputs)]
    if all(values.dtype != object for values in inputs):
        return compute(op, inputs)
    inputs = [values.astype(object) for values in inputs]
    if isinstance(op, _MOVES):
        results = op.reference(*inputs)
        return results if isinstance(results, tuple) else [results]
    if isinstance(op, Product) and result.dtype.kind in "iu":
        return [np.array(inputs[0].prod(op.axes, keepdims=op.keepdims), object)]  # type: ignore[call-overload, unused-ignore]
    function = _on_sizes(op, [x.dtype for x in node.inputs], result.dtype)
    return function and [np.array(np.frompyfunc(function, len(inputs), 1)(*inputs), object)]


def _on_sizes(op: Op, sources: list[DType], dtype: DType) -> Callable[..., Any] | None:
    """What an element-wise operator does to sizes, which fit any type of 32 bits."""
    if dtype.kind != "b" and dtype.itemsize < 4:
        return None
    if isinstance(op, Cast):
        if dtype.kind == "b":
            return lambda n: dim.unequal(n, 0) if isinstance(n, Dim) else n != 0
        return functools.partial(_converted, dtype=dtype) if dtype.kind in "if" else None
    if isinstance(op, Elementwise) and not any(map(dtypes.is_floating, sources)):
        return _ON_SIZES.get(op.kind)
    return None


def _converted(value: Any, dtype: DType) -> Any:
    return value if isinstance(value, Dim) else np.array(value).astype(dtype).item()
