"""Arrays: a storage whose address and layout never change, seen through a view."""

cimport cython
from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memcpy, memset

from . cimport csrc
from .buffer cimport allocate, lent_by, note_read
from .layout cimport desc_of_layout, packed

import math

import numpy as np

from .errors import ParameterError, ShapeError

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(
        PyTypeObject *, cnp.dtype, int ndim, int64_t *shape, int64_t *strides, void *data,
        int flags, void *parent)

cdef type array_class = Array
cdef tuple NOTHING = ()
cdef dict flat_storages = {}
cdef int64_t WORTH_RELEASING_THE_GIL = 4096


cdef class Array:
    """The part of `LayoutArray` that needs C.

    The storage starts at `origin`, and `view` counts in its logical row-major order. Where the view
    is a layout in its own right, `_desc` and `data` give it, and kernels use it directly. Otherwise
    `_desc` is None, and it is gathered before reading and scattered after writing.
    """

    def __init__(self, *args, **kwargs):
        raise TypeError("use mxdnn.array, mxdnn.asarray or mxdnn.empty to make an array")

    @property
    def shape(self):
        """The size of each axis: always logical and channels-first, whatever the layout."""
        if self._desc is not None:
            return self._desc.shape
        return tuple([self.view.shape[axis] for axis in range(self.view.ndim)])

    @property
    def ndim(self):
        """The number of axes."""
        return self.view.ndim

    @property
    def size(self):
        """The number of elements."""
        return csrc.mx_view_count(&self.view)

    @property
    def dtype(self):
        """The NumPy type of the elements."""
        return self._storage.dtype

    @property
    def _writable(self):
        return self.buffer.writable

    @property
    def _offset(self):
        return self.data - self.origin

    @property
    def _view(self):
        """Its offset and strides in the storage's row-major order. An axis of 1 has stride 0."""
        return self.view.offset, tuple([
            self.view.strides[i] if self.view.shape[i] > 1 else 0 for i in range(self.view.ndim)
        ])

    @property
    def _buffer(self):
        return self.buffer

    cdef Array derive(self, const mx_view *view):
        cdef Array array = new_array(self.buffer, self.origin, self._storage)
        array.view = view[0]
        array._root = self if self._root is None else self._root
        array.describe()
        return array

    cdef int describe(self) except -1:
        cdef mx_layout layout
        cdef int64_t offset
        if not csrc.mx_view_describe(&self.view, &self._storage.layout, &layout, &offset):
            return 0
        cdef uintptr_t bits = <uintptr_t>(self.origin + offset)
        for axis in range(layout.ndim):
            bits |= layout.strides[axis]
        if bits % layout.itemsize == 0 and csrc.mx_layout_is_nested(&layout):
            self.data = self.origin + offset
            self._desc = desc_of_layout(&layout, self._storage.dtype)
        return 0

    cpdef Desc _operand_desc(self):
        """The descriptor that a plan sees, which is the default one if the array is gathered."""
        # Writes through `reuse` may have filled the padding, so no kernel may see it.
        if self._desc is None or self._desc.has_padding and self.buffer.reused:
            return packed(self.shape, self._storage.dtype)
        return self._desc

    cdef bint is_same_view(self, Array other) except -1:
        if self._desc is not None:
            return self.data == other.data and self._desc == other._desc
        return (
            self.origin == other.origin and self.view.offset == other.view.offset
            and self.shape == other.shape
            and all([self.view.strides[i] == other.view.strides[i] for i in range(self.view.ndim)])
        )

    cdef Array gathered(self):
        cdef Array dense = allocate_array(packed(self.shape, self._storage.dtype))
        if csrc.mx_view_count(&self.view) < WORTH_RELEASING_THE_GIL:
            csrc.mx_copy_to_dense(&self.view, &self._storage.layout, self.origin, dense.data)
        else:
            with nogil:
                csrc.mx_copy_to_dense(&self.view, &self._storage.layout, self.origin, dense.data)
        return dense

    cdef int scatter(self, Array dense) except -1:
        if csrc.mx_view_count(&self.view) < WORTH_RELEASING_THE_GIL:
            csrc.mx_copy_from_dense(&self.view, &self._storage.layout, self.origin, dense.data)
        else:
            with nogil:
                csrc.mx_copy_from_dense(&self.view, &self._storage.layout, self.origin, dense.data)
        return 0

    cdef Array clone(self):
        cdef Array copy = allocate_array(self._desc)
        memcpy(copy.data, self.data, self._desc.nbytes)
        return copy

    def _index(self, selectors):
        """The view for `indexing.basic_selectors`' result."""
        cdef mx_view view = self.view
        cdef int axis = 0
        for selector in selectors:
            if isinstance(selector, int):
                csrc.mx_view_select(&view, axis, selector)
            elif selector is not None:
                count = len(selector)
                start, step = selector.start if count else 0, selector.step if count > 1 else 1
                csrc.mx_view_slice(&view, axis, start, step, count)
                axis += 1
        kept = [selector for selector in selectors if not isinstance(selector, int)]
        for axis, selector in enumerate(kept):
            if selector is None:
                csrc.mx_view_insert(&view, axis)
        return self.derive(&view)

    def _transpose(self, axes):
        cdef mx_view view = self.view
        cdef int order[csrc.MX_MAX_AXES]
        for i, axis in enumerate(axes):
            order[i] = axis
        csrc.mx_view_transpose(&view, order)
        return self.derive(&view)

    def _reshape(self, shape):
        """A view of the same count, or None where NumPy would have to copy."""
        cdef mx_view view = self.view
        cdef Desc target = packed(shape, self._storage.dtype)
        if csrc.mx_view_reshape(&view, target.layout.ndim, target.layout.shape):
            return self.derive(&view)
        return None

    def _strided(self, shape, int64_t offset, strides):
        """The view of this storage that has that `shape` and `_view`."""
        cdef mx_view view
        cdef Desc target = packed(shape, self._storage.dtype)
        reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
        first = offset + sum([reach for reach in reaches if reach < 0])
        last = offset + sum([reach for reach in reaches if reach > 0])
        if 0 not in shape and not 0 <= first <= last < math.prod(self._storage.shape):
            raise ShapeError(f"a view of shape {shape} reaches outside its base")
        csrc.mx_view_whole(&view, target.layout.ndim, target.layout.shape)
        view.offset = offset
        for axis, stride in enumerate(strides):
            view.strides[axis] = stride
        return self.derive(&view)

    def _reuse(self, Desc desc):
        if self._desc is None or not self._desc.is_dense:
            raise ParameterError("reuse: this view has gaps, which belong to other elements")
        if not self.buffer.writable:
            raise ParameterError("reuse: the array is read-only")
        if <uintptr_t>self.data % desc.layout.itemsize:
            raise ParameterError(f"reuse: this view is not aligned for dtype={desc.dtype}")
        available = self._desc.nbytes + self.spare_bytes
        if desc.nbytes > available:
            raise ShapeError(
                f"reuse: shape={desc.shape} of {desc.dtype} needs {desc.nbytes} bytes, "
                f"but the buffer has {available}"
            )
        self.buffer.reused = True
        cdef Array array = whole_array(self.buffer, self.data, desc)
        array.spare_bytes = available - desc.nbytes
        return array

    def _share(self, bint writable):
        """A NumPy array over the same memory, or None if strides cannot describe the layout."""
        cdef mx_layout layout
        cdef int64_t offset
        if not csrc.mx_view_describe(&self.view, &self._storage.layout, &layout, &offset):
            return None
        if layout.nblocks:
            return None
        note_read(self.buffer)
        writable &= self.buffer.writable
        base = Export(self.buffer) if writable else self.buffer
        return expose(&layout, self._storage.dtype, self.origin + offset, base, writable)


