from .dnnl cimport dnnl_engine_t, dnnl_status_t

cdef dnnl_engine_t engine

cdef int check(dnnl_status_t status) except -1
cpdef int thread_count() noexcept
