#include "kernels/normalize/normalize.h"

#include <string.h>

#include "floats.h"
#include "variants.h"

TEST(each_channel_has_its_own_constants) {
    FOR_EACH_VARIANT (variant) for (int trial = 0; trial < 300; trial++) {
        const bool relu = random_int(0, 1);
        mx_normalize sizes = {random_int(1, 3), random_int(1, 20),
                              trial % 2 ? 1 : random_int(2, 20),
                              {.before_addend = {relu, 1, 0, INFINITY}, .output = {1, 0}}};
        int64_t count = sizes.outer * sizes.channels * sizes.inner;
        float *x = random_floats(count), *y = random_floats(count);
        float *mean = random_floats(sizes.channels), *scale = random_floats(sizes.channels);
        float *shift = random_floats(sizes.channels);
        x[random_int(0, (int)count - 1)] = NAN;
        void *source = random_int(0, 1) ? x : memcpy(y, x, (size_t)count * sizeof *x);
        char *operands[] = {source, (char *)mean, (char *)scale, (char *)shift, (char *)y};
        MX_CHOOSE(mx_normalize_routine, variant)(&sizes, operands, random_int(1, 3));

        for (int64_t i = 0; i < count; i++) {
            int64_t channel = i / sizes.inner % sizes.channels;
            float expected = (x[i] - mean[channel]) * scale[channel] + shift[channel];
            CHECK(same_float(y[i], relu ? larger(expected, 0) : expected));
        }
        free(x), free(y), free(mean), free(scale), free(shift);
    }
}

TEST(groups_in_both_layouts_have_their_own_moments) {
    FOR_EACH_VARIANT (variant) for (int trial = 0; trial < 40; trial++) {
        const int64_t groups = random_int(1, 7), width = random_int(1, 3);
        const int64_t images = random_int(1, 2);
        const int64_t channels = groups * width, pixels = random_int(2, trial % 5 ? 600 : 9000);
        const int64_t inner = trial % 2 ? pixels : 1, count = images * channels * pixels;
        const mx_epilogue leaky_sum = {true, {true, 0.5f, -INFINITY, INFINITY}, .output = {1, 0}};
        const mx_group_norm norm = {
            {count / channels / inner, channels, inner, leaky_sum}, images, pixels, groups, 0.01f};
        float *x = random_floats(count), *addend = random_floats(count), *y = random_floats(count);
        float *gamma = random_floats(channels), *beta = random_floats(channels);
        float *scratch = random_floats(mx_group_norm_scratch_floats(&norm));
        char *operands[] = {(char *)x,      (char *)gamma, (char *)beta,
                            (char *)addend, (char *)y,     (char *)scratch};
        MX_CHOOSE(mx_group_norm_routine, variant)(&norm, operands, random_int(1, 3));

        double means[2][7] = {0}, squares[2][7] = {0};
        for (int pass = 0; pass < 2; pass++) {
            for (int64_t i = 0; i < count; i++) {
                const int64_t image = i / (channels * pixels), channel = i / inner % channels;
                double *mean = &means[image][channel / width];
                double *square = &squares[image][channel / width];
                if (pass == 0) {
                    *mean += x[i] / (double)(pixels * width);
                    *square += x[i] * (double)x[i] / (double)(pixels * width);
                    continue;
                }
                const double normal = (x[i] - *mean) / sqrt(*square - *mean * *mean + norm.eps);
                const double z = normal * gamma[channel] + beta[channel];
                CHECK(fabs(y[i] - (z < 0 ? z / 2 : z) - addend[i]) < 1e-4);
            }
        }
        free(x), free(addend), free(y), free(gamma), free(beta), free(scratch);
    }
}
