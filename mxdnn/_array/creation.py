"""Making arrays."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._native.array import as_array, blank_array, element_type
from .._native.errors import ParameterError
from .._native.indexing import integers
from .._native.tags import Layout
from .layout_array import LayoutArray, described

__all__ = ["array", "asarray", "empty", "empty_like", "from_dlpack", "zeros"]


def array(
    obj: Any, dtype: DTypeLike | None = None, layout: Layout | str | None = None
) -> LayoutArray:
    """A copy that mxdnn owns. As a weight it is packed once, and again only after a write."""
    source = asarray(obj)
    copy = empty(source.shape, source.dtype if dtype is None else dtype, layout)
    return copy.copy_from(source)


def asarray(obj: Any) -> LayoutArray:
    """Borrows the object's memory, with any strides. Only a byte-swapped array is copied."""
    borrowed: LayoutArray = as_array(obj)
    return borrowed


def from_dlpack(obj: Any) -> LayoutArray:
    """Borrows the memory of a CPU array of another library."""
    if not hasattr(obj, "__dlpack__"):
        raise ParameterError(f"from_dlpack: a {type(obj).__name__} has no __dlpack__ method")
    return obj if isinstance(obj, LayoutArray) else asarray(np.from_dlpack(obj))


def empty(
    shape: Any, dtype: DTypeLike = "float32", layout: Layout | str | None = None
) -> LayoutArray:
    """A new array with any contents."""
    return _new(shape, dtype, layout, zeroed=False)


def zeros(
    shape: Any, dtype: DTypeLike = "float32", layout: Layout | str | None = None
) -> LayoutArray:
    """A new array of zeros."""
    return _new(shape, dtype, layout, zeroed=True)


def empty_like(x: Any) -> LayoutArray:
    """A new array with the shape, type and layout of `x`, and any contents."""
    model = asarray(x)
    result: LayoutArray = blank_array(model._dense(), False)
    result._tag = model._tag
    return result


def _new(shape: Any, dtype: DTypeLike, layout: object, *, zeroed: bool) -> LayoutArray:
    desc = described(integers("shape", shape), element_type(dtype), layout)
    result: LayoutArray = blank_array(desc, zeroed)
    result._tag = layout if isinstance(layout, str) else None if desc.is_default else str(layout)
    return result
