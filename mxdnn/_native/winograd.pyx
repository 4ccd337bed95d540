"""The kernels of csrc/winograd.h and csrc/winograd_int8.h, which document their operands."""

from libc.stdint cimport int64_t

from .csrc cimport mx_routine
from .dnnl cimport const_md_t, dnnl_engine_t, dnnl_primitive_t
from .kernel cimport Kernel, Primitive
from .layout cimport Desc, packed
from .runtime cimport engine

from . import primitives
from .kernel import Role, create
from .runtime import has_instructions, instruction_set

cdef extern from "winograd.h" nogil:
    enum:
        MX_WINOGRAD_LANES, MX_WINOGRAD_SLICE, MX_PORTABLE, MX_AVX2, MX_AVX512

    ctypedef struct mx_ramp:
        bint applies
        float slope, low, high

    ctypedef struct mx_tiling:
        int side
        int64_t batch, height, width, out_height, out_width, top, left

    ctypedef struct mx_winograd_filters:
        int instructions, tile
        int64_t channels, filters, depth, slice
        int64_t origin, filter_stride, channel_stride, row_stride, column_stride

    ctypedef struct mx_winograd:
        mx_winograd_filters filters
        mx_tiling tiling
        int64_t block
        int workers
        bint has_addend
        mx_ramp before_addend, after_addend
        dnnl_primitive_t matmul
        dnnl_engine_t engine
        const_md_t tiles, weights, products, scratchpad

    int64_t mx_winograd_scratch_bytes(const mx_winograd *)
    int mx_winograd_filters_routine(const void *, char **, int)
    int mx_winograd_routine(const void *, char **, int)

cdef extern from "winograd_int8.h" nogil:
    enum:
        MX_INT8_SLICE, MX_INT8_MOST_CHANNELS

    ctypedef struct mx_int8_filters:
        int64_t channels, filters, filter_stride, channel_stride, row_stride, column_stride

    ctypedef struct mx_line:
        float scale, shift

    ctypedef struct mx_winograd_int8:
        int instructions, workers
        mx_int8_filters filters
        mx_tiling tiling
        int64_t block
        unsigned char zero
        bint has_addend, stores_bytes
        mx_ramp before_addend, after_addend
        mx_line of_addend, last

    int64_t mx_winograd_int8_scratch_bytes(const mx_winograd_int8 *)
    int mx_winograd_int8_filters_routine(const void *, char **, int)
    int mx_winograd_int8_routine(const void *, char **, int)

LANES, WIDEST_SLICE = MX_WINOGRAD_LANES, MX_WINOGRAD_SLICE
INT8_SLICE, INT8_MOST_CHANNELS = MX_INT8_SLICE, MX_INT8_MOST_CHANNELS

# Asking oneDNN, and not the CPU, makes ONEDNN_MAX_CPU_ISA hold here too.
cdef int instructions = MX_PORTABLE
INSTRUCTIONS = "portable"
if instruction_set().startswith(("avx512_core", "avx10")):
    instructions, INSTRUCTIONS = MX_AVX512, "avx512"
elif instruction_set().startswith("avx2"):
    instructions, INSTRUCTIONS = MX_AVX2, "avx2"
INT8_INSTRUCTIONS = INSTRUCTIONS
if INSTRUCTIONS == "avx512":
    INT8_INSTRUCTIONS = "avx512_vnni" if has_instructions("vnni") else "avx2"


cdef class FilterTransform(Kernel):
    """From (filters, channels, 3, 3) floats with any plain strides, turned by half if `flips`."""

    cdef mx_winograd_filters form
    cdef readonly Desc result

    def __init__(self, Desc source not None, int tile, int64_t width, bint flips):
        fits = tile in (2, 4) and width in range(LANES, WIDEST_SLICE + 1, LANES)
        if source.is_blocked or source.shape[2:] != (3, 3) or not fits:
            raise SystemError(f"cannot transform {source} for tiles of {tile}, slices of {width}")
        cdef mx_winograd_filters *form = &self.form
        form.instructions, form.tile, form.slice = instructions, tile, width
        form.filters, form.channels = source.shape[:2]
        form.depth = (form.channels + LANES - 1) // LANES * LANES
        form.filter_stride, form.channel_stride, form.row_stride, form.column_stride = [
            source.layout.strides[axis] // 4 for axis in range(4)
        ]
        if flips:
            form.origin = 2 * (form.row_stride + form.column_stride)
            form.row_stride, form.column_stride = -form.row_stride, -form.column_stride
        slices = (form.filters + width - 1) // width
        self.result = packed((slices, (tile + 2) ** 2, form.depth, width), source.dtype)
        self.routine, self.parameters = <mx_routine>mx_winograd_filters_routine, form
        self.impl, self.key = "mxdnn:winograd_filters", (source, tile, width, flips)


