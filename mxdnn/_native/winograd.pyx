"""The two kernels of csrc/kernels/winograd/winograd.h, which documents their operands."""

from libc.stdint cimport int64_t

from .csrc cimport MX_AVX2, mx_epilogue, mx_routine
from .epilogue cimport as_epilogue
from .kernel cimport Kernel
from .layout cimport Desc, packed
from .window cimport describe, mx_window_axis

from .cpu_info import CPU

cdef extern from "kernels/winograd/winograd.h" nogil:
    enum:
        MX_WINOGRAD_SLICE, MX_WINOGRAD_INT8_CHANNELS

    ctypedef struct mx_winograd_filters:
        int instructions, rows, columns
        bint is_int8
        int64_t channels, filters, origin, filter_stride, channel_stride
        int64_t kernel[3]
        int64_t tap_strides[3]

    ctypedef struct mx_winograd:
        mx_winograd_filters filters
        mx_window_axis axes[4]
        int64_t block
        int workers
        bint stores_int8
        unsigned char zero
        mx_epilogue epilogue

    int64_t mx_winograd_panel(const mx_winograd_filters *)
    int64_t mx_winograd_tile_bytes(const mx_winograd_filters *)
    int64_t mx_winograd_filters_bytes(const mx_winograd_filters *)
    int64_t mx_winograd_scratch_bytes(const mx_winograd *)
    int mx_winograd_filters_routine(const void *, char **, int)
    int mx_winograd_routine(const void *, char **, int)

SLICE, MOST_INT8_CHANNELS = MX_WINOGRAD_SLICE, MX_WINOGRAD_INT8_CHANNELS
TILES = (4, 4), (2, 2), (1, 6), (1, 5), (1, 4)


cdef class FilterTransform(Kernel):
    """From (filters, channels, *window) floats or int8 with any plain strides.

    With `rotates` they are rotated 180 degrees.
    """

    cdef mx_winograd_filters form
    cdef str variant
    cdef readonly Desc result
    cdef readonly int64_t panels, tile_bytes

    def __init__(self, Desc source not None, tuple tile, bint rotates):
        cdef mx_winograd_filters *form = &self.form
        form.is_int8, (form.rows, form.columns) = source.dtype == "int8", tile
        form.filters, form.channels, *window = source.shape
        form.instructions, self.variant = CPU.instructions, CPU.kernel_variant
        fits = source.dtype == "float32" and tile in TILES and 1 <= len(window) <= 3
        if form.is_int8:
            fits = tile == (4, 4) and window == [3, 3] and form.channels <= MOST_INT8_CHANNELS
            if self.variant == "avx512" and CPU.int8_products_saturate:
                form.instructions, self.variant = MX_AVX2, "avx2"
        if source.is_blocked or not fits:
            raise SystemError(f"cannot transform {source} for tiles of {tile}")
        form.filter_stride, form.channel_stride = source.layout.strides[0], source.layout.strides[1]
        for number in range(3):
            axis = source.layout.ndim - 3 + number
            form.kernel[number] = source.shape[axis] if axis >= 2 else 1
            form.tap_strides[number] = source.layout.strides[axis] if axis >= 2 else 0
            if rotates:
                form.origin += (form.kernel[number] - 1) * form.tap_strides[number]
                form.tap_strides[number] *= -1
        self.result = packed((mx_winograd_filters_bytes(form) // 4,), "float32")
        self.panels = -(-form.filters // mx_winograd_panel(form))
        self.tile_bytes = mx_winograd_tile_bytes(form)
        self.routine, self.parameters = <mx_routine>mx_winograd_filters_routine, form
        self.impl, self.key = "mxdnn:winograd_filters", (source, tile, rotates)


cdef class Winograd(Kernel):
    """`zero` is the source's zero point, and `block` the tiles in a task."""

    cdef mx_winograd conv
    cdef FilterTransform filters
    cdef readonly Desc scratch

    def __init__(self, FilterTransform filters not None, tuple windows, Desc source not None,
                 Desc result not None, Desc addend, int zero, int64_t block, int workers, epilogue):
        cdef mx_winograd *conv = &self.conv
        cdef mx_winograd_filters *form = &filters.form
        conv.filters, conv.block, conv.workers, conv.zero = filters.form, block, workers, zero
        describe(conv.axes, 4, windows, source, result, addend)
        if (source.shape[1], result.shape[1]) != (form.channels, form.filters):
            raise SystemError(f"{filters.key} does not make {result} from {source}")
        self.filters = filters
        conv.epilogue, conv.stores_int8 = as_epilogue(epilogue), result.dtype == "uint8"

        self.scratch = packed((mx_winograd_scratch_bytes(conv),), "uint8")
        self.routine, self.parameters = <mx_routine>mx_winograd_routine, conv
        kind = "_int8" if form.is_int8 else ""
        self.impl = f"winograd_{form.rows}x{form.columns}{kind}:{filters.variant}"
        self.key = filters.key, windows, source, result, addend, zero, epilogue

    def restrided(self, list reads, Desc result):
        _, windows, _, _, addend, zero, epilogue = self.key
        return Winograd(self.filters, windows, reads[0], result, addend and reads[-1], zero,
                        self.conv.block, self.conv.workers, epilogue)
