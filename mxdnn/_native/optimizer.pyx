"""The optimisers' kernel. It writes its operands, which a plan never does, so it runs outside."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int64_t

from .array cimport Array
from .buffer cimport require_headroom
from .layout cimport Desc
from .runtime cimport thread_count

from .cpu_info import CPU


cdef extern from "kernels/optimizer/optimizer.h" nogil:
    ctypedef struct mx_parameter:
        float *values
        const float *gradient
        float *first
        float *second
        int64_t count

    ctypedef struct mx_update_rule:
        double rate, decay, beta1, beta2, eps

    ctypedef struct mx_optimizer:
        bint (*are_finite)(const mx_parameter *, int64_t, int) noexcept nogil
        void (*update)(mx_update_rule, const mx_parameter *, int64_t, int) noexcept nogil

    const mx_optimizer *kernels_for "MX_OPTIMIZER" (int)

cdef int64_t WORTH_MORE_THREADS = 1 << 16


@cython.final
cdef class Update:
    """Each row has a parameter, its gradient and up to two moments: float32 in one dense layout."""

    cdef const mx_optimizer *kernels
    cdef mx_parameter *parameters
    cdef int64_t count
    cdef int threads
    cdef list rows

    def __cinit__(self, list rows not None):
        self.kernels = kernels_for(CPU.instructions)
        self.rows, self.count = [tuple(row) for row in rows], len(rows)
        self.parameters = <mx_parameter *>PyMem_Calloc(self.count + 1, sizeof(mx_parameter))
        if self.parameters == NULL:
            raise MemoryError
        cdef int64_t total = 0
        for index, row in enumerate(self.rows):
            self.parameters[index] = parameter_of(row)
            total += self.parameters[index].count
        self.threads = thread_count() if total > WORTH_MORE_THREADS else 1
        require_headroom()

    def __dealloc__(self):
        PyMem_Free(self.parameters)

    def is_finite(self):
        cdef bint result
        with nogil:
            result = self.kernels.are_finite(self.parameters, self.count, self.threads)
        return result

    def apply(self, double rate, double decay, double beta1, double beta2, double eps):
        cdef mx_update_rule rule = mx_update_rule(rate, decay, beta1, beta2, eps)
        with nogil:
            self.kernels.update(rule, self.parameters, self.count, self.threads)
        for values, _, *moments in self.rows:
            for array in (values, *moments):
                (<Array>array).buffer.touch()


cdef mx_parameter parameter_of(tuple row) except *:
    cdef Desc desc = (<Array?>row[0])._desc
    cdef float *data[4]
    cdef Array array
    data[:] = [NULL, NULL, NULL, NULL]
    for index, array in enumerate(row[:4]):
        if desc is None or array._desc != desc or not desc.is_dense or desc.dtype != "float32":
            raise SystemError(f"an update of {desc} was given {array._desc}")
        data[index] = <float *>array.data
    return mx_parameter(data[0], data[1], data[2], data[3], desc.nbytes // sizeof(float))
