"""Descriptions of oneDNN's primitives. Each raises Declined where oneDNN has no kernel.

Those that take oneDNN long to describe, the convolutions and matrix products, release the GIL.
"""

from cpython.mem cimport PyMem_Free, PyMem_Malloc

from . cimport dnnl
from .dnnl cimport attr_t, const_md_t, dnnl_dims_t, dnnl_engine_t, dnnl_status_t, md_t, pd_t
from .kernel cimport Primitive, algorithm
from .layout cimport Desc
from .runtime cimport engine

from enum import IntEnum

from .errors import Declined

cdef extern from "dnnl.h" nogil:
    enum:
        dnnl_rms_norm
        dnnl_unidirectional_left2right, dnnl_unidirectional_right2left, dnnl_bidirectional_concat
        DNNL_ARG_SRC_LAYER, DNNL_ARG_SRC_ITER, DNNL_ARG_SRC_ITER_C
        DNNL_ARG_WEIGHTS_LAYER, DNNL_ARG_WEIGHTS_ITER
        DNNL_ARG_DST_LAYER, DNNL_ARG_DST_ITER, DNNL_ARG_DST_ITER_C

    dnnl_status_t dnnl_vanilla_rnn_forward_primitive_desc_create(
        pd_t *, dnnl_engine_t, int kind, int activation, int direction, md_t x, md_t h, md_t w,
        md_t r, md_t bias, md_t y, md_t last_h, unsigned flags, float alpha, float beta, attr_t)
    dnnl_status_t dnnl_gru_forward_primitive_desc_create(
        pd_t *, dnnl_engine_t, int kind, int direction, md_t x, md_t h, md_t w, md_t r, md_t bias,
        md_t y, md_t last_h, unsigned flags, attr_t)
    dnnl_status_t dnnl_lbr_gru_forward_primitive_desc_create(
        pd_t *, dnnl_engine_t, int kind, int direction, md_t x, md_t h, md_t w, md_t r, md_t bias,
        md_t y, md_t last_h, unsigned flags, attr_t)
    dnnl_status_t dnnl_lstm_forward_primitive_desc_create(
        pd_t *, dnnl_engine_t, int kind, int direction, md_t x, md_t h, md_t c, md_t w, md_t r,
        md_t peepholes, md_t projection, md_t bias, md_t y, md_t last_h, md_t last_c,
        unsigned flags, attr_t)

cdef int INFERENCE = dnnl.dnnl_forward_inference
cdef unsigned AFFINE = dnnl.dnnl_use_scale | dnnl.dnnl_use_shift
cdef dict PASSES = {
    "forward": dnnl_unidirectional_left2right,
    "reverse": dnnl_unidirectional_right2left,
    "bidirectional": dnnl_bidirectional_concat,
}


class RecurrentRole(IntEnum):
    X = DNNL_ARG_SRC_LAYER
    H = DNNL_ARG_SRC_ITER
    C = DNNL_ARG_SRC_ITER_C
    W = DNNL_ARG_WEIGHTS_LAYER
    R = DNNL_ARG_WEIGHTS_ITER
    BIAS = dnnl.DNNL_ARG_BIAS
    Y = DNNL_ARG_DST_LAYER
    LAST_H = DNNL_ARG_DST_ITER
    LAST_C = DNNL_ARG_DST_ITER_C


cdef md_t md(Desc desc) except? NULL:
    if desc is None:
        return NULL
    if desc.md == NULL:
        raise Declined(f"oneDNN cannot describe {desc}")
    return desc.md


cdef int direction(bint training) noexcept:
    return dnnl.dnnl_forward_training if training else dnnl.dnnl_forward_inference


cdef class Slide:
    """A window's geometry as oneDNN's arrays."""

    cdef dnnl_dims_t kernel, strides, gaps, before, after

    def __cinit__(self, window):
        for i, axis in enumerate(window):
            self.kernel[i], self.strides[i] = axis.kernel, axis.stride
            self.before[i], self.after[i] = axis.before, axis.after
            self.gaps[i] = axis.dilate - 1


