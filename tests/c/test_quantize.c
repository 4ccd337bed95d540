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

TEST(bytes_stand_for_their_distance_from_the_zero_point) {
    uint8_t x[256];
    float y[256];
    for (int i = 0; i < 256; i++) x[i] = (uint8_t)i;
    for (int trial = 0; trial < 50; trial++) {
        const mx_qparams q = random_qparams();
        mx_dequantize_routine(&(mx_quantize){.count = 256, .source = q},
                              (char *[]){(char *)x, (char *)y}, random_int(1, 3));
        for (int i = 0; i < 256; i++) CHECK(y[i] == (float)(integer(x[i], q) - q.zero) * q.scale);
    }
}

TEST(the_scale_and_the_zero_point_may_be_operands) {
    for (int trial = 0; trial < 100; trial++) {
        mx_qparams q = random_qparams();
        float *x = random_floats(77);
        uint8_t zero = (uint8_t)q.zero, y[77];
        const mx_quantize quantize = {.count = 77, .target.is_signed = q.is_signed};
        char *operands[] = {(char *)x, (char *)&q.scale, (char *)&zero, (char *)y};
        mx_quantize_by_routine(&quantize, operands, 2);
        for (int i = 0; i < 77; i++) CHECK_EQUAL(integer(y[i], q), defined(x[i], q));
        free(x);
    }
}

TEST(dynamic_bytes_span_the_floats_and_zero) {
    for (int trial = 0; trial < 300; trial++) {
        const int count = random_int(1, 200);
        const float shift = (float)random_int(-8, 8), factor = (float)random_int(0, 9);
        float *x = random_floats(count), low = 0, high = 0, scale;
        for (int i = 0; i < count; i++) x[i] = (x[i] + shift) * factor;
        if (trial % 10 == 0) x[random_int(0, count - 1)] = trial % 20 ? NAN : -NAN;
        for (int i = 0; i < count; i++) low = smaller(low, x[i]), high = larger(high, x[i]);
        uint8_t zero, *y = malloc((size_t)count);
        mx_dynamic_quantize_routine(&(mx_quantize){.count = count},
                                    (char *[]){(char *)x, (char *)y, (char *)&scale, (char *)&zero},
                                    random_int(1, 3));
        CHECK(same_float(scale, high == low ? 1 : (high - low) / 255));
        CHECK_EQUAL(zero, defined(-low, (mx_qparams){scale, 0, false}));
        for (int i = 0; i < count; i++)
            CHECK_EQUAL(y[i], defined(x[i], (mx_qparams){scale, zero, false}));
        free(x), free(y);
    }
}
