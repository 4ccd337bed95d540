"""Kernels from csrc/, for what oneDNN does only nearly: it drops NaN, and rounds in its own way."""

from libc.stdint cimport int64_t

from .csrc cimport mx_routine
from .kernel cimport Kernel
from .layout cimport Desc

import math

cdef extern from "clip.h" nogil:
    ctypedef struct mx_clip:
        int64_t count
        float low, high

    int mx_clip_routine(const void *, char **, int)

cdef extern from "max_pool.h" nogil:
    ctypedef struct mx_pool_axis:
        int64_t size, out_size, kernel, stride, dilate, before

    ctypedef struct mx_max_pool:
        int64_t images, channels
        int itemsize
        mx_pool_axis axes[3]

    int mx_max_pool_routine(const void *, char **, int)

cdef extern from "quantize.h" nogil:
    ctypedef struct mx_grid:
        float scale
        int zero
        bint is_signed

    ctypedef struct mx_quantize:
        int64_t count
        bint from_bytes
        mx_grid source, target

    int mx_quantize_routine(const void *, char **, int)


cdef class ClipRoutine(Kernel):
    """Clips a run of `count` floats."""

    cdef mx_clip clip

    def __init__(self, int64_t count, float low, float high):
        self.clip.count, self.clip.low, self.clip.high = count, low, high
        self.routine, self.parameters = <mx_routine>mx_clip_routine, &self.clip
        self.impl, self.key = "mxdnn:clip", ("clip", count, low, high)


cdef class MaxPoolRoutine(Kernel):
    """For floats or bfloat16 that lie as pixels of `channels` each, all or one block of them.

    `axes` are each window's kernel, stride, dilation and padding before.
    """

    cdef mx_max_pool pool

    def __init__(self, Desc source not None, Desc target not None, int64_t channels, tuple axes):
        if not source.is_dense or source.layout.itemsize not in (2, 4) or len(axes) > 3:
            raise SystemError(f"cannot pool {source}")
        self.pool.channels, self.pool.itemsize = channels, source.layout.itemsize
        image_bytes = math.prod(source.shape[2:]) * channels * source.layout.itemsize
        self.pool.images = source.nbytes // image_bytes
        given = [(n, m, *axis) for n, m, axis in zip(source.shape[2:], target.shape[2:], axes)]
        cdef mx_pool_axis *to
        for position, numbers in enumerate([(1, 1, 1, 1, 1, 0)] * (3 - len(axes)) + given):
            to = &self.pool.axes[position]
            to.size, to.out_size, to.kernel, to.stride, to.dilate, to.before = numbers
        self.routine, self.parameters = <mx_routine>mx_max_pool_routine, &self.pool
        self.impl, self.key = "mxdnn:max_pool", ("max_pool", source, target, axes)


cdef class QuantizeRoutine(Kernel):
    """To `count` bytes on a uniform grid, from bytes on `source` or, if that is None, floats."""

    cdef mx_quantize quantize

    def __init__(self, int64_t count, source, target):
        self.quantize.count, self.quantize.target = count, as_grid(target)
        if source is not None:
            self.quantize.from_bytes, self.quantize.source = True, as_grid(source)
        self.routine, self.parameters = <mx_routine>mx_quantize_routine, &self.quantize
        self.impl, self.key = "mxdnn:quantize", ("quantize", count, source, target)


cdef mx_grid as_grid(given) except *:
    cdef mx_grid grid
    (grid.scale,), (grid.zero,) = given.scales, given.zero_points
    grid.is_signed = given.dtype.kind == "i"
    return grid
