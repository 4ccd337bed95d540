# Declarations for csrc/, whose headers hold the documentation.

from libc.stdint cimport int32_t, int64_t

from .dnnl cimport const_md_t, dnnl_engine_t, dnnl_primitive_t, dnnl_status_t, pd_t

cdef extern from "core/layout.h" nogil:
    enum:
        MX_MAX_AXES
        MX_MAX_BLOCKS

    ctypedef struct mx_layout:
        int64_t itemsize
        int32_t ndim, nblocks
        int32_t block_axes[MX_MAX_BLOCKS]
        int32_t block_sizes[MX_MAX_BLOCKS]
        int64_t shape[MX_MAX_AXES]
        int64_t strides[MX_MAX_AXES]

    bint mx_layout_pack(mx_layout *, const int *order)
    void mx_layout_normalize(mx_layout *)
    void mx_layout_order(const mx_layout *, int *order)
    int64_t mx_layout_count(const mx_layout *)
    int64_t mx_layout_span(const mx_layout *)
    bint mx_layout_is_default(const mx_layout *)
    bint mx_layout_is_dense(const mx_layout *)
    bint mx_layout_is_nested(const mx_layout *)
    bint mx_layout_has_padding(const mx_layout *)
    void mx_layout_zero_padding(const mx_layout *, char *data)

cdef extern from "core/view.h" nogil:
    ctypedef struct mx_view:
        int ndim
        int64_t offset
        int64_t shape[MX_MAX_AXES]
        int64_t strides[MX_MAX_AXES]

    void mx_view_whole(mx_view *, int ndim, const int64_t *shape)
    int64_t mx_view_count(const mx_view *)
    void mx_view_slice(mx_view *, int axis, int64_t start, int64_t step, int64_t count)
    void mx_view_select(mx_view *, int axis, int64_t index)
    void mx_view_insert(mx_view *, int axis)
    void mx_view_transpose(mx_view *, const int *axes)
    bint mx_view_reshape(mx_view *, int ndim, const int64_t *shape)
    bint mx_view_describe(const mx_view *, const mx_layout *storage, mx_layout *, int64_t *offset)

cdef extern from "core/replay.h" nogil:
    ctypedef int (*mx_routine)(const void *parameters, char **operands, int threads)

    ctypedef struct mx_operand:
        int role, slot
        size_t offset
        const_md_t desc

    ctypedef struct mx_step:
        dnnl_primitive_t primitive
        mx_routine routine
        const void *parameters
        int threads, first_operand, operand_count

    ctypedef struct mx_program:
        int step_count, operand_count
        mx_step *steps
        mx_operand *operands
        bint flushes_denormals

    ctypedef struct mx_runner:
        pass

    dnnl_status_t mx_runner_create(const mx_program *, dnnl_engine_t, mx_runner **)
    void mx_runner_destroy(mx_runner *)
    dnnl_status_t mx_replay(mx_runner *, char **slots, int *next, double patience, double *seconds)

cdef extern from "core/cpu.h" nogil:
    enum:
        MX_PORTABLE, MX_AVX2, MX_AVX512

    int64_t mx_cache_bytes(int level)

cdef extern from "core/epilogue.h" nogil:
    ctypedef struct mx_clamp:
        bint applies
        float slope, low, high

    ctypedef struct mx_affine:
        float scale, shift

    enum:
        MX_ELU, MX_GELU, MX_GELU_TANH, MX_HARD_SIGMOID, MX_HARD_SWISH, MX_MISH, MX_SIGMOID
        MX_SWISH, MX_TANH

    ctypedef struct mx_activation:
        int function
        float alpha, beta

    ctypedef struct mx_epilogue:
        mx_activation activation
        bint has_addend
        mx_clamp before_addend, after_addend
        mx_affine addend_affine, output

cdef extern from "core/jit.h" nogil:
    dnnl_status_t mx_create_primitive(dnnl_primitive_t *, pd_t, int threads, bint is_isolated)

cdef extern from "kernels/copy/strided_copy.h" nogil:
    void mx_copy_to_dense(const mx_view *, const mx_layout *storage, const char *data,
                          char *dense)
    void mx_copy_from_dense(const mx_view *, const mx_layout *storage, char *data,
                            const char *dense)
    int mx_copy_to_dense_routine(const void *, char **, int)
    int mx_copy_from_dense_routine(const void *, char **, int)
    int mx_zero_padding_routine(const void *, char **, int)

cdef extern from "kernels/resample/coordinates.h" nogil:
    ctypedef struct mx_coordinates:
        double shift, numerator, denominator, offset

cdef extern from "kernels/copy/remap.h" nogil:
    enum:
        MX_RUN_LINEAR, MX_RUN_SPARSE, MX_RUN_ROUNDED, MX_RUN_LISTED

    ctypedef struct mx_run:
        int kind
        int64_t length, start, step, divisor
        mx_coordinates coordinates
        float bias
        bint rounds_up
        const int64_t *list

    ctypedef struct mx_remap_axis:
        int64_t length, period, source_size, source_stride
        const mx_run *runs
        int run_count

    ctypedef struct mx_remap:
        int ndim
        int64_t chunk, itemsize
        mx_remap_axis axes[MX_MAX_AXES]
        const char *fill

    int mx_remap_routine(const void *, char **, int)

cdef extern from "kernels/quantize/quantize.h" nogil:
    ctypedef struct mx_qparams:
        float scale
        int zero
        bint is_signed

    ctypedef struct mx_quantize:
        int64_t count
        bint from_int8
        mx_qparams source, target

    int mx_quantize_routine(const void *, char **, int)

cdef extern from "core/pool.h" nogil:
    enum:
        MX_POOL_ALIGNMENT

    ctypedef struct mx_pool:
        size_t limit, headroom, idle_bytes
        bint poisons

    void *mx_pool_take(mx_pool *, size_t size)
    void mx_pool_give(mx_pool *, void *buffer, size_t size)
    void mx_pool_clear(mx_pool *)
    void mx_trim_heap()
    bint mx_pool_make_room(mx_pool *)

cdef extern from "core/openmp.h" nogil:
    enum:
        MX_OMP_PAUSE_SOFT

    bint mx_openmp_is_llvm()
    bint omp_in_parallel()
    int omp_get_max_active_levels()
    int omp_get_max_threads()
    int omp_get_num_procs()
    int omp_get_thread_limit()
    void omp_set_num_threads(int)
    int omp_pause_resource_all(int)
