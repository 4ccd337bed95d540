#include "kernels/dropout/dropout.h"

#include "floats.h"
#include "variants.h"

static uint64_t next_number(uint64_t *state) {
    uint64_t z = *state += 0x9E3779B97F4A7C15u;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9u;
    z = (z ^ z >> 27) * 0x94D049BB133111EBu;
    return z ^ z >> 31;
}

TEST(the_mask_is_that_of_the_generator_run_in_order) {
    FOR_EACH_VARIANT(variant) for (int trial = 0; trial < 40; trial++) {
        const mx_dropout dropout = {random_int(1, 200), (int64_t)(trial % 5) << 30, 2};
        float *x = random_floats(dropout.count), *y = random_floats(dropout.count);
        uint64_t state = (uint64_t)random_int(0, 1 << 30) << 30;
        char *operands[] = {(char *)x, (char *)&state, (char *)y};
        MX_DROPOUT_ROUTINE(variant)(&dropout, operands, random_int(1, 3));
        for (int64_t i = 0; i < dropout.count; i++)
            CHECK(y[i] == ((int64_t)(next_number(&state) >> 32) < dropout.threshold ? 0 : 2 * x[i]));
        free(x), free(y);
    }
}
