"""The kernels of csrc/int8.h, which documents their operands."""

from libc.stdint cimport int64_t

from .csrc cimport mx_routine
from .kernel cimport Kernel
from .layout cimport Desc, packed

from .runtime import has_instructions, instruction_set

cdef extern from "int8.h" nogil:
    ctypedef struct mx_int8_weights:
        int64_t channels, filters, height, width
        int64_t filter_stride, channel_stride, row_stride, column_stride
        unsigned char zero
        float shift

    ctypedef struct mx_int8_axis:
        int64_t size, out_size, stride, before

    ctypedef struct mx_int8_convolution:
        mx_int8_weights weights
        int64_t batch, block
        mx_int8_axis down, across
        int workers
        bint has_addend
        float addend_scale

    int64_t mx_int8_dense_packed_bytes(const mx_int8_weights *)
    int64_t mx_int8_dense_scratch_bytes(const mx_int8_convolution *)
    int mx_int8_dense_pack_routine(const void *, char **, int)
    int mx_int8_dense_routine(const void *, char **, int)
    int64_t mx_int8_depthwise_packed_bytes(const mx_int8_weights *)
    int mx_int8_depthwise_pack_routine(const void *, char **, int)
    int mx_int8_depthwise_routine(const void *, char **, int)

IS_SUPPORTED = instruction_set().startswith(("avx512_core", "avx10")) and has_instructions("vnni")


cdef class Packing(Kernel):
    """From (filters, channels, height, width) signed bytes with any plain strides."""

    cdef mx_int8_weights form
    cdef bint is_depthwise
    cdef readonly Desc result

    def __init__(self, Desc source not None, bint is_depthwise, int zero, float shift):
        fits = source.shape[1:] == (1, 3, 3) if is_depthwise else source.ndim == 4
        if source.is_blocked or source.dtype != "int8" or not fits:
            raise SystemError(f"cannot pack {source}")
        cdef mx_int8_weights *form = &self.form
        form.filters, form.channels, form.height, form.width = source.shape
        form.filter_stride, form.channel_stride, form.row_stride, form.column_stride = [
            source.layout.strides[axis] for axis in range(4)
        ]
        form.zero, form.shift, self.is_depthwise, self.parameters = zero, shift, is_depthwise, form
        if is_depthwise:
            self.result = packed((mx_int8_depthwise_packed_bytes(form),), "uint8")
            self.routine = <mx_routine>mx_int8_depthwise_pack_routine
        else:
            self.result = packed((mx_int8_dense_packed_bytes(form),), "uint8")
            self.routine = <mx_routine>mx_int8_dense_pack_routine
        self.impl = "mxdnn:int8_weights"
        self.key = self.impl, source, is_depthwise, zero, shift


cdef class Direct(Kernel):
    """`axes` are the size, result's size, stride and padding before, down and across."""

    cdef mx_int8_convolution conv
    cdef readonly Desc scratch

    def __init__(self, Packing weights not None, int64_t batch, tuple axes, addend_scale,
                 int64_t block, int workers):
        cdef mx_int8_convolution *conv = &self.conv
        conv.weights, conv.batch, conv.block, conv.workers = weights.form, batch, block, workers
        conv.down, conv.across = as_axis(axes[0]), as_axis(axes[1])
        conv.has_addend, conv.addend_scale = addend_scale is not None, addend_scale or 0
        if not IS_SUPPORTED or weights.is_depthwise and (conv.has_addend or conv.across.stride > 2):
            raise SystemError("there is no such int8 kernel")
        if weights.is_depthwise:
            self.routine, name = <mx_routine>mx_int8_depthwise_routine, "depthwise"
        else:
            self.routine, name = <mx_routine>mx_int8_dense_routine, "dense"
            self.scratch = packed((mx_int8_dense_scratch_bytes(conv),), "uint8")
        self.parameters, self.impl = conv, f"mxdnn:int8_{name}:avx512_vnni"
        self.key = weights.key, batch, axes, addend_scale


cdef mx_int8_axis as_axis(numbers):
    cdef mx_int8_axis axis
    axis.size, axis.out_size, axis.stride, axis.before = numbers
    return axis
