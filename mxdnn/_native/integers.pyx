"""Kernels on bytes whose scales and zero points may be operands, which their headers document."""

from libc.stdint cimport int64_t

from .csrc cimport MX_AVX2, MX_AVX512, MX_PORTABLE, mx_qparams, mx_quantize, mx_routine
from .kernel cimport Kernel
from .layout cimport Desc, packed

from .cpu_info import CPU

cdef extern from "kernels/quantize/quantize.h" nogil:
    int mx_quantize_by_routine(const void *, char **, int)
    int mx_dynamic_quantize_routine(const void *, char **, int)
    int mx_dequantize_routine(const void *, char **, int)

cdef extern from "kernels/integer_gemm/integer_gemm.h" nogil:
    enum: MX_INTEGER_AXES, MX_SUMS, MX_SCALED, MX_ROUNDED

    ctypedef struct mx_integer_weights:
        int instructions
        int64_t groups, depth, filters, group_stride, depth_stride, filter_stride
        bint is_signed

    ctypedef struct mx_integer_axis:
        int64_t size, out_size, kernel, stride, dilation, before

    ctypedef struct mx_integer_strides:
        int64_t group, cell

    ctypedef struct mx_integer_output:
        int kind
        float low, high
        mx_qparams qparams

    ctypedef struct mx_integer_gemm:
        mx_integer_weights weights
        int64_t batch, block
        mx_integer_axis axes[MX_INTEGER_AXES]
        mx_integer_strides input, result
        bint is_signed
        mx_integer_output output
        int workers

    int64_t mx_integer_packed_bytes(const mx_integer_weights *)
    int64_t mx_integer_scratch_bytes(const mx_integer_gemm *)
    int mx_integer_pack_routine(const void *, char **, int)
    int mx_integer_gemm_routine(const void *, char **, int)

MOST_WINDOW_AXES = MX_INTEGER_AXES

cdef dict CODES = {"portable": MX_PORTABLE, "avx2": MX_AVX2, "avx512_vnni": MX_AVX512}
cdef dict KINDS = {"int32": MX_SUMS, "float32": MX_SCALED, "uint8": MX_ROUNDED}
cdef str VARIANT = CPU.kernel_variant
if VARIANT == "avx512":
    VARIANT = "avx2" if CPU.int8_products_saturate else "avx512_vnni"


cdef class QuantizeByRoutine(Kernel):
    cdef mx_quantize quantize

    def __init__(self, Desc target not None):
        self.quantize.count, self.quantize.target.is_signed = target.nbytes, target.dtype == "int8"
        self.routine, self.parameters = <mx_routine>mx_quantize_by_routine, &self.quantize
        self.impl, self.key = "mxdnn:quantize", ("quantize_by", target)


cdef class DynamicQuantizeRoutine(Kernel):
    cdef mx_quantize quantize

    def __init__(self, int64_t count):
        self.quantize.count = count
        self.routine, self.parameters = <mx_routine>mx_dynamic_quantize_routine, &self.quantize
        self.impl, self.key = "mxdnn:quantize", ("dynamic_quantize", count)


cdef class DequantizeRoutine(Kernel):
    cdef mx_quantize quantize

    def __init__(self, int64_t count, qparams):
        if qparams.dtype not in ("int8", "uint8"):
            raise SystemError(f"cannot dequantize {qparams.dtype}")
        self.quantize.count, self.quantize.source.is_signed = count, qparams.dtype == "int8"
        (self.quantize.source.scale,), (self.quantize.source.zero,) = (
            qparams.scales, qparams.zero_points)
        self.routine, self.parameters = <mx_routine>mx_dequantize_routine, &self.quantize
        self.impl, self.key = "mxdnn:quantize", ("dequantize", count, qparams)


cdef class IntegerPacking(Kernel):
    """From (groups, depth, filters) bytes, with any plain strides."""

    cdef mx_integer_weights form
    cdef readonly Desc result

    def __init__(self, Desc source not None):
        is_plain = source.ndim == 3 and source.size and not source.is_blocked
        if not is_plain or source.dtype not in ("int8", "uint8"):
            raise SystemError(f"cannot pack {source}")
        cdef mx_integer_weights *form = &self.form
        form.instructions, form.is_signed = CODES[VARIANT], source.dtype == "int8"
        form.groups, form.depth, form.filters = source.shape
        form.group_stride, form.depth_stride, form.filter_stride = [
            source.layout.strides[axis] for axis in range(3)
        ]
        self.result = packed((mx_integer_packed_bytes(form),), "uint8")
        self.routine, self.parameters = <mx_routine>mx_integer_pack_routine, form
        self.impl, self.key = "mxdnn:pack", ("pack_integers", source)


cdef class IntegerGemm(Kernel):
    """`source` and `result` are (groups, cells, channels), with the channels consecutive.

    `windows` have the size, the result's size and the Axis of each axis that the cells span.
    `limits` clip a result that is not in int32, and `qparams` round one that is in uint8.
    """

    cdef mx_integer_gemm gemm
    cdef readonly Desc scratch

    def __init__(self, IntegerPacking weights not None, Desc source not None, Desc result not None,
                 tuple windows, tuple limits, qparams, int64_t block, int workers):
        cdef mx_integer_gemm *gemm = &self.gemm
        cdef mx_integer_axis *own
        gemm.weights, gemm.block, gemm.workers = weights.form, block, workers
        gemm.input, gemm.result = strides_of(source), strides_of(result)
        gemm.batch = result.shape[1]
        gemm.is_signed = source.dtype == "int8"
        gemm.output.kind, (gemm.output.low, gemm.output.high) = KINDS[result.dtype.name], limits
        if result.dtype == "uint8":
            gemm.output.qparams.scale, gemm.output.qparams.zero = (
                qparams.scales[0], qparams.zero_points[0])
        for position in range(MX_INTEGER_AXES):
            gemm.axes[position] = mx_integer_axis(1, 1, 1, 1, 1, 0)
        if len(windows) > MX_INTEGER_AXES:
            raise SystemError(f"there is no kernel for {len(windows)} axes")
        for position, (size, out_size, axis) in enumerate(windows, MX_INTEGER_AXES - len(windows)):
            own = &gemm.axes[position]
            own.size, own.out_size = size, out_size
            own.kernel, own.stride, own.dilation, own.before = axis[:4]
            gemm.batch //= own.out_size
        self.scratch = packed((mx_integer_scratch_bytes(gemm),), "uint8")
        self.routine, self.parameters = <mx_routine>mx_integer_gemm_routine, gemm
        self.impl = f"mxdnn:integer_gemm:{VARIANT}"
        self.key = weights.key, source, result, windows, limits, qparams


cdef mx_integer_strides strides_of(Desc desc):
    return mx_integer_strides(desc.layout.strides[0], desc.layout.strides[1])
