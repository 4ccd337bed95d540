"""The kernels of csrc/kernels/gemm/gemm.h and depthwise/depthwise.h, which give their operands."""

from libc.stdint cimport int64_t

from .csrc cimport mx_epilogue, mx_routine
from .epilogue cimport as_epilogue
from .kernel cimport Kernel
from .layout cimport Desc, packed
from .window cimport channels_adjoin, describe, mx_window_axis, stride_of

from .cpu_info import CPU
from .errors import Declined

cdef extern from "kernels/depthwise/depthwise.h" nogil:
    enum:
        MX_GEMM_AXES, MX_DEPTHWISE_MOST_LINES, MX_FLOATS, MX_INT16, MX_INT16_VNNI
        MX_INT8, MX_INT8_VNNI, MX_PAIRED, MX_SCALED_MOST_TAPS, MX_SCALED_MOST_DEPTH

    ctypedef struct mx_gemm_weights:
        int instructions, product
        int64_t groups, filters, channels, taps, group_words
        int64_t group_stride, filter_stride, channel_stride, tap_stride

    ctypedef struct mx_gemm:
        mx_gemm_weights weights
        mx_window_axis axes[MX_GEMM_AXES]
        int64_t input_group_stride, inner_groups, worker_bytes
        int64_t group_strides[2]
        bint has_bias
        mx_epilogue epilogue
        int workers

    ctypedef struct mx_depthwise:
        int instructions, workers
        int64_t channels, band
        mx_window_axis batch, down, across
        mx_epilogue epilogue
        const mx_gemm *before
        const mx_gemm *after

    void mx_gemm_lay_out(mx_gemm_weights *)
    void mx_gemm_prepare(mx_gemm *, int64_t cache_bytes)
    int64_t mx_depthwise_worker_bytes(const mx_depthwise *)
    int mx_gemm_pack_routine(const void *, char **, int)
    int mx_gemm_routine(const void *, char **, int)
    int mx_float_depthwise_routine(const void *, char **, int)

MOST_DEPTHWISE_LINES = MX_DEPTHWISE_MOST_LINES
MOST_SCALED_TAPS, MOST_SCALED_DEPTH = MX_SCALED_MOST_TAPS, MX_SCALED_MOST_DEPTH
cdef str VARIANT = CPU.kernel_variant
cdef int INSTRUCTIONS = CPU.instructions
cdef int64_t CACHE_BYTES = CPU.l2_bytes
cdef dict PRODUCTS = {
    "floats": MX_FLOATS, "int8": MX_INT8 if CPU.int8_products_saturate else MX_INT8_VNNI}
if CPU.int16_is_faster:
    PRODUCTS["int16"] = MX_INT16 if CPU.int8_products_saturate else MX_INT16_VNNI
if VARIANT == "avx512":
    PRODUCTS["paired"] = MX_PAIRED


def product_code(str product):
    """The mx_product for this CPU."""
    if product not in PRODUCTS:
        raise SystemError(f"there is no {product} kernel for {CPU.isa}")
    return PRODUCTS[product]


def has_channels_last(Desc desc not None):
    """Whether these kernels can work on it in place, as its channels lie side by side."""
    return channels_adjoin(desc)


cdef class Packing(Kernel):
    """From (groups, filters, channels, taps) weights with any plain strides.

    They are floats, or else the bytes of int8.h, and then it also reads their scales.
    """

    cdef mx_gemm_weights form
    cdef readonly Desc result
    cdef str name

    def __init__(self, Desc source not None, str product not None):
        cdef mx_gemm_weights *form = &self.form
        has_bytes = source.dtype == "uint8" and source.shape[0] == source.shape[3] == 1
        has_type = has_bytes if product == "int8" else source.dtype == "float32"
        is_plain = not (source.is_blocked or source.is_opaque)
        if not (is_plain and source.size and has_type):
            raise SystemError(f"cannot pack {source}")
        form.instructions = INSTRUCTIONS
        form.groups, form.filters, form.channels, form.taps = source.shape
        form.group_stride, form.filter_stride = stride_of(source, 0), stride_of(source, 1)
        form.channel_stride, form.tap_stride = stride_of(source, 2), stride_of(source, 3)
        form.product = product_code(product)
        if form.product != MX_FLOATS and form.taps > MX_SCALED_MOST_TAPS:
            raise SystemError(f"cannot pack {source} as {product}")
        self.name = "gemm" if form.product == MX_FLOATS else f"gemm_{product}"
        mx_gemm_lay_out(form)
        self.result = packed((form.groups * form.group_words,), "float32")
        self.routine, self.parameters = <mx_routine>mx_gemm_pack_routine, form
        self.impl = "mxdnn:gemm_packing"
        self.key = self.impl, source, product


