"""Kernels from csrc/, for what oneDNN does not do, does slowly, or does only nearly."""

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int64_t

from . cimport csrc
from .csrc cimport mx_routine
from .epilogue cimport as_epilogue
from .kernel cimport Kernel
from .layout cimport Desc

import math

from .errors import Declined
from .index_map import IndexMap, Linear, Rounded
from .post_ops import RELU, KernelEpilogue

cdef dict REDUCE_KINDS = {
    "sum": csrc.MX_REDUCE_SUM, "max": csrc.MX_REDUCE_MAX, "min": csrc.MX_REDUCE_MIN,
    "variance": csrc.MX_REDUCE_VARIANCE,
}


cdef class LayoutRoutine(Kernel):
    """Copies one layout to or from the default one, or zeroes its padding, whatever its type."""

    cdef Desc desc

    def __init__(self, str name, Desc desc not None):
        if name == "to_dense":
            self.routine = <mx_routine>csrc.mx_copy_to_dense_routine
        elif name == "from_dense":
            self.routine = <mx_routine>csrc.mx_copy_from_dense_routine
        else:
            self.routine = <mx_routine>csrc.mx_zero_padding_routine
        self.desc, self.parameters = desc, &desc.layout
        self.impl = "mxdnn:zero_padding" if name == "zero_padding" else "mxdnn:strided_copy"
        self.key = name, desc


cdef class RemapRoutine(Kernel):
    """From a source with plain strides to a dense target with its axes in the same order."""

    cdef csrc.mx_remap remap
    cdef csrc.mx_run *runs

    def __init__(self, Desc source not None, maps, bytes fill not None):
        if source.is_blocked or source.is_opaque or len(fill) != source.layout.itemsize:
            raise SystemError(f"cannot remap {source}")
        self.impl = "mxdnn:remap"
        self.key = self.impl, source, fill, tuple(maps)  # which keeps their memory alive
        self.remap.fill = fill
        self.remap.chunk = self.remap.itemsize = source.layout.itemsize
        axes = []
        for axis in reversed(source.order):
            index_map, size, stride = maps[axis], source.shape[axis], source.layout.strides[axis]
            runs = index_map.runs
            if not all([run.fits(size) for run in runs]) or (index_map.length and not runs):
                raise SystemError(f"a remap would reach outside axis {axis} of {source}")
            if not axes and index_map.is_whole(size) and (size == 1 or stride == self.remap.chunk):
                self.remap.chunk *= size
            elif size != 1 or not index_map.is_whole(size):
                axes.insert(0, (index_map, size, stride))
        self.describe(axes or [(IndexMap.of(range(1)), 1, 0)])
        self.routine, self.parameters = <mx_routine>csrc.mx_remap_routine, &self.remap

    def __dealloc__(self):
        PyMem_Free(self.runs)

    cdef int describe(self, list axes) except -1:
        count = sum([len(index_map.runs) for index_map, _, _ in axes])
        self.runs = <csrc.mx_run *>PyMem_Calloc(count + 1, sizeof(csrc.mx_run))
        if self.runs == NULL:
            raise MemoryError
        cdef csrc.mx_run *described = self.runs
        self.remap.ndim = len(axes)
        for axis, (index_map, size, stride) in enumerate(axes):
            period = sum([run.length for run in index_map.runs])
            self.remap.axes[axis] = csrc.mx_remap_axis(
                index_map.length, period, size, stride, described, len(index_map.runs))
            for run in index_map.runs:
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

    def __init__(self, tuple shape, epilogue):
        if epilogue not in (KernelEpilogue(), KernelEpilogue(RELU)):
            raise Declined("only relu fuses into a batch norm")
        self.normalize.outer, self.normalize.channels, self.normalize.inner = shape
        self.normalize.epilogue = as_epilogue(epilogue)
        self.routine, self.parameters = <mx_routine>csrc.mx_normalize_routine, &self.normalize
        self.impl, self.key = "mxdnn:normalize", ("normalize", shape, epilogue)


cdef class MaxPoolRoutine(Kernel):
    """For floats or bfloat16 that lie as pixels of `channels` each, all or one block of them.

    `axes` are each window's kernel, stride, dilation and padding before.
    """

    cdef csrc.mx_max_pool pool

    def __init__(self, Desc source not None, Desc target not None, int64_t channels, tuple axes):
        if not source.is_dense or source.layout.itemsize not in (2, 4) or len(axes) > 3:
            raise SystemError(f"cannot pool {source}")
        self.pool.channels, self.pool.itemsize = channels, source.layout.itemsize
        image_bytes = math.prod(source.shape[2:]) * channels * source.layout.itemsize
        self.pool.images = source.nbytes // image_bytes
        described = [(n, m, *axis) for n, m, axis in zip(source.shape[2:], target.shape[2:], axes)]
        cdef csrc.mx_pool_axis *to
        for position, numbers in enumerate([(1, 1, 1, 1, 1, 0)] * (3 - len(axes)) + described):
            to = &self.pool.axes[position]
            to.size, to.out_size, to.kernel, to.stride, to.dilate, to.before = numbers
        self.routine, self.parameters = <mx_routine>csrc.mx_max_pool_routine, &self.pool
        self.impl, self.key = "mxdnn:max_pool", ("max_pool", source, target, axes)


cdef class QuantizeRoutine(Kernel):
    """To `count` int8s, from int8s with the parameters `source` or, if that is None, floats."""

    cdef csrc.mx_quantize quantize

    def __init__(self, int64_t count, source, target):
        self.quantize.count, self.quantize.target = count, as_qparams(target)
        if source is not None:
            self.quantize.from_int8, self.quantize.source = True, as_qparams(source)
        self.routine, self.parameters = <mx_routine>csrc.mx_quantize_routine, &self.quantize
        self.impl, self.key = "mxdnn:quantize", ("quantize", count, source, target)


cdef csrc.mx_qparams as_qparams(qparams) except *:
    cdef csrc.mx_qparams uniform
    (uniform.scale,), (uniform.zero,) = qparams.scales, qparams.zero_points
    uniform.is_signed = qparams.dtype.kind == "i"
    return uniform
