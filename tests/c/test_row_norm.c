#include "kernels/normalize/row_norm.h"

#include "floats.h"
#include "variants.h"

TEST(rows_match_the_definition) {
    FOR_EACH_VARIANT (variant) {
        for (int round = 0; round < 30; round++) {
            const int64_t rows = random_int(1, 9), length = random_int(1, round % 5 ? 100 : 3000);
            const mx_row_norm norm = {rows, length, 0.25f, round % 2, true, true};
            float *arrays[] = {random_floats(rows * length), random_floats(length),
                               random_floats(length), random_floats(rows * length)};
            (*MX_CHOOSE(mx_row_norm_routine, variant))(&norm, (char **)arrays, 2);
            for (const float *x = arrays[0], *y = arrays[3]; x < arrays[0] + rows * length;
                 x += length, y += length) {
                double mean = 0, variance = 0;
                for (int64_t i = 0; norm.is_centred && i < length; i++)
                    mean += x[i] / (double)length;
                for (int64_t i = 0; i < length; i++)
                    variance += pow(x[i] - mean, 2) / (double)length;
                for (int64_t i = 0; i < length; i++)
                    CHECK(fabs((x[i] - mean) / sqrt(variance + 0.25) * arrays[1][i] + arrays[2][i] -
                               y[i]) < 1e-5);
            }
            for (int i = 0; i < 4; i++) free(arrays[i]);
        }
    }
}
