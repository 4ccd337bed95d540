#include "step.h"

#include "core/activations.h"
#include "core/counting.h"

enum { MOST_GATES = 4, ROWS = REGISTERS == 32 ? 6 : 3 };

typedef floats gate_sums[MOST_GATES];

static __attribute__((noinline)) floats rare_function(const mx_gate_function *f, floats x) {
    switch (f->kind) {
    case MX_GATE_RELU: return at_least(x, splat(0));
    case MX_GATE_LEAKY_RELU: return choose(x < 0, x * f->alpha, x);
    case MX_GATE_HARD_SIGMOID: return hard_sigmoid(x, f->alpha, f->beta);
    case MX_GATE_ELU: return elu(x, f->alpha);
    case MX_GATE_SOFTSIGN: return x / (1 + magnitude(x));
    case MX_GATE_AFFINE: return x * f->alpha + f->beta;
    case MX_GATE_SCALED_TANH: return hyperbolic_tangent(x * f->beta) * f->alpha;
    case MX_GATE_THRESHOLDED_RELU: return choose(x > f->alpha, x, splat(0));
    default: {
        floats excess = exponential(-magnitude(x)); /* softplus */
        for (int i = 0; i < LANES; i++) excess[i] = log1pf(excess[i]);
        return at_least(x, splat(0)) + excess;
    }
    }
}

INLINE floats function(const mx_gate_function *f, floats x) {
    if (f->kind == MX_GATE_SIGMOID) return sigmoid(x);
    return f->kind == MX_GATE_TANH ? hyperbolic_tangent(x) : rare_function(f, x);
}

INLINE floats gate(const mx_recurrent_step *step, int which, floats x) {
    return function(&step->functions[which], clipped(x, -step->layer->clip, step->layer->clip));
}

/* The bias plus the product with `rows` states, for `count` of a block's `gates`. */
INLINE void multiply(int rows, int count, int gates, const float *h, int64_t size,
                     const float *weights, gate_sums *sums) {
    const int64_t stride = mx_round_up(size, LANES);
    floats tile[ROWS][MOST_GATES];
    UNROLLED (int row = 0; row < rows; row++)
        UNROLLED (int i = 0; i < count; i++)
            tile[row][i] = load(weights + (size * gates + i) * LANES);
#pragma GCC unroll 2
    for (int64_t k = 0; k < size; k++, weights += gates * LANES) {
        /* In this order, 16 registers hold the sums, the cells and one vector of weights. */
        floats cells[ROWS];
        UNROLLED (int row = 0; row < rows; row++) cells[row] = splat(h[row * stride + k]);
        UNROLLED (int i = 0; i < count; i++) {
            const floats weight = load(weights + i * LANES);
            UNROLLED (int row = 0; row < rows; row++) tile[row][i] += cells[row] * weight;
        }
    }
    UNROLLED (int row = 0; row < rows; row++)
        UNROLLED (int i = 0; i < count; i++) sums[row][i] = tile[row][i];
}

typedef enum { PLAIN, GRU_GATES, GRU_CANDIDATE, LINEAR_GRU, LSTM } stage;

