/* 2 ** (b log2 |a|) by series in double precision, so that a power that a float can hold comes out
 * exactly. What that does not serve, such as zeros and infinities, goes to powf. */
#include "power.h"

#include <float.h>

#include "core/simd.h"

enum { BLOCK = 128 };

static const double LN2 = 0.6931471805599453;

typedef union {
    float value;
    uint32_t bits;
} float_bits;

typedef union {
    double value;
    uint64_t bits;
} double_bits;

MX_INLINE double log2_of_size(float x) {
    const uint32_t root_of_half = 0x3f3504f3;
    float_bits size = {fabsf(x)};
    int32_t binade = (int32_t)(size.bits - root_of_half) >> 23;
    double mantissa = (float_bits){.bits = size.bits - ((uint32_t)binade << 23)}.value;
    double s = (mantissa - 1) / (mantissa + 1), s2 = s * s, s4 = s2 * s2;
    double tail = 1. / 5 + s2 * (1. / 7) + s4 * (1. / 9 + s2 * (1. / 11));
    return binade + s * (2 / LN2) * (1 + s2 * (1. / 3) + s4 * tail);
}

/* Adding 1.5 times a large power of two rounds a number, and leaves it in the lowest bits. */
MX_INLINE double two_to_the(double t) {
    double_bits whole = {t + 0x1.8p52};
    double r = (t - (whole.value - 0x1.8p52)) * LN2, r2 = r * r, r4 = r2 * r2;
    double tail = 1. / 24 + r * (1. / 120) + r2 * (1. / 720 + r * (1. / 5040)) + r4 * (1. / 40320);
    double_bits rest = {1 + r + r2 * (1. / 2 + r * (1. / 6)) + r4 * tail};
    return (double_bits){.bits = rest.bits + (whole.bits << 52)}.value;
}

/* Short loops, so that the processor can overlap their long chains. */
MX_VECTORISED static void raise_block(const float *a, const float *b, float *restrict target,
                                      int count) {
    double logarithms[BLOCK];
    int served[BLOCK], all_served = 1;
    for (int i = 0; i < count; i++) logarithms[i] = b[i] * log2_of_size(a[i]);
    for (int i = 0; i < count; i++) target[i] = (float)two_to_the(logarithms[i]);
    for (int i = 0; i < count; i++) {
        float_bits whole = {b[i] + 0x1.8p23f};
        int is_integer = (whole.value - 0x1.8p23f == b[i]) & (fabsf(b[i]) < 0x1p22f);
        int is_normal = (fabsf(a[i]) >= FLT_MIN) & (fabsf(a[i]) <= FLT_MAX);
        uint32_t sign = (float_bits){a[i]}.bits & whole.bits << 31;
        target[i] = (float_bits){.bits = (float_bits){target[i]}.bits | sign}.value;
        served[i] = is_normal & ((a[i] > 0) | is_integer) & (fabsf((float)logarithms[i]) < 1000);
        all_served &= served[i];
    }
    for (int i = 0; i < count && !all_served; i++)
        if (!served[i]) target[i] = powf(a[i], b[i]);
}

MX_INLINE void gather(float *into, const float *source, int64_t step, int count) {
    if (step == 1)
        memcpy(into, source, (size_t)count * sizeof *into);
    else
        for (int i = 0; i < count; i++) into[i] = source[i * step];
}

void mx_power(const float *a, int64_t a_step, const float *b, int64_t b_step, float *target,
              int64_t count) {
    float bases[BLOCK], exponents[BLOCK];
    for (int64_t done = 0; done < count; done += BLOCK) {
        int width = count - done < BLOCK ? (int)(count - done) : BLOCK;
        gather(bases, a + done * a_step, a_step, width);
        if (b_step || !done) gather(exponents, b + done * b_step, b_step, width);
        raise_block(bases, exponents, target + done, width);
    }
}
