# The part of oneDNN's C API that mxdnn uses.

from libc.stdint cimport int32_t, int64_t, uint8_t

cdef extern from "dnnl.h" nogil:
    ctypedef int64_t dnnl_dims_t[12]
    ctypedef int dnnl_status_t
    ctypedef int dnnl_data_type_t
    ctypedef int dnnl_format_tag_t
    ctypedef int dnnl_alg_kind_t
    ctypedef int dnnl_prop_kind_t

    ctypedef void *dnnl_engine_t
    ctypedef void *dnnl_post_ops_t
    ctypedef void *dnnl_primitive_t
    ctypedef void *attr_t "dnnl_primitive_attr_t"
    ctypedef void *pd_t "dnnl_primitive_desc_t"
    ctypedef void *md_t "dnnl_memory_desc_t"
    ctypedef void *const_md_t "const_dnnl_memory_desc_t"

    ctypedef struct dnnl_version_t:
        int major, minor, patch

    enum:
        DNNL_MAX_NDIMS
        dnnl_success, dnnl_out_of_memory, dnnl_unimplemented
        dnnl_cpu
        dnnl_f32, dnnl_f16, dnnl_bf16, dnnl_s32, dnnl_s8, dnnl_u8
        dnnl_format_tag_any, dnnl_format_tag_last, dnnl_blocked
        dnnl_forward_inference, dnnl_forward_training, dnnl_backward
        dnnl_scratchpad_mode_user, dnnl_fpmath_mode_strict
        dnnl_use_global_stats, dnnl_use_scale, dnnl_use_shift

        dnnl_query_ndims_s32, dnnl_query_dims, dnnl_query_data_type, dnnl_query_format_kind
        dnnl_query_strides, dnnl_query_inner_nblks_s32, dnnl_query_inner_blks
        dnnl_query_inner_idxs, dnnl_query_impl_info_str, dnnl_query_exec_arg_md

        dnnl_convolution_direct, dnnl_deconvolution_direct, dnnl_lrn_across_channels
        dnnl_pooling_max, dnnl_pooling_avg_include_padding, dnnl_pooling_avg_exclude_padding
        dnnl_eltwise_abs, dnnl_eltwise_clip_v2, dnnl_eltwise_elu, dnnl_eltwise_exp
        dnnl_eltwise_gelu_erf, dnnl_eltwise_gelu_tanh, dnnl_eltwise_hardsigmoid
        dnnl_eltwise_hardswish, dnnl_eltwise_linear, dnnl_eltwise_log, dnnl_eltwise_logistic
        dnnl_eltwise_mish, dnnl_eltwise_relu, dnnl_eltwise_soft_relu, dnnl_eltwise_sqrt
        dnnl_eltwise_square, dnnl_eltwise_swish, dnnl_eltwise_tanh
        dnnl_binary_add, dnnl_binary_sub, dnnl_binary_mul, dnnl_binary_div
        dnnl_binary_max, dnnl_binary_min
        dnnl_resampling_linear
        dnnl_softmax_accurate, dnnl_softmax_log

        DNNL_ARG_SRC, DNNL_ARG_SRC_1, DNNL_ARG_DST, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS
        DNNL_ARG_MEAN, DNNL_ARG_VARIANCE, DNNL_ARG_SCALE, DNNL_ARG_SHIFT
        DNNL_ARG_WORKSPACE, DNNL_ARG_SCRATCHPAD, DNNL_ARG_MULTIPLE_SRC
        DNNL_ARG_DIFF_SRC, DNNL_ARG_DIFF_DST, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_BIAS
        DNNL_ARG_DIFF_SCALE, DNNL_ARG_DIFF_SHIFT, DNNL_ARG_ATTR_SCALES, DNNL_ARG_ATTR_ZERO_POINTS

    const dnnl_version_t *dnnl_version()
    int dnnl_get_effective_cpu_isa()
    dnnl_status_t dnnl_engine_create(dnnl_engine_t *, int kind, size_t index)
    dnnl_status_t dnnl_get_primitive_cache_capacity(int *)
    dnnl_status_t dnnl_set_primitive_cache_capacity(int)

    dnnl_status_t dnnl_memory_desc_create_with_tag(
        md_t *, int ndim, const int64_t *shape, dnnl_data_type_t, dnnl_format_tag_t)
    dnnl_status_t dnnl_memory_desc_create_with_strides(
        md_t *, int ndim, const int64_t *shape, dnnl_data_type_t, const int64_t *strides)
    dnnl_status_t dnnl_memory_desc_clone(md_t *, const_md_t)
    dnnl_status_t dnnl_memory_desc_destroy(md_t)
    dnnl_status_t dnnl_memory_desc_query(const_md_t, int what, void *result)
    dnnl_status_t dnnl_memory_desc_get_blob(uint8_t *blob, size_t *size, const_md_t)
    int dnnl_memory_desc_equal(const_md_t, const_md_t)
    size_t dnnl_memory_desc_get_size(const_md_t)

    dnnl_status_t dnnl_primitive_attr_create(attr_t *)
    dnnl_status_t dnnl_primitive_attr_destroy(attr_t)
    dnnl_status_t dnnl_primitive_attr_set_scratchpad_mode(attr_t, int mode)
    dnnl_status_t dnnl_primitive_attr_set_fpmath_mode(attr_t, int mode)
    dnnl_status_t dnnl_primitive_attr_set_post_ops(attr_t, dnnl_post_ops_t)
    dnnl_status_t dnnl_primitive_attr_set_scales_mask(attr_t, int role, int mask)
    dnnl_status_t dnnl_primitive_attr_set_zero_points_mask(attr_t, int role, int mask)
    dnnl_status_t dnnl_post_ops_create(dnnl_post_ops_t *)
    dnnl_status_t dnnl_post_ops_destroy(dnnl_post_ops_t)
    dnnl_status_t dnnl_post_ops_append_sum(
        dnnl_post_ops_t, float scale, int32_t zero_point, dnnl_data_type_t)
    dnnl_status_t dnnl_post_ops_append_eltwise(
        dnnl_post_ops_t, dnnl_alg_kind_t, float alpha, float beta)

    dnnl_status_t dnnl_primitive_desc_destroy(pd_t)
    dnnl_status_t dnnl_primitive_desc_next_impl(pd_t)
    dnnl_status_t dnnl_primitive_desc_query(pd_t, int what, int index, void *result)
    const_md_t dnnl_primitive_desc_query_md(pd_t, int what, int index)
    dnnl_status_t dnnl_primitive_create(dnnl_primitive_t *, pd_t)
    dnnl_status_t dnnl_primitive_destroy(dnnl_primitive_t)

    dnnl_status_t dnnl_reorder_primitive_desc_create(
        pd_t *, md_t src, dnnl_engine_t, md_t dst, dnnl_engine_t, attr_t)
    dnnl_status_t dnnl_sum_primitive_desc_create(
        pd_t *, dnnl_engine_t, md_t dst, int count, const float *scales, const_md_t *src, attr_t)
    dnnl_status_t dnnl_concat_primitive_desc_create(
        pd_t *, dnnl_engine_t, md_t dst, int count, int axis, const_md_t *src, attr_t)
    dnnl_status_t dnnl_binary_primitive_desc_create(
        pd_t *, dnnl_engine_t, dnnl_alg_kind_t, md_t src0, md_t src1, md_t dst, attr_t)
    dnnl_status_t dnnl_matmul_primitive_desc_create(
        pd_t *, dnnl_engine_t, md_t src, md_t weights, md_t bias, md_t dst, attr_t)

    dnnl_status_t dnnl_convolution_forward_primitive_desc_create(
        pd_t *, dnnl_engine_t, dnnl_prop_kind_t, dnnl_alg_kind_t, md_t src, md_t weights, md_t bias,
        md_t dst, int64_t *strides, int64_t *gaps, int64_t *before, int64_t *after, attr_t)
    dnnl_status_t dnnl_deconvolution_forward_primitive_desc_create(
        pd_t *, dnnl_engine_t, dnnl_prop_kind_t, dnnl_alg_kind_t, md_t src, md_t weights, md_t bias,
        md_t dst, int64_t *strides, int64_t *gaps, int64_t *before, int64_t *after, attr_t)
    dnnl_status_t dnnl_pooling_forward_primitive_desc_create(
        pd_t *, dnnl_engine_t, dnnl_prop_kind_t, dnnl_alg_kind_t, md_t src, md_t dst,
        int64_t *strides, int64_t *kernel, int64_t *gaps, int64_t *before, int64_t *after, attr_t)
    dnnl_status_t dnnl_eltwise_forward_primitive_desc_create(
        pd_t *, dnnl_engine_t, dnnl_prop_kind_t, dnnl_alg_kind_t, md_t src, md_t dst,
        float alpha, float beta, attr_t)
    dnnl_status_t dnnl_prelu_forward_primitive_desc_create(
        pd_t *, dnnl_engine_t, dnnl_prop_kind_t, md_t src, md_t weights, md_t dst, attr_t)
    dnnl_status_t dnnl_softmax_forward_primitive_desc_create(
        pd_t *, dnnl_engine_t, dnnl_prop_kind_t, dnnl_alg_kind_t, md_t src, md_t dst, int axis,
        attr_t)
    dnnl_status_t dnnl_lrn_forward_primitive_desc_create(
        pd_t *, dnnl_engine_t, dnnl_prop_kind_t, dnnl_alg_kind_t, md_t src, md_t dst,
        int64_t size, float alpha, float beta, float k, attr_t)
    dnnl_status_t dnnl_batch_normalization_forward_primitive_desc_create(
        pd_t *, dnnl_engine_t, dnnl_prop_kind_t, md_t src, md_t dst, float eps, unsigned flags,
        attr_t)
    dnnl_status_t dnnl_group_normalization_forward_primitive_desc_create(
        pd_t *, dnnl_engine_t, dnnl_prop_kind_t, md_t src, md_t dst, int64_t groups, float eps,
        unsigned flags, attr_t)
    dnnl_status_t dnnl_layer_normalization_forward_primitive_desc_create(
        pd_t *, dnnl_engine_t, dnnl_prop_kind_t, md_t src, md_t dst, md_t statistics, float eps,
        unsigned flags, attr_t)
    dnnl_status_t dnnl_resampling_forward_primitive_desc_create(
        pd_t *, dnnl_engine_t, dnnl_prop_kind_t, dnnl_alg_kind_t, const float *factors, md_t src,
        md_t dst, attr_t)

    dnnl_status_t dnnl_convolution_backward_weights_primitive_desc_create(
        pd_t *, dnnl_engine_t, dnnl_alg_kind_t, md_t src, md_t diff_weights, md_t diff_bias,
        md_t diff_dst, int64_t *strides, int64_t *gaps, int64_t *before, int64_t *after, pd_t hint,
        attr_t)
    dnnl_status_t dnnl_pooling_backward_primitive_desc_create(
        pd_t *, dnnl_engine_t, dnnl_alg_kind_t, md_t diff_src, md_t diff_dst, int64_t *strides,
        int64_t *kernel, int64_t *gaps, int64_t *before, int64_t *after, pd_t hint, attr_t)
    dnnl_status_t dnnl_eltwise_backward_primitive_desc_create(
        pd_t *, dnnl_engine_t, dnnl_alg_kind_t, md_t diff_src, md_t diff_dst, md_t src,
        float alpha, float beta, pd_t hint, attr_t)
    dnnl_status_t dnnl_softmax_backward_primitive_desc_create(
        pd_t *, dnnl_engine_t, dnnl_alg_kind_t, md_t diff_src, md_t diff_dst, md_t dst, int axis,
        pd_t hint, attr_t)
    dnnl_status_t dnnl_lrn_backward_primitive_desc_create(
        pd_t *, dnnl_engine_t, dnnl_alg_kind_t, md_t diff_src, md_t diff_dst, md_t src,
        int64_t size, float alpha, float beta, float k, pd_t hint, attr_t)
    dnnl_status_t dnnl_batch_normalization_backward_primitive_desc_create(
        pd_t *, dnnl_engine_t, dnnl_prop_kind_t, md_t diff_src, md_t diff_dst, md_t src, float eps,
        unsigned flags, pd_t hint, attr_t)

cdef extern from "dnnl_debug.h" nogil:
    const char *dnnl_status2str(dnnl_status_t)
    const char *dnnl_fmt_tag2str(dnnl_format_tag_t)
    const char *dnnl_cpu_isa2str(int)
