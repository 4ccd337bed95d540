"""Kernels from csrc/, for what oneDNN does not do or does slowly."""

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int64_t

from . cimport csrc
from .csrc cimport mx_routine
from .kernel cimport Kernel
from .layout cimport Desc

import math

import numpy as np

from .errors import Declined
from .picks import Linear, Picks, Rounded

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
    """From a source with plain strides to a dense target with its axes in the same order."""

    cdef csrc.mx_remap remap
    cdef csrc.mx_run *runs

    def __init__(self, Desc source not None, picks, bytes fill not None):
        if source.is_blocked or source.is_opaque or len(fill) != source.layout.itemsize:
            raise SystemError(f"cannot remap {source}")
        self.impl = "mxdnn:remap"
        self.key = self.impl, source, fill, tuple(picks)  # which keeps their memory alive
        self.remap.fill = fill
        self.remap.chunk = self.remap.itemsize = source.layout.itemsize
        axes = []
        for axis in reversed(source.order):
            pick, size, stride = picks[axis], source.shape[axis], source.layout.strides[axis]
            if not all([run.fits(size) for run in pick.runs]) or (pick.length and not pick.runs):
                raise SystemError(f"a remap would reach outside axis {axis} of {source}")
            if not axes and pick.is_whole(size) and (size == 1 or stride == self.remap.chunk):
                self.remap.chunk *= size
            elif size != 1 or not pick.is_whole(size):
                axes.insert(0, (pick, size, stride))
        self.describe(axes or [(Picks.of(range(1)), 1, 0)])
        self.routine, self.parameters = <mx_routine>csrc.mx_remap_routine, &self.remap

    def __dealloc__(self):
        PyMem_Free(self.runs)

    cdef int describe(self, list axes) except -1:
        count = sum([len(pick.runs) for pick, _, _ in axes])
        self.runs = <csrc.mx_run *>PyMem_Calloc(count + 1, sizeof(csrc.mx_run))
        if self.runs == NULL:
            raise MemoryError
        cdef csrc.mx_run *described = self.runs
        self.remap.ndim = len(axes)
        for axis, (pick, size, stride) in enumerate(axes):
            period = sum([run.length for run in pick.runs])
            self.remap.axes[axis] = csrc.mx_remap_axis(
                pick.length, period, size, stride, described, len(pick.runs))
            for run in pick.runs:
                describe_run(described, run)
                described += 1
        return 0


cdef int describe_run(csrc.mx_run *described, run) except -1:
    described.length = run.length
    if isinstance(run, Linear):
        described.kind = csrc.MX_RUN_SPARSE if run.is_sparse else csrc.MX_RUN_LINEAR
        described.start, described.step, described.divisor = run.start, run.step, run.divisor
    elif isinstance(run, Rounded):
        described.kind, described.coordinates = csrc.MX_RUN_ROUNDED, run.coordinates._asdict()
        described.bias, described.rounds_up = run.bias, run.rounds_up
    else:
        table = <bytes?>run.table
        described.kind, described.list = csrc.MX_RUN_LISTED, <const int64_t *><const char *>table
    return 0


cdef class ResampleRoutine(Kernel):
    """Interpolates (outer, size, inner) floats at `length` coordinates of the middle axis."""

    cdef csrc.mx_resample resample

    def __init__(self, tuple shape, int64_t length, coordinates, radius, double squeeze, cubic,
                 bint excludes_outside):
        if 2 * radius > csrc.MX_RESAMPLE_MOST_TAPS:
            raise Declined(f"mxdnn's own kernel does not take a filter of {2 * radius} cells")
        cdef csrc.mx_resample *resample = &self.resample
        resample.outer, resample.size, resample.inner = shape
        resample.length, resample.coordinates = length, coordinates._asdict()
        resample.radius, resample.squeeze = radius, squeeze
        resample.is_cubic, resample.coefficient = cubic is not None, cubic or 0
        resample.excludes_outside = excludes_outside
        self.routine, self.parameters = <mx_routine>csrc.mx_resample_routine, resample
        self.impl = "mxdnn:resample"
        self.key = self.impl, shape, length, coordinates, squeeze, cubic, excludes_outside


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
