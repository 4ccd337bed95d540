cimport numpy as cnp

from .buffer cimport Buffer
from .csrc cimport mx_layout, mx_view
from .layout cimport Desc


cdef class Array:
    cdef Buffer buffer
    cdef char *origin
    cdef readonly Desc _storage
    cdef mx_view view
    cdef size_t spare_bytes  # what `reuse` left over, which a further `reuse` may take
    cdef char *data
    cdef readonly Desc _desc
    cdef readonly Array _root
    cdef public str _tag

    cdef Array derive(self, const mx_view *view)
    cdef int describe(self) except -1
    cpdef Desc _operand_desc(self)
    cdef bint is_same_view(self, Array other) except -1
    cdef Array gathered(self)
    cdef int scatter(self, Array dense) except -1
    cdef Array clone(self)


cpdef Array allocate_array(Desc desc)
cpdef Array as_array(obj)
cdef cnp.ndarray expose(const mx_layout *layout, cnp.dtype dtype, char *data, base, bint writable)
