"""The kernel for the logarithm of the softmax."""

from libc.stdint cimport int64_t

from .csrc cimport mx_routine
from .kernel cimport Kernel

from .cpu_info import CPU


cdef extern from "kernels/log_softmax/log_softmax.h" nogil:
    ctypedef struct mx_log_softmax:
        int64_t outer, length, inner

    mx_routine routine_for "MX_LOG_SOFTMAX_ROUTINE" (int)


cdef class LogSoftmaxRoutine(Kernel):
    cdef mx_log_softmax shape

    def __init__(self, tuple shape):
        self.shape.outer, self.shape.length, self.shape.inner = shape
        self.routine, self.parameters = routine_for(CPU.instructions), &self.shape
        self.impl, self.key = "mxdnn:log_softmax", ("log_softmax", shape)
