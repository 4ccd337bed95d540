"""Kernels from csrc/, for what oneDNN does not do or does slowly."""

from libc.stdint cimport int64_t

from . cimport csrc
from .csrc cimport mx_routine
from .kernel cimport Kernel
from .layout cimport Desc

import numpy as np

cdef dict REDUCE_KINDS = {
    "sum": csrc.MX_REDUCE_SUM, "max": csrc.MX_REDUCE_MAX, "min": csrc.MX_REDUCE_MIN,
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


cdef class ReduceRoutine(Kernel):
    """One round of reducing (outer, length, inner) floats, `segment` positions to a result."""

    cdef csrc.mx_reduce reduce

    def __init__(self, str kind, tuple shape, int64_t segment, float scale):
        self.reduce.kind, self.reduce.scale = REDUCE_KINDS[kind], scale
        self.reduce.outer, self.reduce.length, self.reduce.inner = shape
        self.reduce.segment = segment
        self.routine, self.parameters = <mx_routine>csrc.mx_reduce_routine, &self.reduce
        self.impl, self.key = "mxdnn:reduce", (kind, shape, segment, scale)
