#include <dnnl.h>
#include <string.h>

#include "core/counting.h"
#include "core/parallel.h"
#include "strips.h"

enum { AXES = MX_GEMM_AXES, ROWS = MX_GEMM_ROWS, LINE = 64 };
enum {
    MOST_BLOCK_TILES = 36,
    FEWEST_TILES = 4, /* in a block, to repay reading the weights for it */
    MOST_BLOCK_RUNS = 1024,
    TASK_PRODUCTS = 1 << 18, /* enough to repay claiming a task */
    TASKS_FOR_A_WORKER = 4,  /* so that a slower core can be helped */
};

static const mx_window_axis NO_AXIS = {1, 1, 1, 1, 1, 0, 0, 0, 0};

static bool is_pointwise(const mx_window_axis *axis) {
    return axis->kernel == 1 && axis->stride == 1 && !axis->before && axis->size == axis->positions;
}

static bool results_continue(const mx_window_axis *outer, const mx_window_axis *inner) {
    return outer->result_stride == inner->positions * inner->result_stride &&
           outer->addend_stride == inner->positions * inner->addend_stride;
}

static void merge_axes(mx_gemm *gemm) {
    mx_window_axis *axes = gemm->axes, *inner = axes + AXES;
    gemm->straddles_lines = true;
    for (int i = AXES - 1; i >= 0; i--) {
        const mx_window_axis axis = axes[i];
        if (is_pointwise(&axis) && axis.size == 1) continue;
        const bool continues = inner == axes + AXES || results_continue(&axis, inner);
        gemm->straddles_lines &= continues;
        if (inner < axes + AXES && continues && is_pointwise(&axis) && is_pointwise(inner) &&
            axis.input_stride == inner->size * inner->input_stride)
            inner->size = inner->positions *= axis.size;
        else
            *--inner = axis;
    }
    while (inner > axes) *--inner = NO_AXIS;
}

static int64_t most_tiles(const mx_gemm *gemm) {
    const int64_t lines =
        gemm->straddles_lines ? 0 : gemm->block / gemm->axes[AXES - 1].positions + 2;
    return mx_divide_up(gemm->block, ROWS) + lines;
}

/* Gives the bytes of all parts. They are only counted if `scratch` is NULL. */
static int64_t divide_scratch(const mx_gemm *gemm, char *scratch, mx_gemm_block *parts) {
    const mx_gemm_weights *form = &gemm->weights;
    const int64_t word = sizeof(float), zeros = gemm->block * form->width * word;
    const int64_t channels = form->channels + (form->groups - 1) * gemm->input_group_stride;
    const int64_t scaled_rows = zeros + mx_round_up(channels * word, LINE);
    const int64_t strips =
        scaled_rows + (form->product != MX_FLOATS) * gemm->block * mx_scaled_stride(form) * word;
    const int64_t runs = strips + most_tiles(gemm) * (int64_t)sizeof(mx_gemm_strip);
    if (scratch)
        *parts = (mx_gemm_block){(float *)scratch,
                                 (float *)(scratch + zeros),
                                 (float *)(scratch + scaled_rows),
                                 (mx_gemm_strip *)(scratch + strips),
                                 (mx_gemm_run *)(scratch + runs),
                                 0,
                                 0};
    return mx_round_up(runs + most_tiles(gemm) * form->taps * (int64_t)sizeof(mx_gemm_run), LINE);
}

void mx_gemm_prepare(mx_gemm *gemm, int64_t cache_bytes) {
    const mx_gemm_weights *form = &gemm->weights;
    merge_axes(gemm);
    gemm->rows = 1;
    for (int i = 0; i < AXES; i++) gemm->rows *= gemm->axes[i].positions;

    const int64_t panels = form->groups * form->panels, tiles = mx_divide_up(gemm->rows, ROWS);
    const int64_t weights = form->groups * form->group_words;
    const bool are_cached = weights * (int64_t)sizeof(float) <= cache_bytes / 4;
    /* What is shared out is read by one core, and the rest by all. */
    gemm->shares_rows = panels < gemm->workers || 2 * gemm->rows > form->groups * form->filters;

    int64_t most = mx_larger(mx_smaller(MOST_BLOCK_TILES, MOST_BLOCK_RUNS / form->taps), 1);
    if (are_cached) most = mx_smaller(most, mx_larger(TASK_PRODUCTS / (ROWS * weights), 8));
    if (form->product != MX_FLOATS) {
        /* A worker scales a block when it comes to it, so it is best if only one does, and once. */
        const int64_t room = form->product == MX_PAIRED ? cache_bytes : cache_bytes / 3;
        const int64_t fitting = room / (ROWS * form->words * (int64_t)sizeof(float));
        most = mx_smaller(most, mx_larger(fitting, FEWEST_TILES));
        gemm->shares_rows |= tiles > most || tiles >= FEWEST_TILES * gemm->workers;
    }
    int64_t blocks = mx_divide_up(tiles, most);
    if (gemm->shares_rows) blocks = mx_round_up(blocks, gemm->workers);
    if (gemm->workers > 1 && (gemm->shares_rows || form->product == MX_FLOATS))
        blocks = mx_larger(
            blocks, mx_smaller(TASKS_FOR_A_WORKER * gemm->workers / panels, tiles / FEWEST_TILES));
    gemm->block = mx_divide_up(tiles, blocks) * ROWS;
    const int64_t panel_products = gemm->block * form->width * form->taps * form->channels;
    gemm->task_panels = mx_smaller(mx_divide_up(TASK_PRODUCTS, panel_products),
                                   gemm->shares_rows ? panels : panels / gemm->workers);
    gemm->worker_bytes = divide_scratch(gemm, NULL, NULL);
}

