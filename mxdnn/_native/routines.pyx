"""Kernels from csrc/, for what oneDNN does not do, does slowly, or does only nearly."""

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int64_t

from . cimport csrc
from .csrc cimport mx_routine
from .kernel cimport Kernel
from .layout cimport Desc
from .window cimport channels_adjoin

import math

from .cpu_info import CPU
from .errors import Declined
from .index_map import IndexMap, Linear, Rounded

cdef extern from "kernels/reduce/reduce.h" nogil:
    """
    #define mx_reduce_for(instructions) MX_CHOOSE(mx_reduce_routine, instructions)
    """
    enum:
        MX_REDUCE_SUM, MX_REDUCE_MAX, MX_REDUCE_MIN, MX_REDUCE_VARIANCE

    ctypedef struct mx_reduce:
        int kind
        float scale
        int64_t outer, length, inner, segment

    mx_routine mx_reduce_for(int instructions)

cdef extern from "kernels/copy/interleave.h" nogil:
    """
    #define mx_interleave_for(instructions) MX_CHOOSE(mx_interleave_routine, instructions)
    """
    ctypedef struct mx_interleave:
        int64_t images, pixels
        int channels, itemsize

    mx_routine mx_interleave_for(int instructions)

cdef extern from "kernels/pooling/pooling.h" nogil:
    """
    #define mx_pooling_for(instructions) MX_CHOOSE(mx_pooling_routine, instructions)
    """
    enum:
        MX_POOL_MAX, MX_POOL_MAX_BFLOAT16, MX_POOL_AVERAGE, MX_POOL_AVERAGE_WITH_PADDING

    ctypedef struct mx_pool_axis:
        int64_t size, out_size, kernel, stride, dilate, before

    ctypedef struct mx_pooling:
        int64_t images, channels, source_pitch, target_pitch
        int kind
        mx_pool_axis axes[3]

    mx_routine mx_pooling_for(int instructions)

cdef int INSTRUCTIONS = CPU.instructions
cdef dict POOLING_KINDS = {
    ("pool_max", 4): MX_POOL_MAX, ("pool_max", 2): MX_POOL_MAX_BFLOAT16,
    ("pool_avg", 4): MX_POOL_AVERAGE, ("pool_avg_with_padding", 4): MX_POOL_AVERAGE_WITH_PADDING,
}
cdef dict REDUCE_KINDS = {
    "sum": MX_REDUCE_SUM, "max": MX_REDUCE_MAX, "min": MX_REDUCE_MIN,
    "variance": MX_REDUCE_VARIANCE,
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


cdef class InterleaveRoutine(Kernel):
    """From the default layout to channels-last, for two to four channels."""

    cdef mx_interleave sizes

    def __init__(self, Desc source not None):
        cdef mx_interleave *sizes = &self.sizes
        sizes.images, sizes.channels = source.shape[:2]
        sizes.pixels, sizes.itemsize = math.prod(source.shape[2:]), source.layout.itemsize
        if not source.is_default or not 2 <= sizes.channels <= 4 or sizes.itemsize > 4:
            raise SystemError(f"cannot interleave {source}")
        self.routine, self.parameters = mx_interleave_for(INSTRUCTIONS), sizes
        self.impl, self.key = "mxdnn:interleave", ("interleave", source)


cdef class ReduceRoutine(Kernel):
    """One round of reducing (outer, length, inner) floats, `segment` positions to a result."""

    cdef mx_reduce reduce

    def __init__(self, str kind, tuple shape, int64_t segment, float scale):
        self.reduce.kind, self.reduce.scale = REDUCE_KINDS[kind], scale
        self.reduce.outer, self.reduce.length, self.reduce.inner = shape
        self.reduce.segment = segment
        self.routine, self.parameters = mx_reduce_for(INSTRUCTIONS), &self.reduce
        self.impl, self.key = "mxdnn:reduce", (kind, shape, segment, scale)


cdef class PoolingRoutine(Kernel):
    """For floats or bfloat16 that lie as pixels of `channels` each, all or one block of them.

    `axes` are each window's kernel, stride, dilation and padding before.
    """

    cdef mx_pooling pool

    def __init__(self, str algorithm, Desc source not None, Desc target not None, int64_t channels,
                 tuple axes):
        if source.is_opaque or len(axes) > 3:
            raise SystemError(f"cannot pool {source}")
        self.pool.channels = channels
        self.pool.kind = POOLING_KINDS[algorithm, source.layout.itemsize]
        self.pool.images = source.shape[0] * -(-source.shape[1] // channels)
        self.pool.source_pitch = pitch_of(source, channels)
        self.pool.target_pitch = pitch_of(target, channels)
        described = [(n, m, *axis) for n, m, axis in zip(source.shape[2:], target.shape[2:], axes)]
        cdef mx_pool_axis *to
        for position, numbers in enumerate([(1, 1, 1, 1, 1, 0)] * (3 - len(axes)) + described):
            to = &self.pool.axes[position]
            to.size, to.out_size, to.kernel, to.stride, to.dilate, to.before = numbers
        cdef int instructions = INSTRUCTIONS
        if channels * source.layout.itemsize < 64:  # a wider vector would only span more lines
            instructions = min(instructions, csrc.MX_AVX2)
        self.routine, self.parameters = mx_pooling_for(instructions), &self.pool
        self.impl = "mxdnn:max_pool" if algorithm == "pool_max" else "mxdnn:average_pool"
        self.key = algorithm, source, target, axes

    def restrided(self, list reads, Desc result):
        algorithm, _, _, axes = self.key
        if self.pool.channels * result.layout.itemsize < 32:
            raise Declined("vectors would run on from one pixel into the next")
        return PoolingRoutine(algorithm, reads[0], result, self.pool.channels, axes)


cdef int64_t pitch_of(Desc desc, int64_t channels) except -1:
    """The bytes from one pixel to the next."""
    cdef int64_t pitch = channels * desc.layout.itemsize, pixels = 1
    if desc.is_dense:
        return pitch
    for axis in (*range(desc.layout.ndim - 1, 1, -1), 0):
        if desc.layout.shape[axis] > 1:
            pitch = desc.layout.strides[axis] if pixels == 1 else pitch
            if desc.layout.strides[axis] != pixels * pitch or not channels_adjoin(desc):
                raise Declined(f"the pixels of {desc} are not evenly spaced")
            pixels *= desc.layout.shape[axis]
    return pitch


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