cdef class Sources:
    """Any number of inputs, each with a scale, as oneDNN's arrays."""

    cdef const_md_t *mds
    cdef float *scales

    def __cinit__(self, descs, scales=()):
        self.mds = <const_md_t *>PyMem_Malloc(len(descs) * sizeof(const_md_t))
        self.scales = <float *>PyMem_Malloc(len(scales) * sizeof(float))
        if self.mds == NULL or self.scales == NULL:
            raise MemoryError
        for i, desc in enumerate(descs):
            self.mds[i] = md(desc)
        for i, scale in enumerate(scales):
            self.scales[i] = scale

    def __dealloc__(self):
        PyMem_Free(self.mds)
        PyMem_Free(self.scales)


cdef int require_sound_reorder(Desc src, Desc dst, bint has_post_ops) except -1:
    """Declines reorders to evenly spaced elements, which two of oneDNN's kernels get wrong.

    jit:uni merges the axes into as few loops as it can. If the innermost loop outgrows the L1
    cache, `prb_block_for_cache` moves the loop that reads consecutively to second place. It does so
    even if there is no other loop, and then runs a leftover entry, which writes one element only.
    That takes a step of a multiple of 4 elements.

    brgemm_matmul_copy_reorder takes a transposed destination for dense if its strides nest,
    whatever the innermost one is. It takes no post-ops.
    """
    cdef size_t itemsize = dst.layout.itemsize, gaps = dst.size - 1
    if dst.is_dense or dst.is_blocked or not src.is_dense:
        return 0
    step = min([dst.layout.strides[axis] for axis, size in enumerate(dst.shape) if size > 1])
    is_at_risk = step % (4 * itemsize) == 0 or not has_post_ops
    if dst.nbytes == gaps * step + itemsize and is_at_risk:
        raise Declined(f"oneDNN loses elements in a reorder from {src} to evenly spaced ones")
    return 0


cdef int require_dense(Desc dst) except -1:
    """For primitives with reorders inside. Each part of a dense `dst` keeps an axis of stride 1,
    even if its size is one. That becomes the innermost loop, so these reorders are sound.
    """
    if not dst.is_dense:
        raise Declined("oneDNN may lose elements of a destination with gaps")
    return 0


def reorder(Desc src, Desc dst, post_ops):
    require_sound_reorder(src, dst, bool(post_ops))
    cdef Primitive p = Primitive(post_ops)
    return p.described(dnnl.dnnl_reorder_primitive_desc_create(
        &p.pd, md(src), engine, md(dst), engine, p.attr))


def convolution(Desc src, Desc weights, Desc bias, Desc dst, window, post_ops):
    cdef Primitive p = Primitive(post_ops)
    cdef Slide s = Slide(window)
    cdef md_t x = md(src), w = md(weights), b = md(bias), y = md(dst)
    cdef dnnl_status_t status
    with nogil:
        status = dnnl.dnnl_convolution_forward_primitive_desc_create(
            &p.pd, engine, INFERENCE, dnnl.dnnl_convolution_direct, x, w, b, y,
            s.strides, s.gaps, s.before, s.after, p.attr)
    return p.described(status)


def deconvolution(Desc src, Desc weights, Desc bias, Desc dst, window, post_ops):
    cdef Primitive p = Primitive(post_ops)
    cdef Slide s = Slide(window)
    cdef md_t x = md(src), w = md(weights), b = md(bias), y = md(dst)
    cdef dnnl_status_t status
    with nogil:
        status = dnnl.dnnl_deconvolution_forward_primitive_desc_create(
            &p.pd, engine, INFERENCE, dnnl.dnnl_deconvolution_direct, x, w, b, y,
            s.strides, s.gaps, s.before, s.after, p.attr)
    return p.described(status)


def pooling(str name, Desc src, Desc dst, window, post_ops, bint training):
    cdef Primitive p = Primitive(post_ops)
    cdef Slide s = Slide(window)
    return p.described(dnnl.dnnl_pooling_forward_primitive_desc_create(
        &p.pd, engine, direction(training), algorithm(name), md(src), md(dst),
        s.strides, s.kernel, s.gaps, s.before, s.after, p.attr))


