#include "kernels/elementwise/elementwise.h"

#include <float.h>
#include <string.h>

#include "floats.h"

static float by_definition(mx_elementwise_kind kind, float a, float b) {
    switch (kind) {
    case MX_ELEMENTWISE_COPY: return a;
    case MX_ELEMENTWISE_ADD: return a + b;
    case MX_ELEMENTWISE_SUBTRACT: return a - b;
    case MX_ELEMENTWISE_MULTIPLY: return a * b;
    case MX_ELEMENTWISE_DIVIDE: return a / b;
    case MX_ELEMENTWISE_MAXIMUM: return larger(a, b);
    case MX_ELEMENTWISE_MINIMUM: return smaller(a, b);
    case MX_ELEMENTWISE_PRELU: return a > 0 ? a : a * b;
    default: return (float)pow(a, b);
    }
}

static mx_elementwise row(mx_elementwise_kind kind, int64_t count, int64_t a_step, int64_t b_step) {
    return (mx_elementwise){kind, 1, {count}, {a_step}, {b_step}, {1}};
}

static void run(mx_elementwise op, float *a, float *b, float *target) {
    mx_elementwise_prepare(&op);
    char *operands[] = {(char *)a, (char *)b, (char *)target};
    mx_elementwise_routine(&op, operands, random_int(1, 3));
}

/* Within one rounding, and with the same sign where both are zero. */
static bool close_to(float actual, float expected) {
    if (expected == 0 || !isfinite(expected))
        return isnan(expected) ? isnan(actual) : !memcmp(&actual, &expected, sizeof actual);
    return fabsf(actual - expected) <= FLT_EPSILON * fabsf(expected) + FLT_TRUE_MIN;
}

/* Dense, with gaps, or broadcast along each axis. */
static float *random_operand(const mx_elementwise *op, int64_t *strides) {
    int64_t span = 1;
    for (int axis = op->ndim - 1; axis >= 0; axis--) {
        strides[axis] = (int[]){0, 1, 1, 2}[random_int(0, 3)] * span;
        span += (op->shape[axis] - 1) * strides[axis];
    }
    float *values = random_floats(span);
    if (span > 1) values[random_int(0, (int)span - 1)] = NAN;
    return values;
}

TEST(prepare_merges_the_axes_that_adjoin_in_all) {
    mx_elementwise op = {MX_ELEMENTWISE_ADD, 5, {1, 2, 3, 1, 4}, {0, 12, 4, 0, 1}, {0, 0, 0, 0, 1},
                          {0, 15, 5, 0, 1}};
    mx_elementwise_prepare(&op);
    CHECK_EQUAL(op.ndim, 2);
    CHECK(op.shape[0] == 6 && op.a_strides[0] == 4 && op.b_strides[0] == 0);
    CHECK(op.shape[1] == 4 && op.a_strides[1] == 1 && op.b_strides[1] == 1);
}

TEST(every_kind_with_any_strides) {
    for (int trial = 0; trial < 800; trial++) {
        mx_elementwise op = {.kind = trial % (MX_ELEMENTWISE_PRELU + 1), .ndim = random_int(1, 4)};
        int64_t count = 1;
        for (int axis = 0; axis < op.ndim; axis++)
            count *= op.shape[axis] = random_int(1, axis == op.ndim - 1 ? 27 : 3);
        float *a = random_operand(&op, op.a_strides);
        float *b = random_operand(&op, op.b_strides);
        int64_t span = random_int(0, 3) ? 1 : 2;
        for (int axis = op.ndim - 1; axis >= 0; axis--) {
            op.target_strides[axis] = span;
            span *= op.shape[axis] + random_int(0, 2) / 2;
        }
        float *target = calloc((size_t)span, sizeof *target);
        run(op, a, b, target);

        for (int64_t number = 0; number < count; number++) {
            int64_t in_a = 0, in_b = 0, in_target = 0, rest = number;
            for (int axis = op.ndim - 1; axis >= 0; rest /= op.shape[axis--]) {
                in_a += rest % op.shape[axis] * op.a_strides[axis];
                in_b += rest % op.shape[axis] * op.b_strides[axis];
                in_target += rest % op.shape[axis] * op.target_strides[axis];
            }
            float expected = by_definition(op.kind, a[in_a], b[in_b]);
            CHECK(op.kind == MX_ELEMENTWISE_POWER ? close_to(target[in_target], expected)
                                                   : same_float(target[in_target], expected));
            target[in_target] = 0;
        }
        for (int64_t i = 0; i < span; i++) CHECK(target[i] == 0); /* the gaps are untouched */
        free(a), free(b), free(target);
    }
}

TEST(the_target_may_be_an_input) {
    float a[19], b = 2;
    for (int i = 0; i < 19; i++) a[i] = (float)i;
    run(row(MX_ELEMENTWISE_SUBTRACT, 19, 0, 1), &b, a, a);
    for (int i = 0; i < 19; i++) CHECK(a[i] == 2 - i);
}

TEST(powers_of_special_values) {
    float values[] = {0, -0.f, 1, -1, 2, -2, 3, -3, .5f, -.5f, 127, -149, 1e-3f, 1e-42f,
                      0x1p23f + 1, -0x1p31f, FLT_MAX, INFINITY, -INFINITY, NAN};
    enum { COUNT = sizeof values / sizeof *values };
    float table[COUNT][COUNT];
    mx_elementwise op = {MX_ELEMENTWISE_POWER, 2, {COUNT, COUNT}, {0, 1}, {1, 0}, {COUNT, 1}};
    run(op, values, values, *table);
    for (int i = 0; i < COUNT; i++)
        for (int j = 0; j < COUNT; j++) CHECK(close_to(table[i][j], powf(values[j], values[i])));
}

TEST(powers_over_the_whole_range) {
    for (int trial = 0; trial < 10000; trial++) {
        float a = ldexpf((float)random_int(1, 30000) / 15000, trial % 2 * random_int(-130, 126));
        float b = (float)random_int(-1300, 1300) / 10 / (1e-4f + fabsf(log2f(a))), power;
        run(row(MX_ELEMENTWISE_POWER, 1, 1, 1), &a, &b, &power);
        CHECK(close_to(power, (float)pow(a, b)));
    }
}

TEST(long_rows_of_powers_in_place) {
    float *a = random_floats(1000), *b = random_floats(1000), powers[1000];
    for (int step = 0; step <= 1; step++) {
        memcpy(powers, a, sizeof powers);
        run(row(MX_ELEMENTWISE_POWER, 1000, 1, step), powers, b, powers);
        for (int i = 0; i < 1000; i++) CHECK(close_to(powers[i], (float)pow(a[i], b[i * step])));
    }
    free(a), free(b);
}

TEST(whole_powers_are_exact) {
    float bases[21], powers[21], expected[21];
    for (int i = 0; i < 21; i++) bases[i] = (float)(i - 10), expected[i] = 1;
    for (float exponent = 0; exponent <= 7; exponent++) {
        run(row(MX_ELEMENTWISE_POWER, 21, 1, 0), bases, &exponent, powers);
        for (int i = 0; i < 21; expected[i] *= bases[i], i++) CHECK(powers[i] == expected[i]);
    }
}

TEST(the_power_of_a_half_is_the_root) {
    float bases[11] = {0, 1, 4, 9, 16, 25, 36, 49, 64, 81, -1}, half = .5f, roots[11];
    run(row(MX_ELEMENTWISE_POWER, 11, 1, 0), bases, &half, roots);
    for (int i = 0; i < 11; i++) CHECK(same_float(roots[i], i < 10 ? (float)i : NAN));
}
