#include "winograd.h"

#include <string.h>

#include "parallel.h"

enum { TILES, WEIGHTS, PRODUCTS, SCRATCHPAD, MATMUL_OPERANDS };

static const mx_winograd_transforms *transforms_for(const mx_winograd_filters *form) {
#ifdef __x86_64__
    if (form->instructions == MX_AVX512) return &mx_winograd_avx512;
    if (form->instructions == MX_AVX2) return &mx_winograd_avx2;
#endif
    (void)form;
    return &mx_winograd_portable;
}

static int64_t positions(const mx_winograd_filters *form) {
    return (form->tile + 2) * (form->tile + 2);
}
static int64_t slice_size(const mx_winograd_filters *form) {
    return positions(form) * form->depth * form->slice;
}

typedef struct {
    const mx_winograd_filters *form;
    const float *source;
    float *target;
} filters_job;

static void transform_filters(const void *context, int64_t begin, int64_t end) {
    const filters_job *job = context;
    const mx_winograd_filters *form = job->form;
    for (int64_t row = begin; row < end; row++) {
        int64_t slice = row / form->depth, channel = row % form->depth, first = slice * form->slice;
        int64_t count =
            channel < form->channels ? mx_smaller(form->slice, form->filters - first) : 0;
        float taps[9][MX_WINOGRAD_SLICE];
        if (count < form->slice) memset(taps, 0, sizeof taps);
        for (int64_t filter = 0; filter < count; filter++) {
            const float *kernel = job->source + form->origin + channel * form->channel_stride +
                                  (first + filter) * form->filter_stride;
            for (int y = 0; y < 3; y++)
                for (int x = 0; x < 3; x++)
                    taps[3 * y + x][filter] =
                        kernel[y * form->row_stride + x * form->column_stride];
        }
        float *target = job->target + slice * slice_size(form) + channel * form->slice;
        transforms_for(form)->filters(form, taps[0], target);
    }
}

int mx_winograd_filters_routine(const void *parameters, char *const *operands, int threads) {
    const mx_winograd_filters *form = parameters;
    int64_t rows = mx_divide_up(form->filters, form->slice) * form->depth;
    filters_job job = {form, (const float *)operands[0], (float *)operands[1]};
    mx_parallel(threads, rows, transform_filters, &job);
    return dnnl_success;
}

/* A worker's scratch is a pixel of zeros, its tiles, its products, then oneDNN's scratchpad. */
static int64_t worker_floats(const mx_winograd *conv) {
    const mx_winograd_filters *form = &conv->filters;
    int64_t bytes = conv->scratchpad ? (int64_t)dnnl_memory_desc_get_size(conv->scratchpad) : 0;
    int64_t vectors = mx_divide_up(bytes, MX_WINOGRAD_LANES * sizeof(float));
    return form->depth + positions(form) * conv->block * (form->depth + form->slice) +
           vectors * MX_WINOGRAD_LANES;
}

int64_t mx_winograd_scratch_bytes(const mx_winograd *conv) {
    return conv->workers * worker_floats(conv) * (int64_t)sizeof(float);
}

typedef struct {
    const mx_winograd *conv;
    const float *input, *weights, *bias, *addend;
    float *result, *scratch;
    int64_t slices;
} job;

static void transform_input(const job *work, int64_t first, const float *zeros, float *tiles) {
    const mx_winograd *conv = work->conv;
    const mx_winograd_filters *form = &conv->filters;
    mx_corner at = mx_corner_of(&conv->tiling, first);
    for (int64_t tile = 0; tile < conv->block; tile++, at = mx_next_corner(&conv->tiling, at)) {
        const void *cells[MX_MOST_CELLS];
        mx_tile_inputs(&conv->tiling, form->tile, at, work->input,
                       form->channels * (int64_t)sizeof(float), zeros, cells);
        transforms_for(form)->input(conv, cells, tiles + tile * form->depth);
    }
}

static void transform_result(const job *work, int64_t first, int64_t filter,
                             const float *products) {
    const mx_winograd *conv = work->conv;
    const mx_winograd_filters *form = &conv->filters;
    const int64_t count = mx_smaller(conv->block, mx_tile_count(&conv->tiling) - first);
    mx_corner at = mx_corner_of(&conv->tiling, first);
    for (int64_t tile = 0; tile < count; tile++, at = mx_next_corner(&conv->tiling, at))
        transforms_for(form)->result(conv, products + tile * form->slice,
                                     mx_smaller(form->slice, form->filters - filter),
                                     work->bias + filter, mx_tile_result(&conv->tiling, at),
                                     work->addend ? work->addend + filter : NULL,
                                     work->result + filter);
}

static int run_worker(const void *context, mx_tasks *tasks, int worker) {
    const job *work = context;
    const mx_winograd *conv = work->conv;
    const mx_winograd_filters *form = &conv->filters;
    float *zeros = work->scratch + worker * worker_floats(conv), *tiles = zeros + form->depth;
    float *products = tiles + positions(form) * conv->block * form->depth;
    float *scratchpad = products + positions(form) * conv->block * form->slice;
    memset(zeros, 0, (size_t)form->depth * sizeof(float));

    dnnl_exec_arg_t arguments[] = {{DNNL_ARG_SRC, NULL}, {DNNL_ARG_WEIGHTS, NULL},
                                   {DNNL_ARG_DST, NULL}, {DNNL_ARG_SCRATCHPAD, NULL}};
    const_dnnl_memory_desc_t descs[] = {conv->tiles, conv->weights, conv->products,
                                        conv->scratchpad};
    void *addresses[] = {tiles, DNNL_MEMORY_NONE, products, scratchpad};
    int count = conv->scratchpad ? MATMUL_OPERANDS : SCRATCHPAD;
    dnnl_stream_t stream = NULL;
    dnnl_status_t status = dnnl_stream_create(&stream, conv->engine, dnnl_stream_default_flags);
    for (int i = 0; i < count && status == dnnl_success; i++)
        status = dnnl_memory_create(&arguments[i].memory, descs[i], conv->engine, addresses[i]);

    int64_t transformed = -1;
    for (int64_t task; status == dnnl_success && (task = mx_next_task(tasks, worker)) >= 0;) {
        int64_t first = task / work->slices * conv->block, slice = task % work->slices;
        if (first != transformed) transform_input(work, transformed = first, zeros, tiles);
        void *weights = (void *)(work->weights + slice * slice_size(form));
        status = dnnl_memory_set_data_handle(arguments[WEIGHTS].memory, weights);
        if (status == dnnl_success)
            status = dnnl_primitive_execute(conv->matmul, stream, count, arguments);
        if (status == dnnl_success) transform_result(work, first, slice * form->slice, products);
    }

    for (int i = 0; i < count; i++)
        if (arguments[i].memory) dnnl_memory_destroy(arguments[i].memory);
    if (stream) dnnl_stream_destroy(stream);
    return (int)status;
}

int mx_winograd_routine(const void *parameters, char *const *operands, int threads) {
    const mx_winograd *conv = parameters;
    char *const *written = operands + 3 + conv->has_addend;
    job work = {
        .conv = conv,
        .input = (const float *)operands[0],
        .weights = (const float *)operands[1],
        .bias = (const float *)operands[2],
        .addend = conv->has_addend ? (const float *)operands[3] : NULL,
        .result = (float *)written[0],
        .scratch = (float *)written[1],
        .slices = mx_divide_up(conv->filters.filters, conv->filters.slice),
    };
    int64_t tasks = mx_divide_up(mx_tile_count(&conv->tiling), conv->block) * work.slices;
    return mx_share_tasks(threads, conv->workers, tasks, run_worker, &work);
}