def eltwise(function, Desc data):
    cdef Primitive p = Primitive()
    return p.described(dnnl.dnnl_eltwise_forward_primitive_desc_create(
        &p.pd, engine, INFERENCE, algorithm(function.algorithm), md(data), md(data),
        function.alpha, function.beta, p.attr))


def weighted_sum(sources, scales, Desc dst):
    require_dense(dst)
    cdef Primitive p = Primitive()
    cdef Sources s = Sources(sources, scales)
    return p.described(dnnl.dnnl_sum_primitive_desc_create(
        &p.pd, engine, md(dst), len(sources), s.scales, s.mds, p.attr))


def concat(sources, int axis, Desc dst):
    require_dense(dst)
    cdef Primitive p = Primitive()
    cdef Sources s = Sources(sources)
    return p.described(dnnl.dnnl_concat_primitive_desc_create(
        &p.pd, engine, md(dst), len(sources), axis, s.mds, p.attr))


def binary(str name, Desc first, Desc second, Desc dst, post_ops):
    cdef Primitive p = Primitive(post_ops)
    return p.described(dnnl.dnnl_binary_primitive_desc_create(
        &p.pd, engine, algorithm(name), md(first), md(second), md(dst), p.attr))


def matmul(Desc src, Desc weights, Desc bias, Desc dst, post_ops):
    cdef Primitive p = Primitive(post_ops)
    cdef md_t x = md(src), w = md(weights), b = md(bias), y = md(dst)
    cdef dnnl_status_t status
    with nogil:
        status = dnnl.dnnl_matmul_primitive_desc_create(&p.pd, engine, x, w, b, y, p.attr)
    return p.described(status)


def prelu(Desc data, Desc slope):
    cdef Primitive p = Primitive()
    return p.described(dnnl.dnnl_prelu_forward_primitive_desc_create(
        &p.pd, engine, INFERENCE, md(data), md(slope), md(data), p.attr))


def softmax(str name, Desc data, int axis):
    cdef Primitive p = Primitive()
    return p.described(dnnl.dnnl_softmax_forward_primitive_desc_create(
        &p.pd, engine, INFERENCE, algorithm(name), md(data), md(data), axis, p.attr))


def lrn(Desc data, size, float alpha, float beta, float k, bint training):
    cdef Primitive p = Primitive()
    return p.described(dnnl.dnnl_lrn_forward_primitive_desc_create(
        &p.pd, engine, direction(training), dnnl.dnnl_lrn_across_channels, md(data), md(data),
        size, alpha, beta, k, p.attr))


def batch_norm(Desc data, float eps, bint training, post_ops):
    cdef Primitive p = Primitive(post_ops)
    cdef unsigned flags = AFFINE if training else AFFINE | dnnl.dnnl_use_global_stats
    return p.described(dnnl.dnnl_batch_normalization_forward_primitive_desc_create(
        &p.pd, engine, direction(training), md(data), md(data), eps, flags, p.attr))


def group_norm(Desc data, groups, float eps):
    cdef Primitive p = Primitive()
    return p.described(dnnl.dnnl_group_normalization_forward_primitive_desc_create(
        &p.pd, engine, INFERENCE, md(data), md(data), groups, eps, AFFINE, p.attr))


def layer_norm(Desc data, float eps, bint centres, bint scales, bint shifts):
    cdef Primitive p = Primitive()
    cdef unsigned flags = scales * dnnl.dnnl_use_scale | shifts * dnnl.dnnl_use_shift
    if not centres:
        flags |= dnnl_rms_norm
    return p.described(dnnl.dnnl_layer_normalization_forward_primitive_desc_create(
        &p.pd, engine, INFERENCE, md(data), md(data), NULL, eps, flags, p.attr))


