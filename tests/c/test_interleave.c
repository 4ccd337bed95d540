#include "kernels/copy/interleave.h"

#include <stdlib.h>

#include "check.h"
#include "variants.h"

TEST(each_byte_goes_from_its_plane_to_its_pixel) {
    FOR_EACH_VARIANT (variant) for (int trial = 0; trial < 200; trial++) {
        const mx_interleave sizes = {random_int(1, 3), random_int(1, 100), random_int(2, 4),
                                     1 << random_int(0, 2)};
        const int64_t count = sizes.images * sizes.pixels * sizes.channels * sizes.itemsize;
        char *planes = malloc((size_t)count), *pixels = malloc((size_t)count);
        for (int64_t i = 0; i < count; i++) planes[i] = (char)random_int(0, 127);
        MX_CHOOSE(mx_interleave_routine, variant)(&sizes, (char *[]){planes, pixels},
                                                  random_int(1, 3));

        for (int64_t i = 0; i < count; i++) {
            const int64_t item = i / sizes.itemsize, pixel = item / sizes.channels;
            const int64_t plane = pixel / sizes.pixels * sizes.channels + item % sizes.channels;
            const int64_t origin = plane * sizes.pixels + pixel % sizes.pixels;
            CHECK_EQUAL(pixels[i], planes[origin * sizes.itemsize + i % sizes.itemsize]);
        }
        free(planes), free(pixels);
    }
}
