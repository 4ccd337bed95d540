#include "kernels/cumsum/cumsum.h"

#include "floats.h"

TEST(floats_in_either_direction) {
    for (int trial = 0; trial < 120; trial++) {
        const int64_t inner = (int[]){1, random_int(2, 40), random_int(250, 530)}[trial % 3];
        const mx_cumsum op = {2, random_int(1, 20), inner, false, trial & 1, trial & 2};
        const int64_t size = op.outer * op.length * inner;
        float *source = random_floats(size), *target = random_floats(size);
        mx_cumsum_routine(&op, (char *[]){(char *)source, (char *)target}, random_int(1, 3));
        for (int64_t i = 0; i < size; i++) {
            const int64_t row = i / inner % op.length;
            float sum = op.exclusive ? 0 : source[i];
            for (int64_t other = 0; other < op.length; other++)
                if (op.reverse ? other > row : other < row)
                    sum += source[i + (other - row) * inner];
            CHECK(target[i] == sum);
        }
        free(source), free(target);
    }
}

TEST(integers_wrap_in_place) {
    int64_t values[] = {INT64_MAX, 1, -2};
    const mx_cumsum op = {1, 3, 1, true, false, false};
    mx_cumsum_routine(&op, (char *[]){(char *)values, (char *)values}, 1);
    CHECK(values[0] == INT64_MAX && values[1] == INT64_MIN && values[2] == INT64_MAX - 1);
}
