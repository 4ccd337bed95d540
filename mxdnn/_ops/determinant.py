"""The determinant."""

import numpy as np

from .._ir import dtypes
from .._ir.guards import mismatch
from .._ir.immutable import immutable
from .._ir.op import Data, Op, Spec
from .._native.errors import ShapeError


@immutable
class Determinant(Op):
    name = "det"

    def infer(self, x: Spec) -> Spec:
        if x.ndim < 2 or mismatch(x.shape[-2], x.shape[-1]):
            raise ShapeError(f"x has shape {x.shape}, expected square matrices")
        return Spec(x.shape[:-2], dtypes.inexact(dtypes.real(x)))

    def reference(self, x: Data) -> Data:
        return np.asarray(np.linalg.det(x))
