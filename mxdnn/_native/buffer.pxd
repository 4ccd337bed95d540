cimport cython
from libc.stdint cimport uint64_t

from .csrc cimport mx_pool

cdef mx_pool pool  # guarded by the GIL
cdef size_t planned_bytes  # the sum of all footprints


@cython.final
cdef class Derived:
    cdef object value
    cdef bytes stamp
    cdef size_t nbytes
    cdef object __weakref__


@cython.final
@cython.no_gc
cdef class Buffer:
    cdef char *data
    cdef size_t nbytes
    cdef object lender
    cdef bint writable, reused
    cdef int exports
    cdef uint64_t version
    cdef dict derived
    cdef size_t derived_bytes
    cdef object __weakref__

    cdef bint is_steady(self) noexcept
    cdef void touch(self) noexcept
    cdef int remember(self, key, Derived entry) except -1


@cython.final
@cython.no_gc
cdef class Footprint:
    cdef size_t nbytes


cdef Buffer allocate(size_t nbytes)
cpdef int require_headroom() except -1
cdef Buffer lent_by(lender, bint writable)
cdef int note_read(Buffer buffer) except -1
