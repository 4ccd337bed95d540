cimport cython
cimport numpy as cnp

from .csrc cimport mx_layout
from .dnnl cimport const_md_t, md_t


@cython.final
cdef class Desc:
    cdef mx_layout layout
    cdef md_t md
    cdef bytes key
    cdef readonly tuple shape
    cdef readonly cnp.dtype dtype
    cdef readonly size_t nbytes
    cdef readonly bint is_default, is_dense, is_blocked, is_opaque, has_padding


cdef Desc desc_of_layout(const mx_layout *layout, cnp.dtype dtype)
cdef Desc desc_of_md(const_md_t md)
cpdef Desc packed(shape, dtype, order=*, blocks=*)
