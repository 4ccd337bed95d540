#include "kernels/elementwise/clip.h"

#include <string.h>

#include "floats.h"

TEST(a_nan_passes_and_an_infinity_is_clipped) {
    for (int trial = 0; trial < 200; trial++) {
        const mx_clip clip = {random_int(1, 100), trial % 3 ? -1 : -INFINITY,
                              trial % 2 ? 2 : INFINITY};
        float *x = random_floats(clip.count), *y = random_floats(clip.count);
        const float odd[] = {NAN, -NAN, INFINITY, -INFINITY};
        for (int i = 0; i < 4; i++) x[random_int(0, (int)clip.count - 1)] = odd[i];
        void *source = random_int(0, 1) ? x : memcpy(y, x, (size_t)clip.count * sizeof *x);
        mx_clip_routine(&clip, (char *[]){source, (char *)y}, random_int(1, 3));
        for (int64_t i = 0; i < clip.count; i++)
            CHECK(same_float(y[i], isnan(x[i]) ? NAN : fminf(fmaxf(x[i], clip.low), clip.high)));
        free(x), free(y);
    }
}
