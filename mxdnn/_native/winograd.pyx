"""The two kernels of csrc/kernels/winograd/winograd.h, which documents their operands."""

from libc.stdint cimport int64_t

from .csrc cimport MX_AVX2, MX_AVX512, MX_PORTABLE, mx_epilogue, mx_routine
from .epilogue cimport as_epilogue
from .kernel cimport Kernel
from .layout cimport Desc, packed

from .cpu_info import CPU

cdef extern from "kernels/winograd/winograd.h" nogil:
    enum:
        MX_WINOGRAD_SLICE, MX_WINOGRAD_INT8_CHANNELS

    ctypedef struct mx_tiling:
        int side
        int64_t batch, height, width, out_height, out_width, top, left

    ctypedef struct mx_winograd_filters:
        int instructions, tile
        bint is_int8
        int64_t channels, filters, origin, filter_stride, channel_stride, row_stride, column_stride

    ctypedef struct mx_winograd:
        mx_winograd_filters filters
        mx_tiling tiling
        int64_t block
        int workers
        bint stores_int8
        unsigned char zero
        mx_epilogue epilogue

    int64_t mx_winograd_filters_bytes(const mx_winograd_filters *)
    int64_t mx_winograd_scratch_bytes(const mx_winograd *)
    int mx_winograd_filters_routine(const void *, char **, int)
    int mx_winograd_routine(const void *, char **, int)

SLICE, MOST_INT8_CHANNELS = MX_WINOGRAD_SLICE, MX_WINOGRAD_INT8_CHANNELS
cdef dict CODES = {"portable": MX_PORTABLE, "avx2": MX_AVX2, "avx512": MX_AVX512}


cdef class FilterTransform(Kernel):
    """From (filters, channels, 3, 3) floats or int8 with any plain strides.

    With `rotates` they are rotated 180 degrees.
    """

    cdef mx_winograd_filters form
    cdef str instructions
    cdef readonly Desc result

    def __init__(self, Desc source not None, int tile, bint rotates):
        cdef mx_winograd_filters *form = &self.form
        form.is_int8, form.tile = source.dtype == "int8", tile
        self.instructions = CPU.kernel_variant
        fits = source.dtype == "float32" and tile in (2, 4)
        if form.is_int8:
            fits = tile == 4 and source.shape[1] <= MOST_INT8_CHANNELS
            if CPU.kernel_variant == "avx512" and CPU.int8_products_saturate:
                self.instructions = "avx2"
        if source.is_blocked or source.shape[2:] != (3, 3) or not fits:
            raise SystemError(f"cannot transform {source} for tiles of {tile}")
        form.instructions = CODES[self.instructions]
        form.filters, form.channels = source.shape[:2]
        form.filter_stride, form.channel_stride, form.row_stride, form.column_stride = [
            source.layout.strides[axis] for axis in range(4)
        ]
        if rotates:
            form.origin = 2 * (form.row_stride + form.column_stride)
            form.row_stride, form.column_stride = -form.row_stride, -form.column_stride
        self.result = packed((mx_winograd_filters_bytes(form) // 4,), "float32")
        self.routine, self.parameters = <mx_routine>mx_winograd_filters_routine, form
        self.impl, self.key = "mxdnn:winograd_filters", (source, tile, rotates)


cdef class Winograd(Kernel):
    """`source` is the input's shape, `zero` its zero point, and `block` the tiles in a task."""

    cdef mx_winograd conv
    cdef readonly Desc scratch

    def __init__(self, FilterTransform filters not None, tuple source, Desc result not None,
                 tuple padding, int zero, int64_t block, int workers, epilogue):
        cdef mx_winograd *conv = &self.conv
        cdef mx_tiling *tiling = &conv.tiling
        conv.filters, conv.block, conv.workers, conv.zero = filters.form, block, workers, zero
        tiling.side = tile = filters.form.tile
        tiling.batch, _, tiling.height, tiling.width = source
        tiling.out_height, tiling.out_width = result.shape[2:]
        tiling.top, tiling.left = padding
        conv.epilogue, conv.stores_int8 = as_epilogue(epilogue), result.dtype == "uint8"

        self.scratch = packed((mx_winograd_scratch_bytes(conv),), "uint8")
        self.routine, self.parameters = <mx_routine>mx_winograd_routine, conv
        kind = "_int8" if filters.form.is_int8 else ""
        self.impl = f"winograd_{tile}x{tile}{kind}:{filters.instructions}"
        self.key = filters.key, source, result, padding, zero, epilogue
