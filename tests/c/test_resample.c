#include "kernels/resample/resample.h"

#include <math.h>
#include <stdlib.h>

#include "check.h"

/* Keys's filter with a = -1/2 reproduces a parabola, and the linear one a line. */
static double curve(const mx_resample *resample, double x, int64_t row, int64_t lane) {
    x /= (double)resample->size;
    return (double)(row - lane) + 3 * x + (resample->is_cubic ? 2 * x * x : 0);
}

TEST(polynomials_are_reproduced_between_the_ends) {
    for (int trial = 0; trial < 200; trial++) {
        const int longest = trial % 10 ? 40 : 7000, size = random_int(4, longest);
        mx_resample r = {random_int(1, 3), size, random_int(1, longest), .squeeze = 1};
        r.inner = random_int(1, 5);
        r.is_cubic = random_int(0, 1), r.coefficient = -0.5, r.radius = 1 + r.is_cubic;
        r.coordinates = (mx_coordinates){0.5, size - 3, (double)r.length, 1};
        const int64_t count = r.outer * r.length * r.inner;
        float *source = malloc(sizeof(float) * (size_t)(r.outer * size * r.inner));
        float *target = malloc(sizeof(float) * (size_t)count);
        for (int64_t i = 0; i < r.outer * size * r.inner; i++)
            source[i] =
                (float)curve(&r, (double)(i / r.inner % size), i / r.inner / size, i % r.inner);
        for (int64_t i = 0; i < count; i++) target[i] = NAN;
        mx_resample_routine(&r, (char *[]){(char *)source, (char *)target}, random_int(1, 4));
        for (int64_t i = 0; i < count; i++) {
            const double x = (i / r.inner % r.length + 0.5) * (size - 3) / r.length + 1;
            CHECK(fabs(target[i] - curve(&r, x, i / r.inner / r.length, i % r.inner)) < 1e-5);
        }
        free(source), free(target);
    }
}

TEST(a_widened_filter_repeats_the_ends_or_leaves_them_out) {
    float source[] = {8, 16, 0, 0}, target[2];
    mx_resample r = {1, 4, 2, 1, {0.5, 4, 2, -0.5}, .radius = 2, .squeeze = 0.5};
    /* The weights are 1, 3, 3 and 1, and the first lies before the start. */
    mx_resample_routine(&r, (char *[]){(char *)source, (char *)target}, 1);
    CHECK(target[0] == 10 && target[1] == 2);
    r.excludes_outside = true;
    mx_resample_routine(&r, (char *[]){(char *)source, (char *)target}, 1);
    CHECK(fabs(target[0] - 72. / 7) < 1e-5 && fabs(target[1] - 16. / 7) < 1e-5);
}
