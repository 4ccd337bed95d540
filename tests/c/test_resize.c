#include "kernels/resample/resize.h"

#include "floats.h"
#include "variants.h"

static double within(const mx_coordinates *map, int64_t cell, int64_t size, bool is_linear) {
    const double x = fmin(fmax(mx_coordinate(map, cell), 0), (double)size - 1);
    return is_linear ? x : floor(x);
}

TEST(a_ramp_stays_a_ramp_and_gaps_stay_untouched) {
    FOR_EACH_VARIANT (variant) for (int trial = 0; trial < 60; trial++) {
        const int64_t channels = random_int(1, 40), pitch = channels + random_int(0, 3);
        const int64_t height = random_int(1, 5), width = random_int(1, 9), rows = random_int(1, 7);
        const int64_t columns = trial % 10 ? random_int(1, 20) : 700;
        const mx_resize resize = {
            channels,
            {{1, 1, .kernel = 1},
             {height, rows, .input_stride = width * channels, .result_stride = columns * pitch},
             {width, columns, .input_stride = channels, .result_stride = pitch}},
            {0.5, (double)height, (double)rows, -0.5},
            {0, (double)width, (double)columns, 0},
            trial % 3};
        float *x = random_floats(height * width * channels);
        float *y = random_floats(rows * columns * pitch);
        for (int64_t i = 0; i < height * width * channels; i++) x[i] = (float)i;
        for (int64_t i = 0; i < rows * columns * pitch; i++) y[i] = -1;
        MX_CHOOSE(mx_resize_routine, variant)(&resize, (char *[]){(char *)x, (char *)y}, 2);
        for (int64_t i = 0; i < rows * columns * pitch; i++) {
            const double down = within(&resize.down, i / pitch / columns, height, resize.is_linear);
            const double across =
                within(&resize.across, i / pitch % columns, width, resize.is_linear);
            const double ramp =
                (down * (double)width + across) * (double)channels + (double)(i % pitch);
            CHECK(fabs(y[i] - (i % pitch < channels ? ramp : -1)) < 1e-3);
        }
        free(x), free(y);
    }
}
