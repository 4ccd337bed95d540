"""The public array: NumPy's behaviour on the logical array, whatever its layout."""

import math
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from .._ir.dispatch import apply
from .._ir.op import Data
from .._kernels import eager  # noqa: F401 (it gives the dispatcher its planner)
from .._native import indexing
from .._native.array import Array, allocate_array, as_array, element_type, set_array_class
from .._native.errors import ParameterError, ShapeError, require_pickle_version
from .._native.layout import Desc, from_tag, packed
from .._native.tags import Layout
from .._ops.arguments import axis_of, choice
from .._ops.copy import Cast
from . import protocols

PICKLE_VERSION = 1


class LayoutArray(Array, NDArrayOperatorsMixin):
    """An array that may lie in any of oneDNN's layouts, with NumPy's indexing and aliasing.

    Operators return these. Make one with `mxdnn.array`, `asarray`, `empty` or `zeros`.
    """

    __module__ = "mxdnn"
    __slots__ = ("__weakref__",)

    @property
    def layout(self) -> Layout:
        """How the elements lie in memory."""
        desc = self._desc
        if desc is not None:
            return Layout(self._tag or desc.tag, desc.is_default)
        return Layout((self._storage if self._storage.is_blocked else self._dense()).tag, False)

    def _dense(self, dtype: np.dtype[Any] | None = None) -> Desc:
        """The descriptor of a new array in this layout."""
        return (self._desc or self._storage).like(self.shape, dtype)

    @property
    def itemsize(self) -> int:
        """The bytes that one element takes."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes that the elements take, leaving out any padding."""
        return self.size * self.itemsize

    @property
    def is_view(self) -> bool:
        """Whether this is a slice, reshape or transpose of another LayoutArray."""
        return self._root is not None

    @property
    def base(self) -> Self | None:
        """The array that this is a view of, or None."""
        return self._root

    @property
    def T(self) -> Self:
        """A view with the axes reversed."""
        return self.transpose()

    def to_layout(self, layout: Layout | str) -> Self:
        """A copy in another layout, given as a `Layout` or a tag such as "nChw16c"."""
        copy = self._converted(described(self.shape, self.dtype, layout))
        copy._tag = str(layout)
        return copy

    def to_default(self) -> Self:
        """A copy in the default layout, which is row-major."""
        return self._converted(packed(self.shape, self.dtype))

    def to_numpy(self) -> Data:
        """A fresh C-ordered NumPy array."""
        result = np.empty(self.shape, self.dtype)
        apply(Cast(self.dtype), self, out=result)
        return result

    def copy(self) -> Self:
        """A copy in the same layout."""
        return self.astype(self.dtype)

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Self:
        """A copy in the same layout, converted as NumPy does."""
        element = element_type(dtype)
        if not copy and element == self.dtype:
            return self
        result = self._converted(self._dense(element))
        result._tag = self._tag
        return result

    def _converted(self, desc: Desc) -> Self:
        copy: Self = apply(Cast(desc.dtype), self, out=allocate_array(desc))
        return copy

    def copy_from(self, src: Any) -> Self:
        """Takes the elements of `src` in row-major order, whatever its shape and layout."""
        source = as_array(src)
        if source.size != self.size:
            raise ShapeError(
                f"copy_from: src of shape {source.shape} has {source.size} elements, "
                f"expected {self.size} for shape {self.shape}"
            )
        if not self._writable:
            raise ParameterError("copy_from: the array is read-only")
        apply(Cast(self.dtype), source.reshape(self.shape), out=self)
        return self

    def reuse(self, shape: Any, dtype: DTypeLike | None = None) -> Self:
        """The same buffer as a default-layout array to write into. Its contents are unspecified."""
        element = self.dtype if dtype is None else element_type(dtype)
        return self._reuse(packed(indexing.integers("shape", shape), element))

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Self:
        """A view with another shape, or a copy where NumPy would make one too."""
        sizes = indexing.complete_shape(indexing.unpacked("shape", shape), self.shape)
        if choice("order", order, ("C", "F")) == "F":
            return self.T.reshape(sizes[::-1], copy=copy).T
        view = None if copy else self._reshape(sizes)
        if view is None and copy is False:
            raise ShapeError(f"copy=False, but no view of this array has shape {sizes}")
        return self.to_default()._reuse(packed(sizes, self.dtype)) if view is None else view

    def ravel(self, order: str = "C") -> Self:
        """`reshape(-1)`."""
        return self.reshape(-1, order=order)

    def squeeze(self, axis: Any = None) -> Self:
        """A view without the given axes of size one, or without all of them."""
        return self.reshape(protocols.outline(self).squeeze(axis).shape)

    def swapaxes(self, axis1: int, axis2: int) -> Self:
        """A view with two axes exchanged."""
        axes = list(range(self.ndim))
        first, second = axis_of(self.shape, axis1), axis_of(self.shape, axis2)
        axes[first], axes[second] = second, first
        return self.transpose(axes)

    def fill(self, value: Any) -> None:
        """`x[...] = value`."""
        self[...] = value

    def transpose(self, *axes: Any) -> Self:
        """A view with the axes in the given order, or reversed."""
        reverses = not axes or axes[0] is None
        order = None if reverses else indexing.unpacked("axes", axes)
        return self._transpose(indexing.permutation(order, self.ndim))

    def __getitem__(self, index: Any) -> Any:
        selectors = indexing.basic_selectors(index, self.shape)
        if selectors is None:
            gathered = np.asarray(self)[protocols.unwrapped(index)]
            return as_array(gathered).copy() if isinstance(gathered, np.ndarray) else gathered
        view = self._index(selectors)
        items = index if isinstance(index, tuple) else (index,)
        return view if view.ndim or Ellipsis in items else protocols.readable(view)[()]

    def __setitem__(self, index: Any, value: Any) -> None:
        if not self._writable:
            raise ParameterError("the array is read-only")
        selectors = indexing.basic_selectors(index, self.shape)
        if selectors is None:
            with protocols.writable(self) as whole:
                whole[protocols.unwrapped(index)] = protocols.unwrapped(value)
            return
        view = self._index(selectors)
        if not isinstance(value, LayoutArray) or value.shape != view.shape:
            value = _broadcast(np.asarray(protocols.unwrapped(value), self.dtype), view.shape)
        apply(Cast(self.dtype), value, out=view)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of an array with no axes")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return protocols.unwrapped(value) in protocols.readable(self)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Data:
        converts = dtype is not None and np.dtype(dtype) != self.dtype
        shared = None if copy or converts else self._share(True)
        if shared is not None:
            return shared
        if copy is False:
            cause = f"dtype={dtype}" if converts else f"the layout {self.layout}"
            raise ValueError(f"copy=False, but NumPy cannot share memory with {cause}")
        return self.to_numpy().astype(dtype or self.dtype, copy=False)

    __array_struct__ = property(protocols.decline_struct)
    __array_interface__ = property(protocols.interface)

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        try:
            return self.__array__(copy=copy).__dlpack__(**options)
        except ValueError as error:
            raise BufferError(str(error)) from None

    def __dlpack_device__(self) -> tuple[int, int]:
        return np.empty(0).__dlpack_device__()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return protocols.run_ufunc(ufunc, method, inputs, options)

    def __array_function__(
        self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any
    ) -> Any:
        if not protocols.are_known(types):
            return NotImplemented
        return protocols.run_function(function, args, kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle_array, (PICKLE_VERSION, self.to_numpy(), self._tag or self._dense().tag)

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, _: object) -> Self:
        return self.copy()

    def __repr__(self) -> str:
        values = np.array2string(protocols.readable(self), separator=", ", prefix="LayoutArray(")
        return (
            f"LayoutArray({values}, shape={self.shape}, dtype={self.dtype}, layout={self.layout})"
        )

    __bool__ = protocols.as_in_numpy("__bool__")
    __int__ = protocols.as_in_numpy("__int__")
    __index__ = protocols.as_in_numpy("__index__")
    __float__ = protocols.as_in_numpy("__float__")
    __complex__ = protocols.as_in_numpy("__complex__")
    __format__ = protocols.as_in_numpy("__format__")
    __str__ = protocols.as_in_numpy("__str__")
    item = protocols.as_in_numpy("item")
    tolist = protocols.as_in_numpy("tolist")
    all = protocols.as_in_numpy("all")
    any = protocols.as_in_numpy("any")
    sum = protocols.as_in_numpy("sum")
    mean = protocols.as_in_numpy("mean")
    std = protocols.as_in_numpy("std")
    max = protocols.as_in_numpy("max")
    min = protocols.as_in_numpy("min")
    argmax = protocols.as_in_numpy("argmax")
    argmin = protocols.as_in_numpy("argmin")
    argsort = protocols.as_in_numpy("argsort")
    var = protocols.as_in_numpy("var")
    prod = protocols.as_in_numpy("prod")
    cumsum = protocols.as_in_numpy("cumsum")
    clip = protocols.as_in_numpy("clip")
    take = protocols.as_in_numpy("take")
    round = protocols.as_in_numpy("round")
    dot = protocols.as_in_numpy("dot")
    nonzero = protocols.as_in_numpy("nonzero")
    flatten = protocols.as_in_numpy("flatten")
    tobytes = protocols.as_in_numpy("tobytes")


