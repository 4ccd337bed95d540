from .buffer cimport Footprint
from .csrc cimport mx_routine
from .dnnl cimport attr_t, dnnl_post_ops_t, dnnl_primitive_t, dnnl_status_t, pd_t


cdef class Kernel:
    cdef readonly str impl
    cdef readonly object key
    cdef object recipe  # stands for `key` in constant folding, which sets it
    cdef dnnl_primitive_t primitive
    cdef mx_routine routine
    cdef const void *parameters

    cdef int compile(self) except -1


cdef class Primitive(Kernel):
    cdef pd_t pd
    cdef attr_t attr
    cdef dnnl_post_ops_t post_ops
    cdef int threads
    cdef bint is_huge
    cdef dict descs
    cdef Footprint footprint
    cdef object __weakref__

    cdef int generate(self) except -1
    cdef Primitive described(self, dnnl_status_t status)


cdef int algorithm(str name) except -1
