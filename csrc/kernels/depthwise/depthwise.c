#include "depthwise.h"

#include <dnnl.h>

#include "core/counting.h"
#include "core/parallel.h"

enum { LINE = 64 };

static int64_t bytes_of(int64_t floats) {
    return mx_round_up(floats * (int64_t)sizeof(float), LINE);
}

/* The results of `before` go round a ring with room for all that one band reads. */
static int64_t ring_lines(const mx_depthwise *conv) {
    const mx_window_axis *down = &conv->down;
    return mx_smaller(mx_cell(down, conv->band - 1, down->kernel - 1) + down->before + 1,
                      down->size);
}

static int64_t ring_bytes(const mx_depthwise *conv) {
    return conv->before ? bytes_of(ring_lines(conv) * conv->down.input_stride) : 0;
}

static int64_t band_bytes(const mx_depthwise *conv) {
    return conv->after ? bytes_of(conv->band * conv->down.result_stride) : 0;
}

int64_t mx_depthwise_worker_bytes(const mx_depthwise *conv) {
    return ring_bytes(conv) + band_bytes(conv) +
           mx_larger(conv->before ? conv->before->worker_bytes : 0,
                     conv->after ? conv->after->worker_bytes : 0);
}

typedef struct {
    const mx_depthwise *conv;
    mx_gemm_operands before, own, after;
    char *scratch;
} job;

/* `pointer - floats`, from which the rows of a product reach into a buffer that has only them. */
static float *moved_back(const float *pointer, int64_t floats) {
    return (float *)((uintptr_t)pointer - (uintptr_t)floats * sizeof(float));
}

static void fill_ring(const job *work, int64_t image, int64_t line, int64_t end, float *ring,
                      char *scratch) {
    const mx_depthwise *conv = work->conv;
    const int64_t room = ring_lines(conv), width = conv->across.size;
    mx_gemm_operands operands = work->before;
    for (int64_t count; line < end; line += count) {
        const int64_t first = image * conv->down.size + line;
        count = mx_smaller(end - line, room - line % room);
        operands.result = moved_back(ring, (first - line % room) * conv->down.input_stride);
        mx_gemm_rows(conv->before, &operands, first * width, count * width, scratch);
    }
}

static int run_worker(const void *context, mx_tasks *tasks, int worker) {
    const job *work = context;
    const mx_depthwise *conv = work->conv;
    const mx_window_axis *batch = &conv->batch, *down = &conv->down;
    char *own = work->scratch + worker * mx_depthwise_worker_bytes(conv);
    float *ring = (float *)own, *band = (float *)(own + ring_bytes(conv));
    char *scratch = own + ring_bytes(conv) + band_bytes(conv);
    const int64_t bands = mx_divide_up(down->positions, conv->band);
    const int64_t room = conv->before ? ring_lines(conv) : down->size;

    for (int64_t task, last = -1, filled = 0; (task = mx_next_task(tasks, worker)) >= 0;
         last = task) {
        const int64_t image = task / bands, top = task % bands * conv->band;
        const int64_t bottom = mx_smaller(top + conv->band, down->positions);
        if (conv->before) {
            /* The band above has left the lines that they share. */
            const int64_t start =
                mx_larger(mx_cell(down, top, 0), top && task == last + 1 ? filled : 0);
            filled = mx_smaller(mx_cell(down, bottom - 1, down->kernel - 1) + 1, down->size);
            filled = mx_larger(filled, 0);
            fill_ring(work, image, start, filled, ring, scratch);
        }
        const float *input = conv->before ? ring : work->own.input + image * batch->input_stride;
        for (int64_t y = top; y < bottom; y++) {
            const float *lines[MX_DEPTHWISE_MOST_LINES], *addend = work->own.addend;
            for (int64_t tap = 0; tap < down->kernel; tap++) {
                const int64_t cell = mx_cell(down, y, tap);
                lines[tap] =
                    mx_is_inside(down, cell) ? input + cell % room * down->input_stride : NULL;
            }
            if (addend) addend += image * batch->addend_stride + y * down->addend_stride;
            float *result = conv->after ? band + (y - top) * down->result_stride
                                        : work->own.result + image * batch->result_stride +
                                              y * down->result_stride;
            MX_CHOOSE(mx_depthwise_line, conv->instructions)(conv, lines, work->own.weights, addend,
                                                             result);
        }
        if (conv->after) {
            const int64_t first = image * down->positions + top, width = conv->across.positions;
            mx_gemm_operands operands = work->after;
            operands.input = moved_back(band, first * down->result_stride);
            mx_gemm_rows(conv->after, &operands, first * width, (bottom - top) * width, scratch);
        }
    }
    return dnnl_success;
}

static char *const *take_weights(const mx_gemm *gemm, char *const *operands,
                                 mx_gemm_operands *taken) {
    if (gemm) taken->weights = (const float *)*operands++;
    if (gemm && gemm->has_bias) taken->bias = (const float *)*operands++;
    return operands;
}

int mx_float_depthwise_routine(const void *parameters, char *const *operands, int threads) {
    const mx_depthwise *conv = parameters;
    job work = {.conv = conv};
    work.before.input = work.own.input = (const float *)*operands++;
    operands = take_weights(conv->before, operands, &work.before);
    work.own.weights = (const float *)*operands++;
    operands = take_weights(conv->after, operands, &work.after);
    mx_gemm_operands *last = conv->after ? &work.after : &work.own;
    if ((conv->after ? &conv->after->epilogue : &conv->epilogue)->has_addend)
        last->addend = (const float *)*operands++;
    last->result = (float *)*operands++;
    work.scratch = *operands;
    const int64_t tasks = conv->batch.positions * mx_divide_up(conv->down.positions, conv->band);
    return mx_share_tasks(threads, conv->workers, tasks, run_worker, &work);
}