/* Updates one vector of one sequence's states. */
INLINE void update(stage kind, const mx_recurrent_step *step, int64_t row, int64_t unit,
                   const float *peepholes, const floats *sums) {
    const int64_t size = step->layer->weights.size, count = mx_smaller(LANES, size - unit);
    const int64_t at = row * mx_round_up(size, LANES) + unit;
    const float *input = step->input + row * step->input_stride + unit;
#define INPUT(number) load_part(input + (number) * size, count)
    floats h = load(step->h + at), y = {0};
    if (step->lengths && !((float)step->time < step->lengths[row])) {
        if (kind == GRU_GATES) store(step->reset_h + at, h);
    } else if (kind == PLAIN) {
        y = h = gate(step, 0, INPUT(0) + sums[0]);
    } else if (kind == GRU_GATES) {
        store(step->update + at, gate(step, 0, INPUT(0) + sums[0]));
        store(step->reset_h + at, gate(step, 0, INPUT(1) + sums[1]) * h);
    } else if (kind == GRU_CANDIDATE) {
        const floats z = load(step->update + at);
        y = h = (1 - z) * gate(step, 1, INPUT(2) + sums[0]) + z * h;
    } else if (kind == LINEAR_GRU) {
        const floats z = gate(step, 0, INPUT(0) + sums[0]),
                     reset = gate(step, 0, INPUT(1) + sums[1]);
        y = h = (1 - z) * gate(step, 1, INPUT(2) + reset * sums[2]) + z * h;
    } else {
        const bool peeps = step->layer->weights.has_peepholes;
        floats c = load(step->c + at), i = INPUT(0) + sums[0], o = INPUT(1) + sums[1],
               f = INPUT(2) + sums[2];
        if (peeps) i += load(peepholes) * c, f += load(peepholes + 2 * LANES) * c;
        i = gate(step, 0, i);
        f = step->layer->couples_input_and_forget ? 1 - i : gate(step, 0, f);
        store(step->c + at, c = f * c + i * gate(step, 1, INPUT(3) + sums[3]));
        if (peeps) o += load(peepholes + LANES) * c;
        y = h = gate(step, 0, o) * function(&step->functions[2], c);
    }
#undef INPUT
    if (kind == GRU_GATES) return;
    store(step->next_h + at, h);
    store_part(step->y + row * step->y_stride + unit, y, count);
}

/* The inputs and results of a block lie too scattered for the CPU to foresee. */
INLINE void prefetch(const mx_recurrent_step *step, int64_t row, int64_t rows, int64_t unit,
                     int first, int count) {
    for (const int64_t end = row + rows; row < end; row++) {
        const float *input = step->input + row * step->input_stride + unit;
        UNROLLED (int i = first; i < first + count; i++)
            __builtin_prefetch(input + i * step->layer->weights.size, 0, 2);
        __builtin_prefetch(step->y + row * step->y_stride + unit, 1, 2);
    }
}

INLINE void run(stage kind, int first, int count, int gates, const mx_recurrent_step *step,
                int64_t begin, int64_t end) {
    const int64_t size = step->layer->weights.size, stride = mx_round_up(size, LANES);
    const float *h = kind == GRU_CANDIDATE ? step->reset_h : step->h;
    for (int64_t turn = begin; turn < end; turn++) {
        /* To and fro, so that of weights that overflow the cache, the last used are still there. */
        const int64_t block = step->time % 2 ? begin + end - 1 - turn : turn;
        const float *weights = step->weights + block * (size + 2) * gates * LANES;
        for (int64_t row = 0; row < step->rows; row += ROWS) {
            const int64_t height = mx_smaller(ROWS, step->rows - row);
            gate_sums sums[ROWS];
            prefetch(step, row, height, block * LANES, first, count);
            UNROLLED (int rows = 1; rows <= ROWS; rows++)
                if (rows == height)
                    multiply(rows, count, gates, h + row * stride, size, weights + first * LANES,
                             sums);
#pragma GCC unroll 1
            for (int64_t i = 0; i < height; i++)
                update(kind, step, row + i, block * LANES, weights + (size + 1) * gates * LANES,
                       sums[i]);
        }
    }
}

void VARIANT(mx_recurrent_blocks)(const void *context, int64_t begin, int64_t end) {
    const mx_recurrent_step *step = context;
    const mx_cell_kind cell = step->layer->weights.cell;
    if (cell == MX_LSTM)
        run(LSTM, 0, 4, 4, step, begin, end);
    else if (cell == MX_LINEAR_GRU)
        run(LINEAR_GRU, 0, 3, 3, step, begin, end);
    else if (cell == MX_RNN)
        run(PLAIN, 0, 1, 1, step, begin, end);
    else if (step->is_second_stage)
        run(GRU_CANDIDATE, 2, 1, 3, step, begin, end);
    else
        run(GRU_GATES, 0, 2, 3, step, begin, end);
}
