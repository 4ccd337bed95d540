"""The kernels that run along the middle axis of an (outer, length, inner) array, in order."""

from libc.stdint cimport int64_t

from .csrc cimport mx_routine
from .kernel cimport Kernel

import numpy as np

cdef extern from "kernels/cumsum/cumsum.h":
    ctypedef struct mx_cumsum:
        int64_t outer, length, inner
        bint is_integer, exclusive, reverse

    int mx_cumsum_routine(const void *, char **, int)

cdef extern from "kernels/topk/topk.h":
    ctypedef enum mx_topk_type:
        MX_TOPK_FLOAT32, MX_TOPK_INT32, MX_TOPK_INT64

    ctypedef struct mx_topk:
        mx_topk_type type
        bint largest
        int workers
        int64_t outer, length, inner, k

    int64_t mx_topk_scratch_bytes(const mx_topk *)
    int mx_topk_routine(const void *, char **, int)
    int mx_arg_extreme_routine(const void *, char **, int)

TOPK_TYPES = {
    np.dtype(np.int32): MX_TOPK_INT32,
    np.dtype(np.int64): MX_TOPK_INT64,
    np.dtype(np.float32): MX_TOPK_FLOAT32,
}


cdef class CumsumRoutine(Kernel):
    """For float32, or for integers of 64 bits."""

    cdef mx_cumsum cumsum

    def __init__(self, tuple shape, bint is_integer, bint exclusive, bint reverse):
        self.cumsum.outer, self.cumsum.length, self.cumsum.inner = shape
        self.cumsum.is_integer = is_integer
        self.cumsum.exclusive, self.cumsum.reverse = exclusive, reverse
        self.routine, self.parameters = <mx_routine>mx_cumsum_routine, &self.cumsum
        self.impl, self.key = "mxdnn:cumsum", ("cumsum", shape, is_integer, exclusive, reverse)


cdef class TopKRoutine(Kernel):
    """Writes values, indices and scratch memory."""

    cdef mx_topk topk

    def __init__(self, tuple shape, dtype, int64_t k, bint largest, int threads):
        self.topk.outer, self.topk.length, self.topk.inner = shape
        if not 1 <= k <= self.topk.length:
            raise SystemError(f"cannot choose {k} along the middle of shape {shape}")
        self.topk.type, self.topk.k, self.topk.largest = TOPK_TYPES[dtype], k, largest
        self.topk.workers = min(threads, self.topk.outer * self.topk.inner)
        self.routine, self.parameters = <mx_routine>mx_topk_routine, &self.topk
        self.impl, self.key = "mxdnn:topk", ("topk", shape, dtype, k, largest)

    @property
    def scratch_bytes(self):
        return mx_topk_scratch_bytes(&self.topk)


cdef class ArgExtremeRoutine(Kernel):
    """For float32, and a length below 2**31."""

    cdef mx_topk topk

    def __init__(self, tuple shape, bint largest):
        self.topk.outer, self.topk.length, self.topk.inner = shape
        self.topk.k, self.topk.largest = 1, largest
        self.routine, self.parameters = <mx_routine>mx_arg_extreme_routine, &self.topk
        self.impl, self.key = "mxdnn:arg_extreme", ("arg_extreme", shape, largest)
