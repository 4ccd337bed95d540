"""The pool as NumPy's allocator, for the length of a call.

From malloc, large temporaries would be faulted in afresh each time, or else stay at the end of
the calling thread's heap, where nothing can hand them back.
"""

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport SIZE_MAX
from libc.string cimport memcpy, memset, strcpy

from .buffer cimport pool
from .csrc cimport MX_POOL_ALIGNMENT, mx_pool_give, mx_pool_take

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyDataMemAllocator:
        void *ctx
        void *(*malloc)(void *, size_t) noexcept nogil
        void *(*calloc)(void *, size_t, size_t) noexcept nogil
        void *(*realloc)(void *, void *, size_t) noexcept nogil
        void (*free)(void *, void *, size_t) noexcept nogil

    ctypedef struct PyDataMem_Handler:
        char name[127]
        unsigned char version
        PyDataMemAllocator allocator

    object PyDataMem_SetHandler(object handler)


# NumPy does not always know a block's size, so a header before the block holds it.
cdef size_t HEADER = MX_POOL_ALIGNMENT


cdef size_t *header_of(void *block) noexcept nogil:
    return <size_t *>(<char *>block - HEADER)


cdef void *take(void *_, size_t size) noexcept with gil:
    cdef size_t *header = <size_t *>mx_pool_take(&pool, min(size, SIZE_MAX - HEADER) + HEADER)
    if header == NULL:
        return NULL
    header[0] = size
    return <char *>header + HEADER


cdef void give(void *_, void *block, size_t _size) noexcept with gil:
    if block != NULL:
        mx_pool_give(&pool, header_of(block), header_of(block)[0] + HEADER)


cdef void *take_zeroed(void *context, size_t count, size_t size) noexcept nogil:
    cdef void *block = take(context, count * size)  # NumPy has checked the product
    return block if block == NULL else memset(block, 0, count * size)


cdef void *resize(void *context, void *old, size_t size) noexcept nogil:
    cdef void *block = take(context, size)
    if block != NULL and old != NULL:
        memcpy(block, old, min(size, header_of(old)[0]))
        give(context, old, 0)
    return block


cdef PyDataMem_Handler handler
strcpy(handler.name, "mxdnn")
handler.version = 1
handler.allocator = PyDataMemAllocator(NULL, take, take_zeroed, resize, give)
cdef object capsule = PyCapsule_New(&handler, "mem_handler", NULL)


def call_with_pool(function, *arguments):
    """Arrays that outlive the call stay valid, and return to the pool when they die."""
    usual = PyDataMem_SetHandler(capsule)
    try:
        return function(*arguments)
    finally:
        PyDataMem_SetHandler(usual)
