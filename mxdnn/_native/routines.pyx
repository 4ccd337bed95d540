"""Kernels from csrc/, for what oneDNN does not do or does slowly."""

from libc.stdint cimport int64_t

from . cimport csrc
from .csrc cimport mx_routine
from .kernel cimport Kernel
from .layout cimport Desc

import math

import numpy as np

cdef dict REDUCE_KINDS = {
    "sum": csrc.MX_REDUCE_SUM, "max": csrc.MX_REDUCE_MAX, "min": csrc.MX_REDUCE_MIN,
}
cdef dict COMBINE_KINDS = {
    "first": csrc.MX_COMBINE_FIRST,
    "add": csrc.MX_COMBINE_ADD, "subtract": csrc.MX_COMBINE_SUBTRACT,
    "multiply": csrc.MX_COMBINE_MULTIPLY, "divide": csrc.MX_COMBINE_DIVIDE,
    "maximum": csrc.MX_COMBINE_MAXIMUM, "minimum": csrc.MX_COMBINE_MINIMUM,
    "power": csrc.MX_COMBINE_POWER, "prelu": csrc.MX_COMBINE_PRELU,
}


cdef class LayoutRoutine(Kernel):
    """Gathers from, scatters to or zeroes the padding of one layout, whatever its type."""

    cdef Desc desc

    def __init__(self, str name, Desc desc not None):
        if name == "gather":
            self.routine = <mx_routine>csrc.mx_gather_routine
        elif name == "scatter":
            self.routine = <mx_routine>csrc.mx_scatter_routine
        else:
            self.routine = <mx_routine>csrc.mx_zero_padding_routine
        self.desc, self.parameters = desc, &desc.layout
        self.impl, self.key = f"mxdnn:{name}", (name, desc)


cdef class RemapRoutine(Kernel):
    """From a source with plain strides to a dense target with its axes in the same order.

    `picks` has, for each axis, the source's position for each of the target's, or -1 for `fill`.
    """

    cdef csrc.mx_remap remap
    cdef list tables
    cdef bytes fill

    def __init__(self, Desc source not None, picks, bytes fill not None):
        if source.is_blocked or source.is_opaque or len(fill) != source.layout.itemsize:
            raise SystemError(f"cannot remap {source}")
        self.fill, self.tables = fill, []
        self.remap.fill = fill
        self.remap.chunk = self.remap.itemsize = source.layout.itemsize
        for axis in reversed(source.order):
            size, stride = source.shape[axis], source.layout.strides[axis]
            pick = np.asarray(picks[axis], np.int64)
            if pick.max() >= size:
                raise SystemError(f"cannot remap position {pick.max()} of {source}")
            adjoins = not self.tables and (size == 1 or stride == self.remap.chunk)
            if adjoins and np.array_equal(pick, np.arange(size)):
                self.remap.chunk *= size
            else:
                self.tables.insert(0, np.where(pick < 0, -1, pick * stride))
        self.tables = self.tables or [np.zeros(1, np.int64)]

        cdef const int64_t[::1] table
        self.remap.ndim = len(self.tables)
        for axis, table in enumerate(self.tables):
            self.remap.shape[axis], self.remap.offsets[axis] = len(table), &table[0]
        csrc.mx_remap_prepare(&self.remap)
        self.routine, self.parameters = <mx_routine>csrc.mx_remap_routine, &self.remap
        self.impl = "mxdnn:remap"
        self.key = self.impl, fill, tuple([offsets.tobytes() for offsets in self.tables])


cdef class InterleaveRoutine(Kernel):
    """From the default layout to channels-last, for two to four channels."""

    cdef csrc.mx_interleave sizes

    def __init__(self, Desc source not None):
        cdef csrc.mx_interleave *sizes = &self.sizes
        sizes.images, sizes.channels = source.shape[:2]
        sizes.pixels, sizes.itemsize = math.prod(source.shape[2:]), source.layout.itemsize
        if not source.is_default or not 2 <= sizes.channels <= 4 or sizes.itemsize > 4:
            raise SystemError(f"cannot interleave {source}")
        self.routine, self.parameters = <mx_routine>csrc.mx_interleave_routine, sizes
        self.impl, self.key = "mxdnn:interleave", ("interleave", source)


cdef class ReduceRoutine(Kernel):
    """One round of reducing (outer, length, inner) floats, `segment` positions to a result."""

    cdef csrc.mx_reduce reduce

    def __init__(self, str kind, tuple shape, int64_t segment, float scale):
        self.reduce.kind, self.reduce.scale = REDUCE_KINDS[kind], scale
        self.reduce.outer, self.reduce.length, self.reduce.inner = shape
        self.reduce.segment = segment
        self.routine, self.parameters = <mx_routine>csrc.mx_reduce_routine, &self.reduce
        self.impl, self.key = "mxdnn:reduce", (kind, shape, segment, scale)


cdef class NormalizeRoutine(Kernel):
    """Centres, scales and shifts each channel of (outer, channels, inner) floats."""

    cdef csrc.mx_normalize normalize

    def __init__(self, tuple shape, bint relu):
        self.normalize.outer, self.normalize.channels, self.normalize.inner = shape
        self.normalize.relu = relu
        self.routine, self.parameters = <mx_routine>csrc.mx_normalize_routine, &self.normalize
        self.impl, self.key = "mxdnn:normalize", ("normalize", shape, relu)


cdef class CombineRoutine(Kernel):
    """Broadcasts two arrays of floats to a third. All have plain strides, and as many axes."""

    cdef csrc.mx_combine combine

    def __init__(self, str kind, Desc a not None, Desc b not None, Desc target not None):
        self.combine.kind, self.combine.ndim = COMBINE_KINDS[kind], target.ndim
        for position, axis in enumerate(target.order):
            self.combine.shape[position] = target.shape[axis]
            self.combine.a_strides[position] = broadcast_stride(a, target, axis)
            self.combine.b_strides[position] = broadcast_stride(b, target, axis)
            self.combine.target_strides[position] = broadcast_stride(target, target, axis)
        csrc.mx_combine_prepare(&self.combine)
        self.routine, self.parameters = <mx_routine>csrc.mx_combine_routine, &self.combine
        self.impl, self.key = "mxdnn:combine", (kind, a, b, target)


cdef int64_t broadcast_stride(Desc source, Desc target, int axis) except? -1:
    is_plain = source.is_native and not source.is_blocked and not source.is_opaque
    if not is_plain or source.dtype != np.float32 or source.ndim != target.ndim:
        raise SystemError(f"cannot combine {source} into {target}")
    return 0 if source.shape[axis] == 1 else source.layout.strides[axis] // source.layout.itemsize
