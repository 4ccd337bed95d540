"""Arrays that follow from sizes alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._ir.guards import violated
from .._ir.immutable import immutable
from .._ir.op import Data, DType, Op, Shape, Spec
from .._ir.symbol import Symbol, trace
from .._native.errors import ShapeError


@immutable
class FromSizes(Op):
    """An array whose elements are sizes, such as another array's shape."""

    name = "sizes"

    values: tuple[Any, ...]
    shape: Shape
    dtype: DType

    def infer(self) -> Spec:
        return Spec(self.shape, self.dtype)

    def reference(self) -> Data:
        return np.array(self.values).astype(self.dtype).reshape(self.shape)


@immutable
class Arange(Op):
    """The integers below `count`."""

    name = "arange"

    count: int
    dtype: DType

    def infer(self) -> Spec:
        if violated(self.count < 0):
            raise ShapeError(f"count={self.count}, expected at least 0")
        return Spec((self.count,), self.dtype)

    def reference(self) -> Data:
        return np.arange(self.count, dtype=self.dtype)


def from_sizes(values: Sequence[Any], shape: Shape, dtype: DType) -> Symbol:
    return trace(FromSizes(tuple(values), shape, dtype), [])[0]
