"""The kernels of csrc/kernels/direct/direct.h, which documents their operands."""

from libc.stdint cimport int64_t

from .csrc cimport mx_epilogue, mx_routine
from .epilogue cimport as_epilogue
from .kernel cimport Kernel
from .layout cimport Desc, packed

from .layout import BFLOAT16
from .cpu_info import CPU

cdef extern from "kernels/direct/direct.h" nogil:
    ctypedef struct mx_direct_weights:
        int64_t channels, filters, height, width
        int64_t filter_stride, channel_stride, row_stride, column_stride
        int type
        unsigned char zero
        float shift

    ctypedef struct mx_direct_axis:
        int64_t size, out_size, stride, before

    ctypedef struct mx_direct_convolution:
        mx_direct_weights weights
        int64_t batch, block
        mx_direct_axis down, across
        int workers, result
        mx_epilogue epilogue

    int64_t mx_dense_packed_bytes(const mx_direct_weights *)
    int64_t mx_dense_scratch_bytes(const mx_direct_convolution *)
    int mx_dense_pack_routine(const void *, char **, int)
    int mx_dense_routine(const void *, char **, int)
    int64_t mx_depthwise_packed_bytes(const mx_direct_weights *)
    int mx_depthwise_pack_routine(const void *, char **, int)
    int mx_depthwise_routine(const void *, char **, int)


def supports(dtype):
    """Whether this CPU has the instructions for an input of that type."""
    if CPU.kernel_variant != "avx512":
        return False
    if dtype == BFLOAT16:
        return CPU.multiplies_bfloat16
    return dtype in ("uint8", "int8") and not CPU.int8_products_saturate


cdef class Packing(Kernel):
    """From (filters, channels, height, width) signed bytes or bfloat16s, with any plain strides."""

    cdef mx_direct_weights form
    cdef bint is_depthwise
    cdef readonly Desc result

    def __init__(self, Desc source not None, bint is_depthwise, int zero, float shift):
        fits = source.ndim == 4 and not source.is_blocked and supports(source.dtype)
        if not fits or is_depthwise and (source.shape[1:], source.dtype) != ((1, 3, 3), "int8"):
            raise SystemError(f"cannot pack {source}")
        cdef mx_direct_weights *form = &self.form
        form.filters, form.channels, form.height, form.width = source.shape
        form.filter_stride, form.channel_stride, form.row_stride, form.column_stride = [
            source.layout.strides[axis] for axis in range(4)
        ]
        form.type, form.zero, form.shift = source.layout.itemsize, zero, shift
        self.is_depthwise, self.parameters = is_depthwise, form
        if is_depthwise:
            self.result = packed((mx_depthwise_packed_bytes(form),), "uint8")
            self.routine = <mx_routine>mx_depthwise_pack_routine
        else:
            self.result = packed((mx_dense_packed_bytes(form),), "uint8")
            self.routine = <mx_routine>mx_dense_pack_routine
        self.impl = "mxdnn:pack"
        self.key = self.impl, source, is_depthwise, zero, shift


cdef class Direct(Kernel):
    """`axes` are the size, result's size, stride and padding before, down and across."""

    cdef mx_direct_convolution conv
    cdef readonly Desc scratch

    def __init__(self, Packing weights not None, Desc result not None, tuple axes, epilogue,
                 int64_t block, int workers):
        cdef mx_direct_convolution *conv = &self.conv
        conv.weights, conv.block, conv.workers = weights.form, block, workers
        conv.batch, conv.result = result.shape[0], result.layout.itemsize
        conv.down, conv.across = as_axis(axes[0]), as_axis(axes[1])
        conv.epilogue = as_epilogue(epilogue)
        is_beyond_depthwise = weights.is_depthwise and (epilogue.addend or conv.across.stride > 2)
        if is_beyond_depthwise or (conv.result == 1) != (conv.weights.type == 1):
            raise SystemError("there is no such direct kernel")
        if weights.is_depthwise:
            self.routine, name = <mx_routine>mx_depthwise_routine, "depthwise"
        else:
            self.routine, name = <mx_routine>mx_dense_routine, "dense"
            self.scratch = packed((mx_dense_scratch_bytes(conv),), "uint8")
        self.parameters = conv
        self.impl = f"mxdnn:{name}:avx512_{'vnni' if conv.result == 1 else 'bf16'}"
        self.key = weights.key, result, axes, epilogue


cdef mx_direct_axis as_axis(numbers):
    cdef mx_direct_axis axis
    axis.size, axis.out_size, axis.stride, axis.before = numbers
    return axis