def recurrent(str cell, str passes, Desc x, Desc state, Desc w, Desc r, Desc bias, Desc y):
    cdef Primitive p = Primitive()
    cdef int way = PASSES[passes]
    cdef md_t s = md(state)
    if cell == "lstm":
        return p.described(dnnl_lstm_forward_primitive_desc_create(
            &p.pd, engine, INFERENCE, way, md(x), s, s, md(w), md(r), NULL, NULL, md(bias), md(y),
            s, s, 0, p.attr))
    if cell == "gru":
        return p.described(dnnl_gru_forward_primitive_desc_create(
            &p.pd, engine, INFERENCE, way, md(x), s, md(w), md(r), md(bias), md(y), s, 0, p.attr))
    if cell == "linear_gru":
        return p.described(dnnl_lbr_gru_forward_primitive_desc_create(
            &p.pd, engine, INFERENCE, way, md(x), s, md(w), md(r), md(bias), md(y), s, 0, p.attr))
    return p.described(dnnl_vanilla_rnn_forward_primitive_desc_create(
        &p.pd, engine, INFERENCE, algorithm("tanh"), way, md(x), s, md(w), md(r), md(bias), md(y),
        s, 0, 0, 0, p.attr))


def resampling(str name, Desc src, Desc dst):
    cdef Primitive p = Primitive()
    return p.described(dnnl.dnnl_resampling_forward_primitive_desc_create(
        &p.pd, engine, INFERENCE, algorithm(name), NULL, md(src), md(dst), p.attr))


def convolution_backward_weights(Desc src, Desc weights, Desc bias, Desc dst, window):
    cdef Primitive p = Primitive()
    cdef Slide s = Slide(window)
    return p.described(dnnl.dnnl_convolution_backward_weights_primitive_desc_create(
        &p.pd, engine, dnnl.dnnl_convolution_direct, md(src), md(weights), md(bias), md(dst),
        s.strides, s.gaps, s.before, s.after, NULL, p.attr))


def pooling_backward(str name, Desc src, Desc dst, window, Primitive forward not None):
    cdef Primitive p = Primitive()
    cdef Slide s = Slide(window)
    return p.described(dnnl.dnnl_pooling_backward_primitive_desc_create(
        &p.pd, engine, algorithm(name), md(src), md(dst),
        s.strides, s.kernel, s.gaps, s.before, s.after, forward.pd, p.attr))


def eltwise_backward(function, Desc data):
    cdef Primitive p = Primitive()
    return p.described(dnnl.dnnl_eltwise_backward_primitive_desc_create(
        &p.pd, engine, algorithm(function.algorithm), md(data), md(data), md(data),
        function.alpha, function.beta, NULL, p.attr))


def softmax_backward(str name, Desc data, int axis):
    cdef Primitive p = Primitive()
    return p.described(dnnl.dnnl_softmax_backward_primitive_desc_create(
        &p.pd, engine, algorithm(name), md(data), md(data), md(data), axis, NULL, p.attr))


def lrn_backward(Desc data, size, float alpha, float beta, float k, Primitive forward not None):
    cdef Primitive p = Primitive()
    return p.described(dnnl.dnnl_lrn_backward_primitive_desc_create(
        &p.pd, engine, dnnl.dnnl_lrn_across_channels, md(data), md(data), md(data),
        size, alpha, beta, k, forward.pd, p.attr))


def batch_norm_backward(Desc data, float eps, bint training):
    cdef Primitive p = Primitive()
    cdef unsigned flags = AFFINE if training else AFFINE | dnnl.dnnl_use_global_stats
    return p.described(dnnl.dnnl_batch_normalization_backward_primitive_desc_create(
        &p.pd, engine, dnnl.dnnl_backward, md(data), md(data), md(data), eps, flags, NULL, p.attr))


def runner_up(describe, *arguments):
    """`describe(*arguments)` with the kernel that oneDNN ranks second."""
    cdef Primitive p = describe(*arguments)
    if dnnl.dnnl_primitive_desc_next_impl(p.pd) != dnnl.dnnl_success:
        raise Declined("oneDNN has no other kernel")
    return p.described(dnnl.dnnl_success)
