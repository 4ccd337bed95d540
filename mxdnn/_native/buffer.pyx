"""Buffers: who owns a stretch of memory, and whether it may have changed."""

cimport cython

from .csrc cimport mx_openmp_is_llvm, mx_pool_clear, mx_pool_give, mx_pool_make_room, mx_pool_take
from .runtime cimport thread_count

import os
from contextvars import ContextVar
from weakref import ref

from . import cpus

cdef size_t KERNEL_BYTES = 32 << 20
# LLVM's workers call malloc as they start, and glibc then reserves a heap for each.
cdef size_t WORKER_BYTES = cpus.stack_bytes(os.environ) + (64 << 20 if mx_openmp_is_llvm() else 0)


cdef size_t headroom() noexcept:
    return KERNEL_BYTES + thread_count() * WORKER_BYTES


pool.limit = 512 << 20
pool.headroom = headroom()
pool.poisons = "_MXDNN_POISON" in os.environ  # so that tests see what a kernel leaves unwritten

cdef uint64_t last_version = 0
cdef int watchers = 0
cdef object watching = ContextVar("mxdnn.watching", default=None)
cdef set holders_of_derived = set()  # of weak references: a WeakSet is not thread-safe

# Room for Winograd's form of a weight, which in int8 is eight times its size, beside direct ones.
cdef size_t DERIVED_FACTOR = 12, DERIVED_FLOOR = 1 << 20, DERIVED_OVERHEAD = 2048


@cython.final
@cython.no_gc
@cython.freelist(32)
cdef class Buffer:
    """Memory from the pool, or lent by a NumPy array.

    `derived` maps a key to a Derived: packed weights and folded constants. Kept here,
    they are shared by every plan and freed with their source.
    """

    def __dealloc__(self):
        if self.data != NULL:
            mx_pool_give(&pool, self.data, self.nbytes)

    cdef bint is_steady(self) noexcept:
        """Whether every write goes through mxdnn, so that `version` can be trusted."""
        return self.lender is None and self.exports == 0

    cdef void touch(self) noexcept:
        """Records a write. No two buffers ever have the same version."""
        global last_version
        last_version += 1
        self.version = last_version
        self.derived = None
        self.derived_bytes = 0

    cdef int remember(self, key, Derived entry) except -1:
        if self.derived is None:
            self.derived = {}
            holders_of_derived.add(ref(self, holders_of_derived.discard))
        cdef dict derived = self.derived
        cdef size_t limit = DERIVED_FACTOR * self.nbytes + DERIVED_FLOOR
        entry.nbytes += DERIVED_OVERHEAD
        if key in derived:
            self.derived_bytes -= (<Derived>derived.pop(key)).nbytes
        while derived and self.derived_bytes + entry.nbytes > limit:
            self.derived_bytes -= (<Derived>derived.pop(next(iter(derived)))).nbytes
        derived[key] = entry
        self.derived_bytes += entry.nbytes
        return 0


@cython.final
cdef class Derived:
    """A value, with the version and the address that each of its sources had."""


@cython.final
@cython.no_gc
cdef class Footprint:
    """Counts, for as long as it lives, memory that would be freed if plans were dropped."""

    def __cinit__(self, size_t nbytes):
        global planned_bytes
        self.nbytes = nbytes
        planned_bytes += nbytes

    def __dealloc__(self):
        global planned_bytes
        planned_bytes -= self.nbytes


@cython.final
cdef class Reads:
    """Notes which of the buffers that exist already are read within a `with` block."""

    cdef uint64_t newest
    cdef dict versions
    cdef object token

    def __enter__(self):
        global watchers
        self.newest, self.versions, self.token = last_version, {}, watching.set(self)
        watchers += 1
        return self

    def __exit__(self, *_):
        global watchers
        watchers -= 1
        watching.reset(self.token)
        for buffer in self.versions:  # lending memory to NumPy counts as a write
            self.versions[buffer] = (<Buffer>buffer).version

    def __contains__(self, buffer):
        return buffer in self.versions

    def pass_on(self):
        """Tells the block around this one, once this one has ended."""
        for buffer in self.versions:
            note_read(buffer)

    def changed(self):
        """Whether any of them may have been written since."""
        for buffer, version in self.versions.items():
            if (<Buffer>buffer).version != version or (<Buffer>buffer).exports:
                return True
        return False


cdef int note_read(Buffer buffer) except -1:
    cdef Reads reads
    if watchers and buffer.lender is None and (reads := watching.get()) is not None:
        if buffer.version <= reads.newest:
            reads.versions[buffer] = buffer.version
    return 0


cdef Buffer allocate(size_t nbytes):
    cdef Buffer buffer = Buffer.__new__(Buffer)
    buffer.data = <char *>mx_pool_take(&pool, nbytes)
    if buffer.data == NULL:
        raise MemoryError(f"mxdnn could not allocate {nbytes:,} bytes")
    buffer.nbytes, buffer.writable = nbytes, True
    buffer.touch()
    return buffer


cpdef int require_headroom() except -1:
    """Comes before oneDNN and OpenMP allocate, since they end the process if they cannot."""
    pool.headroom = headroom()
    if not mx_pool_make_room(&pool):
        raise MemoryError(f"mxdnn needs {pool.headroom:,} bytes to spare for kernels and threads")
    return 0


cdef Buffer lent_by(lender, bint writable):
    cdef Buffer buffer = Buffer.__new__(Buffer)
    buffer.lender, buffer.writable = lender, writable
    return buffer


cdef list holders():
    return [buffer for weak in list(holders_of_derived) if (buffer := weak()) is not None]


def release_memory():
    """Frees what was derived from any buffer, then everything idle in the pool."""
    for buffer in holders():
        (<Buffer>buffer).touch()
    holders_of_derived.clear()
    mx_pool_clear(&pool)


def footprints():
    return planned_bytes


def held_bytes():
    """Bytes idle in the pool, and bytes of derived values."""
    return pool.idle_bytes, sum([(<Buffer>held).derived_bytes for held in holders()])