@cython.final
cdef class Export:
    """The base of a writable NumPy array. While one lives, nothing derived from it is cached."""

    cdef Buffer buffer

    def __cinit__(self, Buffer buffer not None):
        self.buffer = buffer
        buffer.exports += 1
        buffer.touch()

    def __dealloc__(self):
        if self.buffer is not None:
            self.buffer.exports -= 1
            self.buffer.touch()


def set_array_class(type cls):
    """Makes `cls`, a subclass of Array, the class of every array."""
    global array_class
    array_class = cls


cdef Array new_array(Buffer buffer, char *origin, Desc storage):
    cdef Array array = (<PyTypeObject *>array_class).tp_new(array_class, <PyObject *>NOTHING, NULL)
    array.buffer, array.origin, array._storage = buffer, origin, storage
    return array


cdef Array whole_array(Buffer buffer, char *data, Desc desc):
    cdef Array array = new_array(buffer, data, desc)
    csrc.mx_view_whole(&array.view, desc.layout.ndim, desc.layout.shape)
    array.data, array._desc = data, desc
    return array


cpdef Array allocate_array(Desc desc):
    """An array with any contents, even in its padding."""
    cdef Buffer buffer = allocate(desc.nbytes)
    return whole_array(buffer, buffer.data, desc)


def blank_array(Desc desc, bint zeroed):
    """An array that is safe to hand to a kernel: its padding, at least, is zero."""
    cdef Array array = allocate_array(desc)
    if zeroed:
        memset(array.data, 0, desc.nbytes)
    else:
        csrc.mx_layout_zero_padding(&desc.layout, array.data)
    return array


