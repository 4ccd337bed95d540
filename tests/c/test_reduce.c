#include "kernels/reduce/reduce.h"

#include "floats.h"
#include "variants.h"

static float by_definition(const mx_reduce *reduce, const float *column, int64_t count) {
    float result = column[0];
    for (int64_t i = 1; i < count; i++) {
        float next = column[i * reduce->inner];
        result = reduce->kind == MX_REDUCE_SUM   ? result + next
                 : reduce->kind == MX_REDUCE_MAX ? larger(result, next)
                                                 : smaller(result, next);
    }
    return reduce->kind == MX_REDUCE_SUM ? result * reduce->scale : result;
}

static void compare(mx_instructions variant, int64_t length, int64_t inner) {
    mx_reduce reduce = {random_int(0, 2), 0.5f, random_int(1, 3), length, inner, random_int(1, 99)};
    int64_t segments = (length + reduce.segment - 1) / reduce.segment;
    int size = (int)(reduce.outer * length * inner);
    float *source = random_floats(size), *target = random_floats(reduce.outer * segments * inner);
    source[random_int(0, size - 1)] = NAN;
    MX_CHOOSE(mx_reduce_routine, variant)(&reduce, (char *[]){(char *)source, (char *)target},
                                          random_int(1, 3));

    const float *result = target;
    for (int64_t outer = 0; outer < reduce.outer; outer++)
        for (int64_t first = 0; first < length; first += reduce.segment)
            for (int64_t i = 0; i < inner; i++) {
                int64_t count = length - first < reduce.segment ? length - first : reduce.segment;
                const float *column = source + (outer * length + first) * inner + i;
                CHECK(same_float(*result++, by_definition(&reduce, column, count)));
            }
    free(source), free(target);
}

TEST(variances_about_each_columns_own_mean) {
    FOR_EACH_VARIANT (variant) for (int trial = 0; trial < 200; trial++) {
        const int64_t length = random_int(1, 130), inner = trial % 3 ? random_int(2, 37) : 1;
        mx_reduce reduce = {MX_REDUCE_VARIANCE, 0.5f, 2, length, inner, length};
        float *source = random_floats(2 * length * inner), *means = random_floats(2 * inner);
        float *target = random_floats(2 * inner);
        char *operands[] = {(char *)source, (char *)means, (char *)target};
        MX_CHOOSE(mx_reduce_routine, variant)(&reduce, operands, 2);
        for (int64_t i = 0; i < 2 * inner; i++) {
            const float *column = source + i / inner * length * inner + i % inner;
            float sum = 0;
            for (int64_t row = 0; row < length; row++)
                sum += (column[row * inner] - means[i]) * (column[row * inner] - means[i]);
            CHECK(same_float(target[i], sum / 2));
        }
        free(source), free(means), free(target);
    }
}

TEST(rows_of_every_length) {
    FOR_EACH_VARIANT (variant) for (int trial = 0; trial < 400; trial++)
        compare(variant, 1 + trial % 130, 1);
}

TEST(columns_of_every_width) {
    FOR_EACH_VARIANT (variant) for (int trial = 0; trial < 200; trial++)
        compare(variant, random_int(1, 30), 2 + trial % 35);
}

TEST(columns_wider_than_a_strip) {
    FOR_EACH_VARIANT (variant) for (int trial = 0; trial < 10; trial++)
        compare(variant, random_int(1, 9), random_int(1020, 2100));
}