cdef class Gemm(Kernel):
    """Arrays are (rows, channels), or have a spatial axis for each of `windows`.

    With `upsampling`, each position has that many results along each axis, as in a deconvolution.
    Those along the last are among a group's filters, and the groups are those along the others.
    """

    cdef mx_gemm gemm
    cdef Packing weights
    cdef str name
    cdef readonly Desc scratch

    def __init__(self, Packing weights not None, tuple windows, Desc source not None,
                 Desc result not None, Desc addend, bint has_bias, epilogue, int workers,
                 tuple upsampling=()):
        cdef mx_gemm *gemm = &self.gemm
        cdef mx_gemm_weights *form = &weights.form
        cdef int64_t channels = form.channels, filters = form.groups * form.filters, taps = 1
        gemm.weights, gemm.has_bias, gemm.workers = weights.form, has_bias, workers
        gemm.epilogue, gemm.inner_groups = as_epilogue(epilogue), form.groups
        describe(gemm.axes, MX_GEMM_AXES, windows, source, result, addend)
        for number in range(MX_GEMM_AXES):
            taps *= gemm.axes[number].kernel
        if upsampling:
            filters //= self.interleave(upsampling, result, addend)
        elif form.groups > 1 and form.product != MX_FLOATS:
            raise SystemError("a product of scaled rows has one group")
        else:
            gemm.input_group_stride, gemm.group_strides[1] = form.channels, form.filters
            channels *= form.groups
        if (channels, filters, taps) != (source.shape[1], result.shape[1], form.taps):
            raise SystemError(f"{weights.key} does not make {result} from {source}")

        self.weights = weights
        mx_gemm_prepare(gemm, CACHE_BYTES)
        self.scratch = packed((workers * gemm.worker_bytes,), "uint8")
        self.routine, self.parameters = <mx_routine>mx_gemm_routine, gemm
        self.name, self.impl = weights.name, f"mxdnn:{weights.name}_{VARIANT}"
        self.key = weights.key, windows, source, result, addend, has_bias, epilogue, upsampling

    def restrided(self, list reads, Desc result):
        _, windows, _, earlier, addend, has_bias, epilogue, upsampling = self.key
        if upsampling and (result != earlier or addend not in (None, reads[-1])):
            raise Declined("interleaved pixels must be dense")
        return Gemm(self.weights, windows, reads[0], result, addend and reads[-1], has_bias,
                    epilogue, self.gemm.workers, upsampling)

    cdef int64_t interleave(self, tuple upsampling, Desc result, Desc addend) except -1:
        cdef mx_window_axis *axis
        cdef int64_t phases = 1
        factors = (1, 1, *upsampling)[-3:]
        if stride_of(result, result.layout.ndim - 1) not in (0, result.shape[1]):
            raise SystemError(f"cannot interleave the pixels of {result}")
        if addend is not None and addend != result:
            raise SystemError(f"{addend} does not lie as {result} does")
        self.gemm.inner_groups = factors[1]
        for number, factor in enumerate(factors):
            axis = &self.gemm.axes[1 + number]
            if number < 2:
                self.gemm.group_strides[number] = axis.result_stride
            axis.positions //= factor
            axis.addend_stride = axis.result_stride = axis.result_stride * factor
            phases *= factor
        return phases


cdef class Depthwise(Kernel):
    """With a product `before` it, `source` is that one's dense result. With one `after` it,
    `result` is that one's dense source. `band` is the lines in a task.
    """

    cdef mx_depthwise conv
    cdef tuple neighbours
    cdef readonly Desc scratch

    def __init__(self, tuple windows, Desc source not None, Desc result not None, Desc addend,
                 epilogue, int64_t band, int workers, Gemm before=None, Gemm after=None):
        cdef mx_depthwise *conv = &self.conv
        cdef mx_window_axis axes[3]
        describe(axes, 3, windows, source, result, addend)
        conv.batch, conv.down, conv.across = axes[0], axes[1], axes[2]
        conv.instructions, conv.channels = INSTRUCTIONS, source.shape[1]
        conv.epilogue, conv.band, conv.workers = as_epilogue(epilogue), band, workers
        if conv.down.kernel > MX_DEPTHWISE_MOST_LINES or result.shape[1] != conv.channels:
            raise SystemError(f"cannot slide {windows} over {source} to make {result}")
        self.neighbours = before, after
        if before is not None:
            conv.before = &before.gemm
            conv.down.input_stride = conv.across.size * conv.channels
        if after is not None:
            conv.after = &after.gemm
            conv.down.result_stride = conv.across.positions * conv.channels

        self.scratch = packed((max(workers * mx_depthwise_worker_bytes(conv), 1),), "uint8")
        self.routine, self.parameters = <mx_routine>mx_float_depthwise_routine, conv
        parts = [before and before.name, "depthwise", after and after.name]
        self.impl = f"mxdnn:{'+'.join(filter(None, parts))}_{VARIANT}"
        keys = tuple([None if each is None else each.key for each in self.neighbours])
        self.key = windows, source, result, addend, epilogue, keys

    def restrided(self, list reads, Desc result):
        (windows, source, own, addend, epilogue, _), (before, after) = self.key, self.neighbours
        return Depthwise(
            windows, source if before else reads[0], own if after else result,
            addend and reads[-1], epilogue, self.conv.band, self.conv.workers,
            before and before.restrided(reads[:1], source),
            after and after.restrided([own, reads[-1]], result))
