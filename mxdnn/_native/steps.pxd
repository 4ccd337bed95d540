cimport cython

from .kernel cimport Kernel
from .layout cimport Desc


@cython.final
@cython.no_gc
cdef class Block:
    cdef readonly object nbytes
    cdef public bint is_constant
    cdef readonly bint is_input


@cython.final
@cython.no_gc
cdef class Value:
    cdef readonly Block block
    cdef readonly object offset
    cdef readonly Desc desc

    cdef Value renamed(self, dict blocks)


@cython.final
@cython.no_gc
cdef class Step:
    cdef readonly Kernel kernel
    cdef readonly dict reads, writes
    cdef readonly str op
    cdef readonly double nanoseconds
    cdef readonly int threads
    cdef public object node, reason, in_place
    cdef public bint is_copy, is_part, has_effects

    cdef Value main_result(self)
    cdef bint runs_once(self) except -1
    cdef list blocks(self)
    cdef bint may_overwrite(self, Block block) except -1
    cdef Step renamed(self, dict blocks)
