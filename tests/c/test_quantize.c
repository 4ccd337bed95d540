#include "kernels/quantize/quantize.h"

#include "floats.h"

static mx_qparams random_qparams(void) {
    const float scales[] = {0.5f, 0.1f, -0.5f, 1.5f, 0.01f};
    const bool is_signed = random_int(0, 1);
    return (mx_qparams){scales[random_int(0, 4)], random_int(0, 255) - 128 * is_signed, is_signed};
}

static int integer(uint8_t byte, mx_qparams q) { return q.is_signed ? (int8_t)byte : byte; }

static int defined(float x, mx_qparams q) {
    const float lowest = q.is_signed ? -128 : 0;
    return (int)fminf(fmaxf(nearbyintf(x / q.scale) + (float)q.zero, lowest), lowest + 255);
}

TEST(floats_round_to_even_before_the_zero_point_is_added) {
    for (int trial = 0; trial < 300; trial++) {
        const mx_quantize quantize = {.count = random_int(1, 200), .target = random_qparams()};
        float *x = random_floats(quantize.count);
        const float odd[] = {NAN, INFINITY, -INFINITY, 3e9f, -3e9f};
        for (int i = 0; i < 5; i++) x[random_int(0, (int)quantize.count - 1)] = odd[i];
        uint8_t *y = malloc((size_t)quantize.count);
        mx_quantize_routine(&quantize, (char *[]){(char *)x, (char *)y}, random_int(1, 3));
        for (int64_t i = 0; i < quantize.count; i++)
            CHECK_EQUAL(integer(y[i], quantize.target), defined(x[i], quantize.target));
        free(x), free(y);
    }
}

TEST(bytes_go_by_way_of_the_floats_that_they_stand_for) {
    uint8_t x[256], y[256];
    for (int i = 0; i < 256; i++) x[i] = (uint8_t)i;
    for (int trial = 0; trial < 300; trial++) {
        const mx_qparams from = random_qparams(), to = random_qparams();
        mx_quantize_routine(&(mx_quantize){256, true, from, to}, (char *[]){(char *)x, (char *)y},
                            random_int(1, 3));
        for (int i = 0; i < 256; i++)
            CHECK_EQUAL(integer(y[i], to),
                        defined((float)(integer(x[i], from) - from.zero) * from.scale, to));
    }
}
