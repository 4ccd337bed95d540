cimport cython

from .kernel cimport Kernel


@cython.final
@cython.no_gc
cdef class Block:
    cdef readonly object nbytes
    cdef public bint is_constant
    cdef readonly bint is_given


@cython.final
cdef class Step:
    cdef readonly Kernel kernel
    cdef readonly dict reads, writes
    cdef readonly str op
    cdef readonly double nanoseconds
    cdef readonly int threads
    cdef public object node, reason, in_place
    cdef public bint is_copy, has_effects

    cdef object main_result(self)
    cdef bint runs_once(self) except -1
    cpdef list blocks(self)
    cpdef bint may_overwrite(self, Block block) except -1
    cpdef Step renamed(self, dict blocks)


cdef inline Block block_of(value):
    return <Block?>value[0]
