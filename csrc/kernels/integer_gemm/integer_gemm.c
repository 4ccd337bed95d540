/* A task is one block of a group's rows with one slice of its filters. */
#include <string.h>

#include "core/counting.h"
#include "core/parallel.h"
#include "tile.h"

enum { LINE = 64, SIGN = 128 };

static const mx_integer_variant *variant_of(const mx_integer_weights *form) {
    return MX_CHOOSE(mx_integer, form->instructions);
}

static int64_t words_of(const mx_integer_weights *form) {
    return mx_divide_up(form->depth * variant_of(form)->element_bytes, MX_WORD);
}

static int64_t slices_of(const mx_integer_weights *form) {
    return mx_divide_up(form->filters, variant_of(form)->slice_filters);
}

static int64_t slice_words(const mx_integer_weights *form) {
    return (MX_SLICE_HEADER + words_of(form)) * variant_of(form)->slice_filters;
}

int64_t mx_integer_packed_bytes(const mx_integer_weights *form) {
    return form->groups * slices_of(form) * slice_words(form) * MX_WORD;
}

typedef struct {
    const mx_integer_weights *form;
    const uint8_t *weights, *zeros;
    uint32_t *packed;
} packing;

static void pack_slices(const void *context, int64_t begin, int64_t end) {
    const packing *work = context;
    const mx_integer_weights form = *work->form;
    const int64_t width = variant_of(&form)->slice_filters, slices = slices_of(&form);
    const int bits = 8 * variant_of(&form)->element_bytes, per_word = 8 * MX_WORD / bits;
    const uint8_t sign = form.is_signed ? 0 : SIGN;
    for (int64_t number = begin; number < end; number++) {
        const int64_t group = number / slices, first = number % slices * width;
        const int64_t count = mx_smaller(width, form.filters - first);
        const uint8_t *weights =
            work->weights + group * form.group_stride + first * form.filter_stride;
        uint32_t *zeros = work->packed + number * slice_words(&form), *totals = zeros + width;
        memset(zeros, 0, (size_t)slice_words(&form) * MX_WORD);
        for (int64_t f = 0; f < count; f++)
            zeros[f] = (uint32_t)(int8_t)(work->zeros[group * form.filters + first + f] ^ sign);
        for (int64_t k = 0; k < form.depth; k++) {
            uint32_t *words = zeros + (MX_SLICE_HEADER + k / per_word) * width;
            const int shift = (int)(k % per_word) * bits;
            for (int64_t f = 0; f < count; f++) {
                const uint8_t byte = weights[k * form.depth_stride + f * form.filter_stride];
                const uint32_t weight = (uint32_t)(int8_t)(byte ^ sign);
                words[f] |= (weight & ((1u << bits) - 1)) << shift;
                totals[f] += weight - zeros[f];
            }
        }
    }
}

int mx_integer_pack_routine(const void *parameters, char *const *operands, int threads) {
    const mx_integer_weights *form = parameters;
    const packing work = {form, (const uint8_t *)operands[0], (const uint8_t *)operands[1],
                          (uint32_t *)operands[2]};
    mx_parallel(threads, form->groups * slices_of(form), pack_slices, &work);
    return 0;
}

/* A block of packed rows, and then one window. */
static int64_t worker_bytes(const mx_integer_gemm *gemm) {
    const int64_t rows = gemm->block * (MX_ROW_HEADER + words_of(&gemm->weights)) * MX_WORD;
    return mx_round_up(rows + gemm->weights.depth, LINE);
}

int64_t mx_integer_scratch_bytes(const mx_integer_gemm *gemm) {
    return gemm->workers * worker_bytes(gemm);
}

typedef struct {
    const mx_integer_gemm *gemm;
    const uint8_t *input;
    uint8_t zero;
    const uint32_t *packed;
    const float *scales, *bias;
    char *result, *scratch;
    int64_t rows, blocks, channels;
    bool is_pointwise;
} job;

static bool is_within(const mx_integer_axis *axis, int64_t cell) {
    return 0 <= cell && cell < axis->size;
}

/* The cells of a window along the last axis, from `start` on. */
static void copy_line(const job *work, const uint8_t *line, int64_t start, uint8_t *target) {
    const mx_integer_axis *axis = &work->gemm->axes[MX_INTEGER_AXES - 1];
    const int64_t channels = work->channels, step = work->gemm->input.cell;
    const bool is_inside = start >= 0 && start + axis->kernel <= axis->size;
    if (is_inside && axis->dilation == 1 && step == channels) {
        memcpy(target, line + start * step, (size_t)(axis->kernel * channels));
        return;
    }
    for (int64_t tap = 0; tap < axis->kernel; tap++, start += axis->dilation, target += channels) {
        if (is_within(axis, start))
            memcpy(target, line + start * step, (size_t)channels);
        else
            memset(target, work->zero, (size_t)channels);
    }
}

