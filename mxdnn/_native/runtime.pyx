"""What the whole process shares: oneDNN's engine, its statuses, and the thread count."""

from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from posix.mman cimport madvise

from . cimport csrc, dnnl

import os

from . import context, cpus
from .errors import Declined, Error


cdef int check(dnnl_status_t status) except -1:
    if status == dnnl.dnnl_success:
        return 0
    if status == dnnl.dnnl_unimplemented:
        raise Declined("oneDNN has no kernel for this case")
    if status == dnnl.dnnl_out_of_memory:
        raise MemoryError("oneDNN ran out of memory")
    raise Error(f"oneDNN failed with status {dnnl.dnnl_status2str(status).decode()}")


check(dnnl.dnnl_engine_create(&engine, dnnl.dnnl_cpu, 0))

# Not this thread's affinity, which under OMP_PROC_BIND has just been narrowed to one CPU.
cdef int visible_cpus = csrc.omp_get_num_procs()
cdef int openmp_threads = cpus.openmp_default(os.environ) or visible_cpus
cdef bint is_serial = csrc.mx_openmp_is_llvm() and cpus.llvm_may_withhold_threads(os.environ)
cdef int chosen_threads

cdef extern from *:
    "static _Thread_local int local_threads;"
    int local_threads  # where it is not 0, it stands in for chosen_threads


cpdef int thread_count() noexcept:
    # A primitive divides its work when it is made, and leaves undone the share of any thread that
    # it does not get. Within someone else's parallel region, oneDNN asks for none.
    if csrc.omp_in_parallel() or csrc.omp_get_max_active_levels() == 0:
        return 1
    # OpenMP's own setting is per thread, so ours is kept apart. Where someone has lowered it on
    # this thread, as threadpoolctl does, it is a limit.
    cdef int limit = csrc.omp_get_max_threads()
    cdef int count = local_threads or chosen_threads
    return min(limit, count) if limit < openmp_threads else count


def conditions():
    """All that a plan depends on besides its operators and their inputs' descriptors."""
    return thread_count(), context.settings.get()


cdef int grantable(int count) noexcept:
    return min(count, 1 if is_serial else csrc.omp_get_thread_limit())


def set_thread_count(int count):
    global chosen_threads
    chosen_threads = grantable(count)


def call_with_threads(count, function, *arguments):
    """Gives the call at most one thread for each CPU, or with 0 the process's count."""
    global local_threads
    cdef int before = local_threads
    local_threads = grantable(min(count, visible_cpus))
    try:
        return function(*arguments)
    finally:
        local_threads = before


set_thread_count(cpus.default_threads(os.environ, visible_cpus))


def onednn_version():
    cdef const dnnl.dnnl_version_t *version = dnnl.dnnl_version()
    return f"{version.major}.{version.minor}.{version.patch}"


def effective_isa():
    name = dnnl.dnnl_cpu_isa2str(dnnl.dnnl_get_effective_cpu_isa()).decode()
    return name.removeprefix("cpu_isa_")


cdef extern from "core/cpu.h":
    bint mx_is_amd()


def is_amd():
    return mx_is_amd()


def cache_bytes(int level):
    return csrc.mx_cache_bytes(level) if 1 <= level <= 3 else 0


cdef enum:
    MADV_POPULATE_WRITE = 23  # older headers lack it


def prefault(memory):
    """For fresh memory that is about to be filled: one call maps it faster than a fault a page.

    It is advice, which Linux takes from 5.14 on, and only for memory that starts on a page.
    """
    cdef Py_buffer view
    PyObject_GetBuffer(memory, &view, PyBUF_WRITABLE)
    with nogil:
        madvise(view.buf, view.len, MADV_POPULATE_WRITE)
    PyBuffer_Release(&view)


def clear_kernel_cache():
    cdef int capacity
    check(dnnl.dnnl_get_primitive_cache_capacity(&capacity))
    check(dnnl.dnnl_set_primitive_cache_capacity(0))
    check(dnnl.dnnl_set_primitive_cache_capacity(capacity))


def dismiss_workers():
    csrc.omp_pause_resource_all(csrc.MX_OMP_PAUSE_SOFT)


# A child would wait for ever on workers that the fork did not copy.
os.register_at_fork(before=dismiss_workers)
