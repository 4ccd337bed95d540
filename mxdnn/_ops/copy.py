"""Copies and conversions of type."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._ir.dispatch import apply, call
from .._ir.immutable import immutable
from .._ir.op import Call, Data, DType, Gradients, Op, Spec, Tensor
from .._ir.symbol import Symbol, implements
from .._native.dispatch import as_output
from .._native.errors import Error, ParameterError, blame

__all__ = ["copy"]


@immutable
class Copy(Op):
    name = "copy"
    promotes = False

    def infer(self, x: Spec) -> Spec:
        return x

    def reference(self, x: Data) -> Data:
        return x

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        return [dy]


@immutable
class Cast(Op):
    """`astype`. With `out` it is also how arrays change their layout."""

    name = "cast"
    promotes = False
    is_plumbing = True

    dtype: DType

    def infer(self, x: Spec) -> Spec:
        return Spec(x.shape, self.dtype)

    def reference(self, x: Data) -> Data:
        return np.asarray(x.astype(self.dtype))

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        return [dy]


implements(Symbol.astype)(lambda x, dtype: apply(Cast(dtype), x))


def store(
    name: str, results: Sequence[Tensor], inputs: Sequence[Any], outs: Any, req: str
) -> list[Tensor]:
    """`out` and `req` for an operator with several results. Nothing is stored unless all can be."""
    try:
        if not isinstance(outs, list | tuple) or len(outs) != len(results):
            raise ParameterError(f"out must list {len(results)} arrays, one for each result")
        as_output(outs[0], req, inputs)
        for out, result in zip(outs, results):
            apply(Cast(result.dtype), result, out=out, req="null")
    except Error as error:
        error.args = (str(error).removeprefix("cast: "),)
        raise blame(error, name) from None
    req = "write" if req == "inplace" else req
    return [apply(Cast(y.dtype), y, out=out, req=req) for out, y in zip(outs, results)]


def copy(x: Any, *, out: Any = None, req: str = "write") -> Tensor:
    """The same values in new memory, or in `out` whatever its layout."""
    return call("copy", Copy, (x,), (), out, req)
