#include "winograd_int8.h"

#include <string.h>

#include "parallel.h"

enum { CELLS = MX_MOST_CELLS, SLICE = MX_INT8_SLICE, LINE = 64, WIDEST_VECTOR = 32 };

/* A pair of channels for each filter of a slice. */
typedef int16_t pairs __attribute__((vector_size(2 * SLICE * sizeof(int16_t))));

static int64_t pair_count(const mx_int8_filters *form) { return mx_divide_up(form->channels, 2); }

static void spread_filter(const pairs *g, pairs *u, int step) {
    u[0] = 15 * g[0];
    u[step] = -5 * (g[0] + g[1] + g[2]);
    u[2 * step] = 5 * (g[0] - g[1] + g[2]);
    u[3 * step] = g[0] + 2 * g[1] + 4 * g[2];
    u[4 * step] = -4 * g[0] + 2 * g[1] - g[2];
    u[5 * step] = 15 * g[2];
}

typedef struct {
    const mx_int8_filters *form;
    const int8_t *source;
    char *target;
} filters_job;

static void transform_filters(const void *context, int64_t begin, int64_t end) {
    const filters_job *job = context;
    const mx_int8_filters *form = job->form;
    const int64_t depth = pair_count(form);
    for (int64_t row = begin; row < end; row++) {
        const int64_t slice = row / depth, pair = row % depth;
        pairs taps[3][3] = {0}, half[6][3], whole[6][6];
        for (int lane = 0; lane < 2 * SLICE; lane++) {
            int64_t filter = slice * SLICE + lane / 2, channel = 2 * pair + lane % 2;
            if (filter >= form->filters || channel >= form->channels) continue;
            const int8_t *kernel =
                job->source + filter * form->filter_stride + channel * form->channel_stride;
            for (int y = 0; y < 3; y++)
                for (int x = 0; x < 3; x++)
                    taps[x][y][lane] = kernel[y * form->row_stride + x * form->column_stride];
        }
        for (int x = 0; x < 3; x++) spread_filter(taps[x], &half[0][0] + x, 3);
        for (int y = 0; y < 6; y++) spread_filter(half[y], whole[y], 1);
        for (int cell = 0; cell < CELLS; cell++)
            memcpy(job->target + ((slice * CELLS + cell) * depth + pair) * sizeof(pairs),
                   &whole[cell / 6][cell % 6], sizeof(pairs));
    }
}

int mx_winograd_int8_filters_routine(const void *parameters, char *const *operands, int threads) {
    const mx_int8_filters *form = parameters;
    filters_job job = {form, (const int8_t *)operands[0], operands[1]};
    int64_t rows = mx_divide_up(form->filters, SLICE) * pair_count(form);
    mx_parallel(threads, rows, transform_filters, &job);
    return dnnl_success;
}

static int64_t depth_of(const mx_winograd_int8 *conv) {
    return mx_divide_up(conv->filters.channels, WIDEST_VECTOR) * WIDEST_VECTOR;
}

/* The extra cache line keeps the tiles' cells from all falling in one set of the cache. */
static int64_t tile_stride(const mx_winograd_int8 *conv) {
    return CELLS * depth_of(conv) + LINE / sizeof(int16_t);
}

/* A worker's scratch is its products, its tiles, then a pixel of padding. */
static int64_t worker_bytes(const mx_winograd_int8 *conv) {
    int64_t each = CELLS * SLICE * sizeof(uint32_t) + tile_stride(conv) * sizeof(int16_t);
    return conv->block * each + mx_divide_up(conv->filters.channels, LINE) * LINE;
}

int64_t mx_winograd_int8_scratch_bytes(const mx_winograd_int8 *conv) {
    return conv->workers * worker_bytes(conv);
}

typedef struct {
    const mx_winograd_int8 *conv;
    const mx_int8_stages *stages;
    const uint8_t *input;
    const int16_t *weights;
    const float *scales, *bias;
    const char *addend;
    char *result, *scratch;
    int64_t slices;
} job;

static void transform_input(const job *work, int64_t first, int64_t count, const uint8_t *padding,
                            int16_t *tiles) {
    const mx_winograd_int8 *conv = work->conv;
    mx_corner at = mx_corner_of(&conv->tiling, first);
    for (int64_t tile = 0; tile < count; tile++, at = mx_next_corner(&conv->tiling, at)) {
        const void *cells[CELLS];
        mx_tile_inputs(&conv->tiling, 4, at, work->input, conv->filters.channels, padding, cells);
        work->stages->input(conv, cells, depth_of(conv), tiles + tile * tile_stride(conv));
    }
}

static void transform_result(const job *work, int64_t first, int64_t count, int64_t filter,
                             const uint32_t *products) {
    const mx_winograd_int8 *conv = work->conv;
    const int64_t offset = filter * (conv->stores_bytes ? 1 : sizeof(float));
    const mx_int8_slice slice = {
        .count = mx_smaller(SLICE, conv->filters.filters - filter),
        .scales = work->scales + filter,
        .bias = work->bias + filter,
        .addend = work->addend ? work->addend + offset : NULL,
        .result = work->result + offset,
    };
    mx_corner at = mx_corner_of(&conv->tiling, first);
    for (int64_t tile = 0; tile < count; tile++, at = mx_next_corner(&conv->tiling, at))
        work->stages->result(conv, products + tile * CELLS * SLICE, &slice,
                             mx_tile_result(&conv->tiling, at));
}

static int run_worker(const void *context, mx_tasks *tasks, int worker) {
    const job *work = context;
    const mx_winograd_int8 *conv = work->conv;
    const int64_t stride = tile_stride(conv), depth = pair_count(&conv->filters);
    uint32_t *products = (uint32_t *)(work->scratch + worker * worker_bytes(conv));
    int16_t *tiles = (int16_t *)(products + conv->block * CELLS * SLICE);
    uint8_t *padding = (uint8_t *)(tiles + conv->block * stride);
    memset(padding, conv->zero, (size_t)conv->filters.channels);

    for (int64_t task, transformed = -1; (task = mx_next_task(tasks, worker)) >= 0;) {
        const int64_t first = task / work->slices * conv->block, number = task % work->slices;
        const int64_t count = mx_smaller(conv->block, mx_tile_count(&conv->tiling) - first);
        if (first != transformed) transform_input(work, transformed = first, count, padding, tiles);

        const int16_t *weights = work->weights + number * CELLS * depth * 2 * SLICE;
        work->stages->multiply(tiles, count, stride, depth_of(conv), weights, depth, products);
        transform_result(work, first, count, number * SLICE, products);
    }
    return dnnl_success;
}

int mx_winograd_int8_routine(const void *parameters, char *const *operands, int threads) {
    const mx_winograd_int8 *conv = parameters;
    char *const *written = operands + 4 + conv->has_addend;
    job work = {
        .conv = conv,
        .input = (const uint8_t *)operands[0],
        .weights = (const int16_t *)operands[1],
        .scales = (const float *)operands[2],
        .bias = (const float *)operands[3],
        .addend = conv->has_addend ? operands[4] : NULL,
        .result = written[0],
        .scratch = written[1],
        .slices = mx_divide_up(conv->filters.filters, SLICE),
    };
#ifdef __x86_64__
    work.stages = conv->instructions == MX_AVX512 ? &mx_int8_avx512 : &mx_int8_avx2;
#endif
    if (!work.stages) return dnnl_unimplemented;
    int64_t tasks = mx_divide_up(mx_tile_count(&conv->tiling), conv->block) * work.slices;
    return mx_share_tasks(threads, conv->workers, tasks, run_worker, &work);
}
