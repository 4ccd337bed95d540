#include "kernels/topk/topk.h"

#include "floats.h"

static bool is_above(float a, float b) { return a > b || (isnan(a) && !isnan(b)); }

/* How many elements of its lane come before the one at `index`. */
static int64_t rank(const mx_topk *op, const float *lane, int64_t index) {
    int64_t before = 0;
    for (int64_t i = 0; i < op->length; i++) {
        const float own = lane[index * op->inner], other = lane[i * op->inner];
        const bool is_better = op->largest ? is_above(other, own) : is_above(own, other);
        before += is_better || (same_float(own, other) && i < index);
    }
    return before;
}

static mx_topk random_case(int trial, int longest, int widest) {
    const int length = random_int(1, trial % 4 ? 40 : longest);
    const int inner = trial % 3 ? 1 : random_int(2, widest);
    return (mx_topk){MX_TOPK_FLOAT32, random_int(0, 1), random_int(1, 3), 3, length, inner, 1};
}

static float *with_specials(int size) {
    const float specials[] = {NAN, -NAN, INFINITY, -INFINITY, -0.0f};
    float *values = random_floats(size);
    for (int left = random_int(0, 4); left; left--)
        values[random_int(0, size - 1)] = specials[random_int(0, 4)];
    return values;
}

TEST(each_result_has_the_rank_of_its_place) {
    for (int trial = 0; trial < 300; trial++) {
        mx_topk op = random_case(trial / 2, 400, 4);
        op.k = random_int(1, trial % 2 ? op.length : (op.length + 9) / 10);
        const int64_t count = op.outer * op.k * op.inner;
        float *source = with_specials(op.outer * op.length * op.inner);
        float *values = random_floats(count);
        int64_t indices[count];
        char *scratch = malloc((size_t)mx_topk_scratch_bytes(&op));
        char *operands[] = {(char *)source, (char *)values, (char *)indices, scratch};
        mx_topk_routine(&op, operands, random_int(1, 3));
        for (int64_t i = 0; i < count; i++) {
            const float *lane = source + i / op.inner / op.k * op.length * op.inner + i % op.inner;
            CHECK_EQUAL(rank(&op, lane, indices[i]), i / op.inner % op.k);
            CHECK(same_float(values[i], lane[indices[i] * op.inner]));
        }
        free(source), free(values), free(scratch);
    }
}

TEST(integers_keep_their_last_digits) {
    int64_t source[70] = {[3] = INT64_MAX - 1, [40] = INT64_MAX, [41] = INT64_MIN};
    int64_t values[2], indices[2], scratch[16];
    const mx_topk op = {MX_TOPK_INT64, true, 1, 1, 70, 1, 2};
    CHECK_EQUAL(mx_topk_scratch_bytes(&op), sizeof scratch);
    char *operands[] = {(char *)source, (char *)values, (char *)indices, (char *)scratch};
    mx_topk_routine(&op, operands, 1);
    CHECK(indices[0] == 40 && indices[1] == 3 && values[1] == INT64_MAX - 1);
}

TEST(the_first_extreme_or_nan_is_found) {
    for (int trial = 0; trial < 200; trial++) {
        const mx_topk op = random_case(trial, 900, trial % 4 ? 600 : 3);
        float *source = with_specials(op.outer * op.length * op.inner);
        int64_t indices[op.outer * op.inner];
        mx_arg_extreme_routine(&op, (char *[]){(char *)source, (char *)indices}, op.workers);
        for (int64_t i = 0; i < op.outer * op.inner; i++) {
            const float *lane = source + i / op.inner * op.length * op.inner + i % op.inner;
            const float sign = op.largest ? 1 : -1;
            int64_t best = 0;
            for (int64_t row = 1; row < op.length; row++)
                if (is_above(sign * lane[row * op.inner], sign * lane[best * op.inner])) best = row;
            CHECK_EQUAL(indices[i], best);
        }
        free(source);
    }
}