def phantom(Desc desc):
    """An array without memory, for working out the descriptors of views."""
    return whole_array(lent_by(desc, False), NULL, desc)


def element_type(dtype):
    try:
        element = np.dtype(dtype)
    except TypeError:
        raise ParameterError(f"dtype={dtype!r} is not a NumPy type") from None
    if element.kind not in "biufc" and element.name != "bfloat16":
        raise ParameterError(f"dtype={element}, expected a type of numbers")
    return element.newbyteorder("=") if not element.isnative else element


cpdef Array as_array(obj):
    """Borrows the object's memory. Only a byte-swapped array has to be copied."""
    if isinstance(obj, Array):
        return obj
    if not cnp.PyArray_Check(obj):
        obj = to_ndarray(obj)
    cdef cnp.ndarray source = obj
    cdef cnp.dtype dtype = source.descr
    if dtype.type_num > cnp.NPY_CLONGDOUBLE or not cnp.PyArray_ISNOTSWAPPED(source):
        dtype = element_type(dtype)
        source = np.asarray(source, dtype)
    return borrow(source, dtype)


cdef cnp.ndarray to_ndarray(obj):
    try:
        if hasattr(obj, "__dlpack__") and not hasattr(obj, "__array__"):
            return np.from_dlpack(obj)
        array = np.asarray(obj)
    except (ValueError, BufferError) as error:
        raise ParameterError(f"this {type(obj).__name__} is not an array: {error}") from None
    if array.dtype.kind in "OSU":
        raise ParameterError(f"got {obj!r:.60}, expected an array of numbers")
    return array


cdef Array borrow(cnp.ndarray source, cnp.dtype dtype):
    """The storage is one long axis from the array's lowest address, so any strides are a view."""
    cdef int ndim = source.ndim
    if ndim > csrc.MX_MAX_AXES:
        raise ShapeError(f"an array has at most {csrc.MX_MAX_AXES} axes, not {ndim}")
    cdef int64_t unit = dtype.itemsize, below = 0
    for axis in range(ndim):
        if source.shape[axis] > 1:
            below -= min(source.strides[axis], 0) * (source.shape[axis] - 1)
            if source.strides[axis] % unit:
                unit = 1

    cdef Buffer buffer = lent_by(source, cnp.PyArray_ISWRITEABLE(source))
    cdef Array array = new_array(buffer, source.data - below, flat_storage(dtype, unit))
    array.view.ndim, array.view.offset = ndim, below // unit
    for axis in range(ndim):
        array.view.shape[axis] = source.shape[axis]
        array.view.strides[axis] = source.strides[axis] // unit
    array.describe()
    return array


cdef Desc flat_storage(cnp.dtype dtype, int64_t unit):
    cdef mx_layout layout
    key = dtype.type_num << 1 | (unit == 1)
    if key not in flat_storages:
        memset(&layout, 0, sizeof(layout))
        layout.itemsize, layout.ndim = dtype.itemsize, 1
        layout.shape[0], layout.strides[0] = <int64_t>1 << 56, unit
        flat_storages[key] = desc_of_layout(&layout, dtype)
    return flat_storages[key]


cdef cnp.ndarray expose(const mx_layout *layout, cnp.dtype dtype, char *data, base, bint writable):
    Py_INCREF(dtype)  # NumPy takes this reference
    cdef cnp.ndarray array = PyArray_NewFromDescr(
        <PyTypeObject *>np.ndarray, dtype, layout.ndim, <int64_t *>layout.shape,
        <int64_t *>layout.strides, data, cnp.NPY_ARRAY_WRITEABLE if writable else 0, NULL)
    cnp.set_array_base(array, base)
    return array