/* A row's bytes, which are gathered in `window` unless they lie together. */
static const uint8_t *window_of(const job *work, int64_t group, int64_t row, uint8_t *window) {
    const mx_integer_axis *axes = work->gemm->axes;
    const mx_integer_strides strides = work->gemm->input;
    const uint8_t *input = work->input + group * strides.group;
    if (work->is_pointwise) return input + row * strides.cell;

    int64_t starts[MX_INTEGER_AXES];
    for (int a = MX_INTEGER_AXES - 1; a >= 0; row /= axes[a--].out_size)
        starts[a] = row % axes[a].out_size * axes[a].stride - axes[a].before;
    const int64_t bytes = axes[2].kernel * work->channels;
    uint8_t *target = window;
    for (int64_t i = 0; i < axes[0].kernel; i++) {
        for (int64_t j = 0; j < axes[1].kernel; j++, target += bytes) {
            const int64_t d = starts[0] + i * axes[0].dilation;
            const int64_t h = starts[1] + j * axes[1].dilation;
            if (is_within(&axes[0], d) && is_within(&axes[1], h)) {
                const int64_t line = (row * axes[0].size + d) * axes[1].size + h;
                copy_line(work, input + line * axes[2].size * strides.cell, starts[2], target);
            } else {
                memset(target, work->zero, (size_t)bytes);
            }
        }
    }
    return window;
}

static int run_worker(const void *context, mx_tasks *tasks, int worker) {
    const job *work = context;
    const mx_integer_gemm *gemm = work->gemm;
    const mx_integer_weights *form = &gemm->weights;
    const mx_integer_variant *variant = variant_of(form);
    const int64_t words = words_of(form), length = MX_ROW_HEADER + words, slices = slices_of(form);
    const uint8_t sign = gemm->is_signed ? SIGN : 0;
    uint32_t *rows = (uint32_t *)(work->scratch + worker * worker_bytes(gemm));
    uint8_t *window = (uint8_t *)(rows + gemm->block * length);
    for (int64_t task, held = -1; (task = mx_next_task(tasks, worker)) >= 0;) {
        const int64_t block = task / slices, slice = task % slices, group = block / work->blocks;
        const int64_t first = block % work->blocks * gemm->block;
        const int64_t count = mx_smaller(gemm->block, work->rows - first);
        const int64_t filter = slice * variant->slice_filters;
        char *result = work->result + group * gemm->result.group + first * gemm->result.cell;
        for (int64_t row = 0; block != held && row < count; row++)
            variant->pack_row(window_of(work, group, first + row, window), form->depth, sign,
                              rows + row * length);
        held = block;
        variant->multiply(&(mx_integer_tile){
            .rows = rows,
            .slice = work->packed + (group * slices + slice) * slice_words(form),
            .count = count,
            .words = words,
            .filters = mx_smaller(variant->slice_filters, form->filters - filter),
            .zero = work->zero ^ sign,
            .scales = work->scales ? work->scales + group * form->filters + filter : NULL,
            .bias = work->bias ? work->bias + group * form->filters + filter : NULL,
            .output = gemm->output,
            .result = result + filter * (gemm->output.kind == MX_ROUNDED ? 1 : MX_WORD),
            .stride = gemm->result.cell,
        });
    }
    return 0;
}

int mx_integer_gemm_routine(const void *parameters, char *const *operands, int threads) {
    const mx_integer_gemm *gemm = parameters;
    const bool is_scaled = gemm->output.kind != MX_SUMS;
    char *const *written = operands + (is_scaled ? 5 : 3);
    job work = {
        .gemm = gemm,
        .input = (const uint8_t *)operands[0],
        .zero = *(const uint8_t *)operands[1],
        .packed = (const uint32_t *)operands[2],
        .scales = is_scaled ? (const float *)operands[3] : NULL,
        .bias = is_scaled ? (const float *)operands[4] : NULL,
        .result = written[0],
        .scratch = written[1],
        .rows = gemm->batch,
        .channels = gemm->weights.depth,
        .is_pointwise = true,
    };
    for (const mx_integer_axis *axis = gemm->axes; axis < gemm->axes + MX_INTEGER_AXES; axis++) {
        work.rows *= axis->out_size, work.channels /= axis->kernel;
        work.is_pointwise &= axis->kernel == 1 && axis->stride == 1 && axis->before == 0 &&
                             axis->size == axis->out_size;
    }
    work.blocks = mx_divide_up(work.rows, gemm->block);
    const int64_t tasks = gemm->weights.groups * work.blocks * slices_of(&gemm->weights);
    return mx_share_tasks(threads, gemm->workers, tasks, run_worker, &work);
}
