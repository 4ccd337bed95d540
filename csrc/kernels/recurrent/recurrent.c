#include <dnnl.h>
#include <string.h>

#include "core/counting.h"
#include "core/parallel.h"
#include "step.h"

enum {
    STATE_BUFFERS = 4,
    WORTH_SHARING_A_STEP = 3 << 15, /* weights */
    WORTH_READING_ALL_WEIGHTS = 3,  /* sequences for each thread */
};

static int64_t blocks_of(const mx_recurrent_weights *form) {
    return mx_divide_up(form->size, mx_lanes(form->instructions));
}

static int64_t padded_size(const mx_recurrent_weights *form) {
    return blocks_of(form) * mx_lanes(form->instructions);
}

int64_t mx_recurrent_packed_floats(const mx_recurrent_weights *form) {
    return form->directions * padded_size(form) * (form->size + 2) * mx_gates(form->cell);
}

int64_t mx_recurrent_scratch_floats(const mx_recurrent *layer) {
    return layer->weights.directions * layer->batch * STATE_BUFFERS * padded_size(&layer->weights);
}

static const float *next_if(bool is_there, char *const **operands) {
    return is_there ? (const float *)*(*operands)++ : NULL;
}

typedef struct {
    const mx_recurrent_weights *form;
    const float *weights, *bias, *peepholes;
    float *packed;
} packing;

static void pack_blocks(const void *context, int64_t begin, int64_t end) {
    const packing *work = context;
    const int64_t size = work->form->size, lanes = mx_lanes(work->form->instructions);
    const int64_t gates = mx_gates(work->form->cell), width = gates * lanes;
    for (int64_t block = begin; block < end; block++) {
        const int64_t direction = block / blocks_of(work->form);
        const int64_t first = block % blocks_of(work->form) * lanes;
        float *target = work->packed + block * (size + 2) * width;
        memset(target, 0, (size_t)((size + 2) * width) * sizeof(float));
        for (int64_t gate = 0; gate < gates; gate++) {
            for (int64_t unit = first; unit < mx_smaller(first + lanes, size); unit++) {
                const int64_t row = (direction * gates + gate) * size + unit;
                float *column = target + gate * lanes + unit - first;
                for (int64_t k = 0; k < size; k++)
                    column[k * width] = work->weights[row * size + k];
                if (work->bias) column[size * width] = work->bias[row];
                if (work->peepholes && gate < 3)
                    column[(size + 1) * width] =
                        work->peepholes[(direction * 3 + gate) * size + unit];
            }
        }
    }
}

int mx_recurrent_pack_routine(const void *weights, char *const *operands, int threads) {
    const mx_recurrent_weights *form = weights;
    packing work = {.form = form};
    work.weights = next_if(true, &operands);
    work.bias = next_if(form->has_bias, &operands);
    work.peepholes = next_if(form->has_peepholes, &operands);
    work.packed = (float *)*operands;
    mx_parallel(threads, form->directions * blocks_of(form), pack_blocks, &work);
    return dnnl_success;
}

typedef struct {
    const mx_recurrent *layer;
    const float *lengths, *input, *weights, *first_h, *first_c;
    float *y, *last_h, *last_c, *scratch;
    int64_t parts; /* of the batch */
    int step_threads;
} job;

/* From the operands' rows to the padded ones. A sequence without steps gets zeros. */
static void start_state(const mx_recurrent_step *step, const float *first, int64_t offset,
                        float *state) {
    const int64_t size = step->layer->weights.size, stride = padded_size(&step->layer->weights);
    memset(state, 0, (size_t)(step->rows * stride) * sizeof(float));
    for (int64_t row = 0; first && row < step->rows; row++)
        if (!step->lengths || step->lengths[row] > 0)
            memcpy(state + row * stride, first + offset + row * size, (size_t)size * sizeof(float));
}

static void finish_state(const mx_recurrent_step *step, const float *state, float *last) {
    const int64_t size = step->layer->weights.size, stride = padded_size(&step->layer->weights);
    for (int64_t row = 0; row < step->rows; row++)
        memcpy(last + row * size, state + row * stride, (size_t)size * sizeof(float));
}

