#include "kernels/recurrent/recurrent.h"

#include <dnnl.h>
#include <string.h>

#include "floats.h"
#include "variants.h"

enum { LARGEST = 185 };

typedef struct {
    mx_recurrent layer;
    float *weights, *bias, *peepholes, *lengths, *input, *first[2], *y, *last[2];
} sample;

static float *scaled_floats(int64_t count, float scale) {
    float *values = random_floats(count);
    for (int64_t i = 0; i < count; i++) values[i] *= scale;
    return values;
}

static sample draw(mx_cell_kind cell, int64_t size, int64_t directions, int64_t batch) {
    const int64_t steps = random_int(1, 4), rows = directions * mx_gates(cell) * size;
    const bool is_lstm = cell == MX_LSTM;
    sample s = {.layer = {
                    .weights = {MX_PORTABLE, cell, directions, size, random_int(0, 1),
                                is_lstm && random_int(0, 1)},
                    .steps = steps,
                    .batch = batch,
                    .is_batch_major = random_int(0, 1),
                    .is_backward = {random_int(0, 1), true},
                    .has_lengths = random_int(0, 1),
                    .has_h = random_int(0, 1),
                    .has_c = is_lstm && random_int(0, 1),
                    .clip = INFINITY,
                }};
    for (int i = 0; i < 6; i++)
        s.layer.functions[i / 3][i % 3].kind =
            i % 3 || cell == MX_RNN ? MX_GATE_TANH : MX_GATE_SIGMOID;
    s.weights = scaled_floats(rows * size, 0.3f / sqrtf((float)size));
    s.bias = scaled_floats(rows, s.layer.weights.has_bias ? 0.2f : 0);
    s.peepholes = scaled_floats(directions * 3 * size, s.layer.weights.has_peepholes ? 0.2f : 0);
    s.input = scaled_floats(steps * batch * rows, 0.3f);
    s.lengths = random_floats(batch);
    for (int64_t i = 0; i < batch; i++)
        s.lengths[i] = s.layer.has_lengths ? random_int(0, steps) : steps;
    s.y = random_floats(steps * batch * directions * size);
    for (int i = 0; i < 2; i++) {
        s.first[i] =
            scaled_floats(directions * batch * size, (i ? s.layer.has_c : s.layer.has_h) * 0.2f);
        s.last[i] = random_floats(directions * batch * size);
    }
    return s;
}

static void release(sample *s) {
    free(s->weights), free(s->bias), free(s->peepholes), free(s->lengths), free(s->input),
        free(s->y);
    for (int i = 0; i < 2; i++) free(s->first[i]), free(s->last[i]);
}

static int run(const sample *s, int threads) {
    const mx_recurrent *layer = &s->layer;
    float *packed = scaled_floats(mx_recurrent_packed_floats(&layer->weights), NAN);
    float *scratch = scaled_floats(mx_recurrent_scratch_floats(layer), NAN);
    char *operands[9], **next = operands;
#define PASS(condition, array) \
    if (condition) *next++ = (char *)(array)
    PASS(true, s->weights);
    PASS(layer->weights.has_bias, s->bias);
    PASS(layer->weights.has_peepholes, s->peepholes);
    PASS(true, packed);
    mx_recurrent_pack_routine(&layer->weights, next = operands, threads);
    PASS(layer->has_lengths, s->lengths);
    PASS(true, s->input);
    PASS(true, packed);
    PASS(layer->has_h, s->first[0]);
    PASS(layer->has_c, s->first[1]);
    PASS(true, s->y);
    PASS(true, s->last[0]);
    PASS(layer->weights.cell == MX_LSTM, s->last[1]);
    PASS(true, scratch);
    const int status = mx_recurrent_routine(layer, operands, threads);
    free(packed), free(scratch);
    return status;
}

static double logistic(double x) { return 1 / (1 + exp(-x)); }

static double recalled(const sample *s, int64_t direction, int gate, int64_t unit,
                       const double *h) {
    const int64_t size = s->layer.weights.size;
    const int64_t row = (direction * mx_gates(s->layer.weights.cell) + gate) * size + unit;
    double sum = s->bias[row];
    for (int64_t k = 0; k < size; k++) sum += s->weights[row * size + k] * h[k];
    return sum;
}

