cimport cython
from libc.stdint cimport uint64_t

from .array cimport Array
from .buffer cimport Footprint
from .csrc cimport mx_program
from .steps cimport Step


@cython.final
cdef class Plan:
    cdef mx_program program
    cdef list steps, descs
    cdef tuple inputs, constants, overlap_rules
    cdef readonly tuple outputs
    cdef readonly size_t arena_bytes
    cdef double nanoseconds
    cdef bint accumulates
    cdef list idle_workspaces
    cdef int team
    cdef Footprint footprint

    cdef int append(self, Step step, dict slots, dict offsets, list slot_sizes) except -1
    cpdef list run(self, list arrays, Array out=*)
    cdef int guard_overlap(self, list slots, Array out) except -1
    cdef int replay(self, list slots, tuple profiles) except -1
    cdef int call_host(self, int index, list slots) except -1


@cython.final
cdef class Cache:
    cdef dict entries
    cdef Py_ssize_t limit
    cdef uint64_t clock
    cdef object __weakref__

    cpdef object get(self, key)
    cpdef object put(self, key, value)
    cdef int keep_latest(self, Py_ssize_t count) except -1
