#include "kernels/log_softmax/log_softmax.h"

#include <string.h>

#include "floats.h"
#include "variants.h"

static double expected_at(const float *column, int64_t length, int64_t stride, int64_t at) {
    int64_t top = 0;
    double others = 0;
    for (int64_t i = 0; i < length; i++) top = column[i * stride] > column[top] ? i * stride : top;
    for (int64_t i = 0; i < length; i++)
        others += i * stride == top ? 0 : exp((double)column[i * stride] - column[top]);
    return (double)column[at * stride] - column[top] - log1p(others);
}

TEST(even_results_near_zero_have_their_digits) {
    FOR_EACH_VARIANT(variant) for (int trial = 0; trial < 150; trial++) {
        const mx_log_softmax shape = {random_int(1, 3), random_int(1, 40),
                                      trial % 2 ? 1 : random_int(2, 35)};
        const int64_t count = shape.outer * shape.length * shape.inner;
        float *x = random_floats(count), *y = random_floats(count);
        for (int64_t i = 0; i < count; i++) x[i] += random_int(0, 20) ? 0 : 30;
        const float odd[] = {NAN, -INFINITY, 0};
        x[random_int(0, (int)count - 1)] = odd[trial % 3];
        void *source = random_int(0, 1) ? x : memcpy(y, x, (size_t)count * sizeof *x);
        MX_LOG_SOFTMAX_ROUTINE(variant)(&shape, (char *[]){source, (char *)y}, random_int(1, 3));

        for (int64_t i = 0; i < count; i++) {
            const int64_t at = i / shape.inner % shape.length;
            const double want = expected_at(x + i - at * shape.inner, shape.length, shape.inner, at);
            CHECK(same_float(y[i], (float)want) || fabs(y[i] - want) <= 1e-6 * fabs(want));
        }
        free(x), free(y);
    }
}