cdef class Winograd(Kernel):
    """`ramps` are the (slope, low, high) or None before the addend and, if there is one, after."""

    cdef mx_winograd conv
    cdef Primitive matmul
    cdef readonly Desc scratch

    def __init__(self, FilterTransform filters not None, tuple source, tuple result, tuple padding,
                 int64_t block, int workers, tuple ramps):
        cdef mx_winograd *conv = &self.conv
        conv.filters, conv.block, conv.workers = filters.form, block, workers
        conv.tiling = as_tiling(filters.form.tile, source, result, padding)
        conv.has_addend = len(ramps) == 2
        conv.before_addend, conv.after_addend = as_ramp(ramps[0]), as_ramp(ramps[-1])

        _, positions, depth, width = filters.result.shape
        dtype = filters.result.dtype
        cdef Desc tiles = packed((positions, block, depth), dtype)
        cdef Desc weights = packed((positions, depth, width), dtype)
        cdef Desc products = packed((positions, block, width), dtype)
        # The primitive's key keeps these descriptors alive, and its `desc` the scratchpad's.
        self.matmul = create(1, primitives.matmul, tiles, weights, None, products, ())
        cdef Desc scratchpad = self.matmul.desc(Role.SCRATCHPAD)
        conv.engine, conv.tiles, conv.weights, conv.products = (
            engine, tiles.md, weights.md, products.md)
        if scratchpad is not None:
            conv.scratchpad = scratchpad.md

        self.scratch = packed((mx_winograd_scratch_bytes(conv),), "uint8")
        self.routine, self.parameters = <mx_routine>mx_winograd_routine, conv
        tile = conv.filters.tile
        self.impl = f"winograd_{tile}x{tile}:{INSTRUCTIONS}+{self.matmul.impl}"
        self.key = filters.key, source, result, padding, ramps

    cdef int compile(self) except -1:
        self.matmul.compile()
        self.conv.matmul = self.matmul.primitive
        return 0


cdef class Int8FilterTransform(Kernel):
    """From (filters, channels, 3, 3) signed bytes with any plain strides."""

    cdef mx_int8_filters form
    cdef readonly Desc result

    def __init__(self, Desc source not None):
        fits = source.shape[2:] == (3, 3) and source.shape[1] <= INT8_MOST_CHANNELS
        if source.is_blocked or source.dtype != "int8" or not fits:
            raise SystemError(f"cannot transform {source}")
        cdef mx_int8_filters *form = &self.form
        form.filters, form.channels = source.shape[:2]
        form.filter_stride, form.channel_stride, form.row_stride, form.column_stride = [
            source.layout.strides[axis] for axis in range(4)
        ]
        slices, pairs = (form.filters + INT8_SLICE - 1) // INT8_SLICE, (form.channels + 1) // 2
        self.result = packed((slices, 36, pairs, INT8_SLICE, 2), "int16")
        self.routine, self.parameters = <mx_routine>mx_winograd_int8_filters_routine, form
        self.impl, self.key = "mxdnn:winograd_filters", ("winograd_int8", source)


cdef class Int8Winograd(Kernel):
    """`ramps` are as for floats. `lines` are the (scale, shift) of the addend and of the result."""

    cdef mx_winograd_int8 conv
    cdef readonly Desc scratch

    def __init__(self, Int8FilterTransform filters not None, tuple source, Desc result not None,
                 tuple padding, int zero, int64_t block, int workers, tuple ramps, tuple lines):
        if INT8_INSTRUCTIONS == "portable":
            raise SystemError("Winograd's method on bytes needs AVX2")
        cdef mx_winograd_int8 *conv = &self.conv
        conv.instructions = MX_AVX2 if INT8_INSTRUCTIONS == "avx2" else MX_AVX512
        conv.filters, conv.block, conv.workers, conv.zero = filters.form, block, workers, zero
        conv.tiling = as_tiling(4, source, result.shape, padding)
        conv.has_addend, conv.stores_bytes = len(ramps) == 2, result.dtype == "uint8"
        conv.before_addend, conv.after_addend = as_ramp(ramps[0]), as_ramp(ramps[-1])
        (conv.of_addend.scale, conv.of_addend.shift), (conv.last.scale, conv.last.shift) = lines

        self.scratch = packed((mx_winograd_int8_scratch_bytes(conv),), "uint8")
        self.routine, self.parameters = <mx_routine>mx_winograd_int8_routine, conv
        self.impl = f"winograd_4x4_int8:{INT8_INSTRUCTIONS}"
        self.key = filters.key, source, result, padding, zero, ramps, lines


cdef mx_tiling as_tiling(int side, source, result, padding):
    cdef mx_tiling tiling
    tiling.side = side
    tiling.batch, _, tiling.height, tiling.width = source
    tiling.out_height, tiling.out_width = result[2:]
    tiling.top, tiling.left = padding
    return tiling


cdef mx_ramp as_ramp(shape):
    cdef mx_ramp ramp
    ramp.applies = shape is not None
    ramp.slope, ramp.low, ramp.high = shape or (1, 0, 0)
    return ramp