static const float *weights_of(const mx_gemm_weights *form, const float *packed, int64_t panel) {
    return packed + panel / form->panels * form->group_words +
           panel % form->panels * form->width * form->words;
}

/* `following` is the panel that is likely to come next. */
static void multiply_panel(const mx_gemm *gemm, const mx_gemm_operands *operands,
                           const mx_gemm_block *space, int64_t number, int64_t following) {
    const mx_gemm_weights *form = &gemm->weights;
    const int64_t group = number / form->panels, filter = number % form->panels * form->width;
    const int64_t offset = group / gemm->inner_groups * gemm->group_strides[0] +
                           group % gemm->inner_groups * gemm->group_strides[1] + filter;
    mx_gemm_panel panel = {
        .gemm = gemm,
        .bias = operands->bias ? operands->bias + group * form->filters + filter : NULL,
        .addend = operands->addend ? operands->addend + offset : NULL,
        .result = operands->result + offset,
        .filters = mx_smaller(form->width, form->filters - filter),
        .scaled_rows = space->scaled_rows,
        .scaled_stride = mx_scaled_stride(form),
        .partial_sums = space->partial_sums,
        .tiles = space->tiles,
        .limits = mx_last_clamp(&gemm->epilogue),
    };
    const int64_t width = mx_round_up(panel.filters, mx_lanes(form->instructions));
    const float *weights = weights_of(form, operands->weights, number);
    for (int64_t channel = 0; channel < form->channels; channel += form->chunk) {
        panel.product = form->product, panel.weights = weights;
        /* A chunk that cannot be paired holds plain weights after its header. */
        if (form->product == MX_PAIRED && isnan(weights[MX_PAIRED_CORRECTION * width]))
            panel.product = MX_FLOATS, panel.weights += MX_PAIRED_HEADER * width;
        panel.first_channel = group * gemm->input_group_stride + channel;
        panel.channels = mx_smaller(form->chunk, form->channels - channel);
        panel.is_first = channel == 0, panel.is_last = channel + form->chunk >= form->channels;
        panel.stores_results = panel.is_last && mx_is_simple(&gemm->epilogue);
        panel.next_weights = !panel.is_last ? weights + mx_chunk_words(form, form->chunk) * width
                             : following != number ? weights_of(form, operands->weights, following)
                                                   : NULL;
        MX_CHOOSE(mx_gemm_multiply, form->instructions)(&panel, space->strips, space->strip_count);
        weights = panel.next_weights;
        if (form->product != MX_FLOATS) panel.scaled_rows += mx_chunk_words(form, panel.channels);
    }
}

static mx_gemm_block block_in(const mx_gemm *gemm, char *scratch) {
    mx_gemm_block space;
    divide_scratch(gemm, scratch, &space);
    memset(space.zeros, 0, (size_t)((char *)space.scaled_rows - (char *)space.zeros));
    return space;
}

void mx_gemm_rows(const mx_gemm *gemm, const mx_gemm_operands *operands, int64_t first,
                  int64_t count, char *scratch) {
    const int64_t panels = gemm->weights.groups * gemm->weights.panels;
    mx_gemm_block space = block_in(gemm, scratch);
    for (const int64_t end = first + count; first < end; first += gemm->block) {
        mx_gemm_find_rows(gemm, operands->input, first, mx_smaller(gemm->block, end - first),
                          &space);
        for (int64_t panel = 0; panel < panels; panel++)
            multiply_panel(gemm, operands, &space, panel, (panel + 1) % panels);
    }
}

typedef struct {
    const mx_gemm *gemm;
    mx_gemm_operands operands;
    char *scratch;
    int64_t blocks, sets; /* of rows, and of panels */
} job;

static int run_worker(const void *context, mx_tasks *tasks, int worker) {
    const job *work = context;
    const mx_gemm *gemm = work->gemm;
    const int64_t panels = gemm->weights.groups * gemm->weights.panels;
    mx_gemm_block space = block_in(gemm, work->scratch + worker * gemm->worker_bytes);
    for (int64_t task, listed = -1; (task = mx_next_task(tasks, worker)) >= 0;) {
        const int64_t block = gemm->shares_rows ? task / work->sets : task % work->blocks;
        const int64_t set = gemm->shares_rows ? task % work->sets : task / work->blocks;
        const int64_t first = block * gemm->block,
                      end = mx_smaller((set + 1) * gemm->task_panels, panels);
        if (block != listed)
            mx_gemm_find_rows(gemm, work->operands.input, first,
                              mx_smaller(gemm->block, gemm->rows - first), &space);
        listed = block;
        for (int64_t panel = set * gemm->task_panels; panel < end; panel++)
            multiply_panel(gemm, &work->operands, &space, panel, (panel + 1) % panels);
    }
    return dnnl_success;
}

int mx_gemm_routine(const void *parameters, char *const *operands, int threads) {
    const mx_gemm *gemm = parameters;
    job work = {.gemm = gemm};
    work.operands.input = (const float *)*operands++;
    work.operands.weights = (const float *)*operands++;
    work.operands.bias = gemm->has_bias ? (const float *)*operands++ : NULL;
    work.operands.addend = gemm->epilogue.has_addend ? (const float *)*operands++ : NULL;
    work.operands.result = (float *)*operands++;
    work.scratch = *operands;
    work.blocks = mx_divide_up(gemm->rows, gemm->block);
    work.sets = mx_divide_up(gemm->weights.groups * gemm->weights.panels, gemm->task_panels);
    return mx_share_tasks(threads, gemm->workers, work.blocks * work.sets, run_worker, &work);
}
