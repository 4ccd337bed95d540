"""NumPy's rules for types, extended to bfloat16 without importing it."""

import numpy as np

from .._native.errors import ParameterError
from .op import FLOAT32, DType, Spec


def is_floating(dtype: DType) -> bool:
    return dtype.kind == "f" or is_bfloat16(dtype)


def is_bfloat16(dtype: DType) -> bool:
    return dtype.kind == "V"  # `element_type` lets no other such type in


def promoted(*specs: Spec | None) -> DType:
    dtypes = {spec.dtype for spec in specs if spec is not None}
    if dtypes == {FLOAT32}:
        return FLOAT32
    try:
        return np.result_type(*dtypes)
    except TypeError:  # bfloat16 has no rule for float16 or for most integers
        return np.result_type(*map(working, dtypes))


def real(*specs: Spec) -> DType:
    dtype = promoted(*specs)
    if dtype.kind == "c":
        raise ParameterError(f"dtype={dtype}, expected real numbers")
    return dtype


def inexact(dtype: DType) -> DType:
    """The type of `np.exp`'s result."""
    return dtype if is_floating(dtype) else np.result_type(dtype, np.float16)


def quotient(dtype: DType) -> DType:
    """The type of `np.divide`'s and `np.mean`'s result."""
    return np.dtype(np.float64) if dtype.kind in "biu" else dtype


def working(dtype: DType) -> DType:
    """The type to compute in. Sums in 16-bit floats would be slow and lose most of their digits."""
    return FLOAT32 if is_floating(dtype) and dtype.itemsize < 4 else dtype


def with_scalar(dtype: DType, scalar: complex) -> DType:
    """The type of an array combined with a Python number, which has no width of its own."""
    if is_bfloat16(dtype) and not isinstance(scalar, complex):
        return dtype
    return np.result_type(working(dtype) if is_bfloat16(dtype) else dtype, scalar)


def holds(target: DType, source: DType) -> bool:
    return bool(np.can_cast(source, target, "safe"))


def epsilon(dtype: DType) -> float:
    if is_bfloat16(dtype):
        return 2.0**-7
    return float(np.finfo(dtype).eps) if dtype.kind in "fc" else 0.0