static void run_sequences(const job *work, int64_t direction, int64_t first, int64_t rows) {
    const mx_recurrent *layer = work->layer;
    const mx_recurrent_weights *form = &layer->weights;
    const int64_t size = form->size, gates = mx_gates(form->cell), blocks = blocks_of(form);
    const int64_t time_stride =
        (layer->is_batch_major ? 1 : layer->batch) * form->directions * size;
    const int64_t row_stride = (layer->is_batch_major ? layer->steps : 1) * form->directions * size;
    const int64_t states = direction * layer->batch + first, span = rows * padded_size(form);
    float *buffers = work->scratch + states * STATE_BUFFERS * padded_size(form);
    mx_recurrent_step step = {
        .layer = layer,
        .functions = layer->functions[direction],
        .weights =
            work->weights + direction * (mx_recurrent_packed_floats(form) / form->directions),
        .rows = rows,
        .lengths = work->lengths ? work->lengths + first : NULL,
        .input_stride = gates * row_stride,
        .y_stride = row_stride,
        .c = buffers + 2 * span,
        .update = buffers + 2 * span,
        .reset_h = buffers + 3 * span,
    };
    start_state(&step, work->first_h, states * size, buffers);
    if (work->last_c) start_state(&step, work->first_c, states * size, step.c);

    const mx_task task = MX_CHOOSE(mx_recurrent_blocks, form->instructions);
    for (int64_t turn = 0; turn < layer->steps; turn++) {
        step.time = layer->is_backward[direction] ? layer->steps - 1 - turn : turn;
        const int64_t offset = step.time * time_stride + first * row_stride + direction * size;
        step.input = work->input + gates * offset, step.y = work->y + offset;
        step.h = buffers + turn % 2 * span, step.next_h = buffers + (turn + 1) % 2 * span;
        for (int stage = 0; stage <= (form->cell == MX_GRU); stage++) {
            step.is_second_stage = stage;
            mx_parallel(work->step_threads, blocks, task, &step);
        }
    }
    finish_state(&step, buffers + layer->steps % 2 * span, work->last_h + states * size);
    if (work->last_c) finish_state(&step, step.c, work->last_c + states * size);
}

static void run_parts(const void *context, int64_t begin, int64_t end) {
    const job *work = context;
    for (int64_t task = begin; task < end; task++) {
        const int64_t part = task % work->parts, batch = work->layer->batch;
        const int64_t first = batch * part / work->parts;
        run_sequences(work, task / work->parts, first, batch * (part + 1) / work->parts - first);
    }
}

int mx_recurrent_routine(const void *parameters, char *const *operands, int threads) {
    const mx_recurrent *layer = parameters;
    const mx_recurrent_weights *form = &layer->weights;
    job work = {.layer = layer};
    work.lengths = next_if(layer->has_lengths, &operands);
    work.input = next_if(true, &operands);
    work.weights = next_if(true, &operands);
    work.first_h = next_if(layer->has_h, &operands);
    work.first_c = next_if(layer->has_c, &operands);
    work.y = (float *)*operands++;
    work.last_h = (float *)*operands++;
    work.last_c = form->cell == MX_LSTM ? (float *)*operands++ : NULL;
    work.scratch = (float *)*operands;
    for (int64_t row = 0; work.lengths && row < layer->batch; row++)
        if (work.lengths[row] < 0 || work.lengths[row] > (float)layer->steps)
            return dnnl_invalid_arguments;

    /* Directions and sequences need no waiting for each other. Where they are few, the time goes
     * into reading weights, so the threads share those out and meet after each step. */
    const bool are_few = form->directions < threads &&
                         form->directions * layer->batch < WORTH_READING_ALL_WEIGHTS * threads;
    const bool shares_steps =
        are_few && mx_gates(form->cell) * form->size * form->size >= WORTH_SHARING_A_STEP;
    work.step_threads = shares_steps ? threads : 1;
    work.parts =
        shares_steps ? 1 : mx_smaller(layer->batch, mx_divide_up(threads, form->directions));
    mx_parallel(shares_steps ? 1 : threads, form->directions * work.parts, run_parts, &work);
    return dnnl_success;
}
