"""The kernels of csrc/kernels/gather."""

from libc.stdint cimport int64_t

from .csrc cimport mx_routine
from .kernel cimport Kernel
from .layout cimport Desc

import numpy as np

from .indexing import require_in_bounds

cdef extern from "kernels/gather/gather.h":
    ctypedef struct mx_locate:
        int64_t count
        int itemsize, coordinates
        int64_t *sizes
        int64_t *strides

    ctypedef struct mx_gather_axis:
        int64_t size, stride, offset_stride

    ctypedef enum mx_scatter_kind:
        MX_SCATTER_ASSIGN, MX_SCATTER_ADD, MX_SCATTER_MULTIPLY, MX_SCATTER_MAX, MX_SCATTER_MIN

    ctypedef struct mx_gather:
        int ndim
        mx_scatter_kind kind
        int64_t chunk
        mx_gather_axis *axes

    int mx_locate_routine(const void *, char **, int)
    int mx_gather_routine(const void *, char **, int)
    int mx_scatter_routine(const void *, char **, int)

SCATTER_KINDS = {
    "none": MX_SCATTER_ASSIGN, "add": MX_SCATTER_ADD, "mul": MX_SCATTER_MULTIPLY,
    "max": MX_SCATTER_MAX, "min": MX_SCATTER_MIN,
}


cdef class LocateRoutine(Kernel):
    """From row-major indices, which take turns to address `axes` of `indexed`, to byte offsets."""

    cdef mx_locate locate
    cdef dict sizes

    def __init__(self, Desc indices not None, Desc indexed not None, tuple axes):
        if not indices.is_default or indices.dtype not in (np.int32, np.int64):
            raise SystemError(f"cannot take {indices} as indices")
        self.sizes = {axis: indexed.shape[axis] for axis in axes}
        self.locate.count, self.locate.coordinates = indices.size // len(axes), len(axes)
        self.locate.itemsize = indices.layout.itemsize
        for turn, (axis, size) in enumerate(self.sizes.items()):
            self.locate.sizes[turn], self.locate.strides[turn] = size, stride_of(indexed, axis)
        self.routine, self.parameters = <mx_routine>mx_locate_routine, &self.locate
        self.impl, self.key = "mxdnn:locate", ("locate", indices, indexed, axes)

    def explain(self, indices):
        """Raises the reason why the routine refused them."""
        require_in_bounds(indices, self.sizes)


cdef class GatherRoutine(Kernel):
    """Reads a row-major array of `shape` from `indexed`, or with a `reduction` scatters it there.

    Each of its axes runs along the one of `indexed` that `along` names, if any. The offsets are
    row-major too, and their shape broadcasts to `shape`.
    """

    cdef mx_gather gather

    def __init__(self, Desc indexed not None, tuple shape, tuple along, tuple offsets,
                 str reduction=None):
        if reduction not in (None, "none") and indexed.dtype != np.float32:
            raise SystemError(f"cannot combine the elements of {indexed}")
        self.gather.chunk, axes, count = indexed.layout.itemsize, [], 1
        for size, axis, extent in reversed(list(zip(shape, along, offsets, strict=True))):
            room = size if axis is None else indexed.shape[axis]
            if not 0 < size <= room or extent not in (1, size):
                raise SystemError(f"a gather of shape {shape} would reach outside {indexed}")
            if size > 1:
                stride = 0 if axis is None else stride_of(indexed, axis)
                self.prepend(axes, size, stride, count if extent > 1 else 0)
            count *= extent
        for size, stride, offset_stride in axes or [(1, 0, 0)]:
            self.gather.axes[self.gather.ndim] = mx_gather_axis(size, stride, offset_stride)
            self.gather.ndim += 1

        self.gather.kind, self.parameters = SCATTER_KINDS[reduction or "none"], &self.gather
        if reduction is None:
            self.routine, self.impl = <mx_routine>mx_gather_routine, "mxdnn:gather"
        else:
            self.routine, self.impl = <mx_routine>mx_scatter_routine, "mxdnn:scatter"
        self.key = self.impl, indexed, shape, along, offsets, reduction

    cdef int prepend(self, list axes, size, stride, offset_stride) except -1:
        """An axis that continues the chunk, or the axis within it, becomes part of that."""
        if not axes and (stride, offset_stride) == (self.gather.chunk, 0):
            self.gather.chunk *= size
        elif axes and (stride, offset_stride) == (axes[0][0] * axes[0][1], axes[0][0] * axes[0][2]):
            axes[0][0] *= size
        else:
            axes.insert(0, [size, stride, offset_stride])
        return 0


cdef object stride_of(Desc indexed, int axis):
    if indexed.is_blocked or indexed.is_opaque or not 0 <= axis < indexed.ndim:
        raise SystemError(f"cannot index axis {axis} of {indexed}")
    return indexed.layout.strides[axis]