def described(shape: tuple[int, ...], dtype: np.dtype[Any], layout: object) -> Desc:
    """The descriptor for a `layout=` argument."""
    if layout is None or (isinstance(layout, Layout) and layout.is_default):
        return packed(shape, dtype)
    if isinstance(layout, Layout) and len(layout._structure[0]) == len(shape):
        return packed(shape, dtype, *layout._structure)  # a view's may have no tag in oneDNN
    if not isinstance(layout, Layout | str):
        raise ParameterError(f"layout={layout!r}, expected a Layout or a tag such as 'nhwc'")
    return from_tag(shape, dtype, str(layout))


def _broadcast(value: Data, shape: tuple[int, ...]) -> Data:
    extra = max(value.ndim - len(shape), 0)
    try:
        if math.prod(value.shape[:extra]) == 1:
            value = value.reshape(value.shape[extra:])
        return np.broadcast_to(value, shape)
    except ValueError:
        raise ShapeError(f"cannot assign a value of shape {value.shape} to shape {shape}") from None


def _unpickle_array(version: int, values: Data, tag: str) -> LayoutArray:
    """Pickles name this function as `mxdnn._unpickle_array`, so it stays there for good."""
    require_pickle_version("array", version, PICKLE_VERSION)
    array: LayoutArray = as_array(values).to_layout(Layout(tag, False))
    return array


_unpickle_array.__module__ = "mxdnn"
set_array_class(LayoutArray)
