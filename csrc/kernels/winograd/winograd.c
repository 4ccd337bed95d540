#include <dnnl.h>
#include <string.h>

#include "core/parallel.h"
#include "stages.h"

static int64_t pixel_bytes(const mx_winograd_filters *form) {
    return form->channels * (form->is_int8 ? 1 : WORD);
}

int64_t mx_winograd_tile_bytes(const mx_winograd_filters *form) {
    return mx_winograd_panel(form) / SLICE * product_bytes(form) + tile_bytes(form);
}

/* A worker's scratch is its tiles, its products, then a pixel of padding. */
static int64_t worker_bytes(const mx_winograd *conv) {
    const mx_winograd_filters *form = &conv->filters;
    return conv->block * mx_winograd_tile_bytes(form) + mx_round_up(pixel_bytes(form), LINE);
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
    int64_t tiles, panels;
} job;

/* The pixels that one segment reads, whose first tap is (z, y, x), or `padding` for those outside.
 */
static inline void list_cells(int rows, const job *work, const mx_corner *at, int64_t z, int64_t y,
                              int64_t x, const char *padding, const void **restrict cells) {
    const mx_window_axis *axes = work->conv->axes, down = axes[2], across = axes[3];
    const int64_t itemsize = work->conv->filters.is_int8 ? 1 : WORD;
    const int64_t plane = mx_cell(&axes[1], at->position[1], z);
    const int64_t start = at->position[0] * axes[0].input_stride + plane * axes[1].input_stride;
    for (int row = 0; row < cell_rows(rows); row++) {
        const int64_t line = mx_cell(&down, at->position[2], y + row);
        const bool is_inside = mx_is_inside(&axes[1], plane) && mx_is_inside(&down, line);
        for (int column = 0; column < cell_columns(rows); column++) {
            const int64_t cell = mx_cell(&across, at->position[3], x + column);
            const int64_t offset = start + line * down.input_stride + cell * across.input_stride;
            *cells++ = is_inside && mx_is_inside(&across, cell) ? work->input + offset * itemsize
                                                                : padding;
        }
    }
}

static void transform_input(const job *work, mx_corner at, int64_t count, const char *padding,
                            char *tiles) {
    const mx_winograd *conv = work->conv;
    const mx_winograd_filters *form = &conv->filters;
    const int64_t cell_step = cell_bytes(form), tile_step = tile_bytes(form);
    for (; count--; tiles += tile_step, mx_next_corner(conv, &at)) {
        char *target = tiles;
        for (int64_t z = 0; z < form->kernel[0]; z++) {
            for (int64_t y = 0; y < form->kernel[1]; y += tap_rows(form->rows)) {
                for (int64_t x = 0; x < form->kernel[2];
                     x += tap_columns(form->rows, form->columns)) {
                    const void *cells[MOST_CELLS];
                    if (form->rows == 4) /* a constant in each call */
                        list_cells(4, work, &at, z, y, x, padding, cells);
                    else if (form->rows == 2)
                        list_cells(2, work, &at, z, y, x, padding, cells);
                    else
                        list_cells(1, work, &at, z, y, x, padding, cells);
                    work->stages->input(conv, cells, target, cell_step);
                    target += pixel_bytes(form);
                }
            }
        }
    }
}

static void transform_result(const job *work, mx_corner at, int64_t count, const mx_slice *slice,
                             const char *products) {
    const mx_winograd *conv = work->conv;
    const int64_t step = product_bytes(&conv->filters);
    for (; count--; products += step, mx_next_corner(conv, &at)) {
        const mx_patch patch = mx_patch_of(conv, &at);
        work->stages->result(conv, products, slice, &patch);
    }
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
    char *tiles = work->scratch + worker * worker_bytes(conv);
    char *products = tiles + conv->block * tile_bytes(form);
    char *padding = tiles + conv->block * mx_winograd_tile_bytes(form);
    const int64_t width = mx_winograd_panel(form);
    memset(padding, conv->zero, (size_t)pixel_bytes(form));

    mx_corner corner = {{0}, {0}};
    for (int64_t task, transformed = -1; (task = mx_next_task(tasks, worker)) >= 0;) {
        const int64_t first = task / work->panels * conv->block,
                      filter = task % work->panels * width;
        const int64_t count = mx_smaller(conv->block, work->tiles - first);
        const int64_t filters = mx_smaller(width, form->filters - filter);
        const char *weights = work->weights + filter / SLICE * words_of(form) * product_bytes(form);
        if (first != transformed) {
            corner = mx_corner_of(conv, transformed = first);
            transform_input(work, corner, count, padding, tiles);
        }
        work->stages->multiply(form, tiles, count, weights, filters, products);
        for (int64_t i = 0; i * SLICE < filters; i++) {
            const mx_slice slice = slice_from(work, filter + i * SLICE);
            transform_result(work, corner, count, &slice,
                             products + i * count * product_bytes(form));
        }
    }
    return dnnl_success;
}

int mx_winograd_routine(const void *parameters, char *const *operands, int threads) {
    const mx_winograd *conv = parameters;
    job work = {.conv = conv, .stages = stages_for(&conv->filters)};
    if (!work.stages->input) return dnnl_unimplemented;
    work.input = *operands++;
    work.weights = *operands++;
    work.bias = (const float *)*operands++;
    work.scales = conv->filters.is_int8 ? (const float *)*operands++ : NULL;
    work.addend = conv->epilogue.has_addend ? *operands++ : NULL;
    work.result = *operands++;
    work.scratch = *operands;
    work.tiles = mx_tile_count(conv);
    work.panels = mx_divide_up(conv->filters.filters, mx_winograd_panel(&conv->filters));
    const int64_t tasks = mx_divide_up(work.tiles, conv->block) * work.panels;
    return mx_share_tasks(threads, conv->workers, tasks, run_worker, &work);
}
