"""The kernel for dropout."""

from libc.stdint cimport int64_t

from .csrc cimport mx_routine
from .kernel cimport Kernel

from .cpu_info import CPU


cdef extern from "kernels/dropout/dropout.h" nogil:
    ctypedef struct mx_dropout:
        int64_t count, threshold
        float scale

    mx_routine routine_for "MX_DROPOUT_ROUTINE" (int)


cdef class DropoutRoutine(Kernel):
    cdef mx_dropout dropout

    def __init__(self, int64_t count, int64_t threshold, float scale):
        self.dropout = mx_dropout(count, threshold, scale)
        self.routine, self.parameters = routine_for(CPU.instructions), &self.dropout
        self.impl, self.key = "mxdnn:dropout", ("dropout", count, threshold, scale)
