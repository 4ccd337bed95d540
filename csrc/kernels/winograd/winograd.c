#include <dnnl.h>
#include <string.h>

#include "core/parallel.h"
#include "stages.h"

static int64_t pixel_bytes(const mx_winograd_filters *form) {
    return form->channels * (form->is_int8 ? 1 : WORD);
}

/* A worker's scratch is its products, its tiles, then a pixel of padding. */
static int64_t worker_bytes(const mx_winograd *conv) {
    const mx_winograd_filters *form = &conv->filters;
    return conv->block * (product_bytes(form) + tile_bytes(form)) +
           mx_round_up(pixel_bytes(form), LINE);
}

int64_t mx_winograd_scratch_bytes(const mx_winograd *conv) {
    return conv->workers * worker_bytes(conv);
}

typedef struct {
    const mx_winograd *conv;
    const mx_stages *stages;
    const char *input, *weights, *addend;
    const float *bias, *scales;
    char *result, *scratch;
    int64_t slices;
} job;

static void transform_input(const job *work, int64_t first, int64_t count, const char *padding,
                            char *tiles) {
    const mx_winograd *conv = work->conv;
    const int64_t pixel = pixel_bytes(&conv->filters), step = tile_bytes(&conv->filters);
    mx_corner at = mx_corner_of(&conv->tiling, first);
    for (; count--; tiles += step, at = mx_next_corner(&conv->tiling, at)) {
        const void *cells[MX_MOST_CELLS];
        if (conv->tiling.side == 4) /* a constant in each call */
            mx_tile_inputs(&conv->tiling, 4, at, work->input, pixel, padding, cells);
        else
            mx_tile_inputs(&conv->tiling, 2, at, work->input, pixel, padding, cells);
        work->stages->input(conv, cells, tiles);
    }
}

static void transform_result(const job *work, int64_t first, int64_t count, const mx_slice *slice,
                             const char *products) {
    const mx_winograd *conv = work->conv;
    const int64_t step = product_bytes(&conv->filters);
    mx_corner at = mx_corner_of(&conv->tiling, first);
    for (; count--; products += step, at = mx_next_corner(&conv->tiling, at))
        work->stages->result(conv, products, slice, mx_tile_result(&conv->tiling, at));
}

static mx_slice slice_from(const job *work, int64_t filter) {
    const int64_t offset = filter * (work->conv->stores_int8 ? 1 : WORD);
    return (mx_slice){
        .count = mx_smaller(SLICE, work->conv->filters.filters - filter),
        .bias = work->bias + filter,
        .scales = work->scales ? work->scales + filter : NULL,
        .addend = work->addend ? work->addend + offset : NULL,
        .result = work->result + offset,
    };
}

static int run_worker(const void *context, mx_tasks *tasks, int worker) {
    const job *work = context;
    const mx_winograd *conv = work->conv;
    const mx_winograd_filters *form = &conv->filters;
    char *products = work->scratch + worker * worker_bytes(conv);
    char *tiles = products + conv->block * product_bytes(form);
    char *padding = tiles + conv->block * tile_bytes(form);
    memset(padding, conv->zero, (size_t)pixel_bytes(form));

    for (int64_t task, transformed = -1; (task = mx_next_task(tasks, worker)) >= 0;) {
        const int64_t first = task / work->slices * conv->block, number = task % work->slices;
        const int64_t count = mx_smaller(conv->block, mx_tile_count(&conv->tiling) - first);
        const char *weights = work->weights + number * words_of(form) * product_bytes(form);
        const mx_slice slice = slice_from(work, number * SLICE);
        if (first != transformed) transform_input(work, transformed = first, count, padding, tiles);
        work->stages->multiply(form, tiles, count, weights, slice.count, products);
        transform_result(work, first, count, &slice, products);
    }
    return dnnl_success;
}

int mx_winograd_routine(const void *parameters, char *const *operands, int threads) {
    const mx_winograd *conv = parameters;
    job work = {.conv = conv, .stages = stages_for(&conv->filters)};
    if (!work.stages) return dnnl_unimplemented;
    work.input = *operands++;
    work.weights = *operands++;
    work.bias = (const float *)*operands++;
    work.scales = conv->filters.is_int8 ? (const float *)*operands++ : NULL;
    work.addend = conv->epilogue.has_addend ? *operands++ : NULL;
    work.result = *operands++;
    work.scratch = *operands;
    work.slices = mx_divide_up(conv->filters.filters, SLICE);
    const int64_t tasks = mx_divide_up(mx_tile_count(&conv->tiling), conv->block) * work.slices;
    return mx_share_tasks(threads, conv->workers, tasks, run_worker, &work);
}
