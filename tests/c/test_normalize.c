#include "kernels/normalize/normalize.h"

#include <string.h>

#include "floats.h"

TEST(each_channel_has_its_own_constants) {
    for (int trial = 0; trial < 300; trial++) {
        const bool relu = random_int(0, 1);
        mx_normalize sizes = {random_int(1, 3), random_int(1, 20),
                              trial % 2 ? 1 : random_int(2, 20),
                              {.before_addend = {relu, 1, 0, INFINITY}}};
        int64_t count = sizes.outer * sizes.channels * sizes.inner;
        float *x = random_floats(count), *y = random_floats(count);
        float *mean = random_floats(sizes.channels), *scale = random_floats(sizes.channels);
        float *shift = random_floats(sizes.channels);
        x[random_int(0, (int)count - 1)] = NAN;
        void *source = random_int(0, 1) ? x : memcpy(y, x, (size_t)count * sizeof *x);
        char *operands[] = {source, (char *)mean, (char *)scale, (char *)shift, (char *)y};
        mx_normalize_routine(&sizes, operands, random_int(1, 3));

        for (int64_t i = 0; i < count; i++) {
            int64_t channel = i / sizes.inner % sizes.channels;
            float expected = (x[i] - mean[channel]) * scale[channel] + shift[channel];
            CHECK(same_float(y[i], relu ? larger(expected, 0) : expected));
        }
        free(x), free(y), free(mean), free(scale), free(shift);
    }
}