static void define_step(const sample *s, int64_t direction, const float *x, double *h, double *c) {
    const int64_t size = s->layer.weights.size;
    const mx_cell_kind cell = s->layer.weights.cell;
    const float *p = s->peepholes + direction * 3 * size;
    double before[LARGEST], reset[LARGEST];
    memcpy(before, h, sizeof before);
#define SUM(gate) (x[(gate) * size + j] + recalled(s, direction, gate, j, before))
    for (int64_t j = 0; cell == MX_GRU && j < size; j++) reset[j] = logistic(SUM(1)) * h[j];
    for (int64_t j = 0; j < size; j++) {
        if (cell == MX_RNN) {
            h[j] = tanh(SUM(0));
        } else if (cell == MX_LSTM) {
            c[j] = logistic(SUM(2) + p[2 * size + j] * c[j]) * c[j] +
                   logistic(SUM(0) + p[j] * c[j]) * tanh(SUM(3));
            h[j] = logistic(SUM(1) + p[size + j] * c[j]) * tanh(c[j]);
        } else {
            const double past = cell == MX_GRU
                                    ? recalled(s, direction, 2, j, reset)
                                    : logistic(SUM(1)) * recalled(s, direction, 2, j, before);
            h[j] += (1 - logistic(SUM(0))) * (tanh(x[2 * size + j] + past) - h[j]);
        }
    }
}

static void check_sequence(const sample *s, int64_t direction, int64_t row) {
    const mx_recurrent *layer = &s->layer;
    const int64_t size = layer->weights.size, state = (direction * layer->batch + row) * size;
    double h[LARGEST] = {0}, c[LARGEST] = {0};
    for (int64_t j = 0; s->lengths[row] && j < size; j++)
        h[j] = s->first[0][state + j], c[j] = s->first[1][state + j];
    for (int64_t turn = 0; turn < layer->steps; turn++) {
        const int64_t t = layer->is_backward[direction] ? layer->steps - 1 - turn : turn;
        const int64_t place =
            layer->is_batch_major ? row * layer->steps + t : t * layer->batch + row;
        const int64_t at = (place * layer->weights.directions + direction) * size;
        const bool is_within = t < s->lengths[row];
        if (is_within)
            define_step(s, direction, s->input + at * mx_gates(layer->weights.cell), h, c);
        for (int64_t j = 0; j < size; j++) CHECK(fabs(s->y[at + j] - is_within * h[j]) < 1e-5);
    }
    for (int64_t j = 0; j < size; j++) {
        CHECK(fabs(s->last[0][state + j] - h[j]) < 1e-5);
        CHECK(layer->weights.cell != MX_LSTM || fabs(s->last[1][state + j] - c[j]) < 1e-5);
    }
}

TEST(every_cell_matches_its_definition) {
    FOR_EACH_VARIANT(instructions) {
        for (int trial = 0; trial < 120; trial++) {
            sample s = draw(trial % 4, random_int(1, 35), random_int(1, 2), random_int(1, 14));
            s.layer.weights.instructions = instructions;
            CHECK_EQUAL(run(&s, random_int(1, 3)), dnnl_success);
            for (int64_t direction = 0; direction < s.layer.weights.directions; direction++)
                for (int64_t row = 0; row < s.layer.batch; row++)
                    check_sequence(&s, direction, row);
            release(&s);
        }
    }
}

TEST(threads_that_share_a_step_give_the_same_bits) {
    for (mx_cell_kind cell = MX_GRU; cell <= MX_LSTM; cell++) {
        sample s = draw(cell, LARGEST, 1, 1);
        s.layer.weights.instructions = best_instructions(), s.lengths[0] = s.layer.steps;
        float alone[LARGEST];
        run(&s, 1);
        memcpy(alone, s.last[0], sizeof alone);
        run(&s, 3);
        check_sequence(&s, 0, 0);
        CHECK(!memcmp(alone, s.last[0], sizeof alone));
        release(&s);
    }
}

TEST(a_length_out_of_range_is_refused) {
    sample s = draw(MX_RNN, 3, 1, 2);
    s.layer.has_lengths = true, s.lengths[1] = s.layer.steps + 1;
    CHECK_EQUAL(run(&s, 1), dnnl_invalid_arguments);
    release(&s);
}
