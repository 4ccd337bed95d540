"""The bits of floats as integers, and back."""

import math

import numpy as np

from .._ir.composite import Composite
from .._ir.immutable import immutable
from .._ir.op import Data, DType, Spec, Tensor
from .._native.errors import ParameterError
from .arithmetic import clip, where


@immutable
class BitCast(Composite):
    """Its parts are for saving in an opset that lacks it. They keep no NaN's sign or payload."""

    name = "bit_cast"
    promotes = False

    dtype: DType

    def infer(self, x: Spec) -> Spec:
        if x.dtype.itemsize != self.dtype.itemsize:
            raise ParameterError(f"{x.dtype} and {self.dtype} are not equally wide")
        return Spec(x.shape, self.dtype)

    def reference(self, x: Data) -> tuple[Data]:
        return (x.view(self.dtype),)

    def decompose(self, x: Tensor) -> Tensor:
        if (x.dtype.kind == "f") == (self.dtype.kind == "f"):
            return x.astype(self.dtype)
        y = _encoded(x) if x.dtype.kind == "f" else _decoded(x.astype(np.int64), self.dtype)
        return y.astype(self.dtype)


def _encoded(x: Tensor) -> Tensor:
    info, x = np.finfo(x.dtype), x.astype(np.float64)
    is_finite, unit = abs(x) < math.inf, 2**info.nmant
    size = where(is_finite, abs(x), 0)
    guess = clip(np.rint(np.log(size) / math.log(2)), info.minexp, info.maxexp - 1)
    exponent = np.maximum(where(size < 2.0**guess, guess - 1, guess), info.minexp)
    # A normal number's leading digit carries into the exponent's field.
    digits = (size / 2.0**exponent * unit).astype(np.int64)
    finite = (exponent - info.minexp).astype(np.int64) * unit + digits
    special = (2**info.nexp - 1) * unit + (x != x).astype(np.int64) * (unit // 2)
    is_negative = ((x < 0) | (1 / x < 0)).astype(np.int64)
    return where(is_finite, finite, special) + is_negative * -(2 ** (info.bits - 1))


def _decoded(bits: Tensor, dtype: DType) -> Tensor:
    info = np.finfo(dtype)
    field = ((bits >> info.nmant) % 2**info.nexp).astype(np.float64)
    fraction = (bits % 2**info.nmant).astype(np.float64) / 2**info.nmant
    finite = (fraction + np.minimum(field, 1)) * 2.0 ** (np.maximum(field, 1) + info.minexp - 1)
    size = where(field < 2**info.nexp - 1, finite, where(fraction > 0, math.nan, math.inf))
    return size * where((bits >> info.bits - 1) != 0, -1.0, 1.0)
