/* Elementary functions on vectors, beside those of core/activations.h. They err by a few units in
 * the last place, and treat zeros, infinities and NaN as the C library does. */
#ifndef MX_ELEMENTARY_H
#define MX_ELEMENTARY_H

#include <float.h>

#include "core/activations.h"
#include "core/extremes.h"

typedef uint32_t words __attribute__((vector_size(sizeof(floats))));
typedef double doubles __attribute__((vector_size(2 * sizeof(floats))));
typedef uint64_t double_words __attribute__((vector_size(sizeof(doubles))));

#define CONVERTED __builtin_convertvector

static const double PI = 3.141592653589793, LN2 = 0.6931471805599453;
/* Adding this rounds a double to an integer, and leaves that in the lowest bits. */
static const double ROUNDER = 0x1.8p52;

INLINE bool any_lane(ints holds) {
#if LANES == 16
    return _mm512_test_epi32_mask((__m512i)holds, (__m512i)holds);
#elif defined(INTRINSIC)
    return INTRINSIC(movemask_ps)((floats)holds);
#else
    return holds[0] | holds[1] | holds[2] | holds[3];
#endif
}

INLINE floats rounded(floats x) {
    const floats size = magnitude(x);
    return choose(size < 0x1p23f, with_sign_of(size + 0x1p23f - 0x1p23f, x), x);
}

INLINE floats rounded_down(floats x) {
    const floats whole = rounded(x);
    return choose(whole > x, whole - 1, whole);
}

/* A normal, positive `x` is 2^binade times the result, which is from sqrt(1/2) to sqrt(2). */
INLINE floats mantissa_of(floats x, ints *binade) {
    *binade = (ints)((words)x - 0x3f3504f3) >> 23;
    return (floats)((words)x - ((words)*binade << 23));
}

/* With s = f / (2 + f), log(1 + f) is 2 atanh(s), and 2 s is f - s f. */
INLINE floats logarithm(floats x) {
    ints binade;
    const ints is_denormal = x < FLT_MIN;
    const floats f = mantissa_of(choose(is_denormal, x * 0x1p23f, x), &binade) - 1;
    const floats s = f / (2 + f), s2 = s * s;
    const floats series = s2 * POLYNOMIAL(s2, 2.f / 3, 2.f / 5, 2.f / 7, 2.f / 9);
    const floats exponent = CONVERTED(binade - (is_denormal & 23), floats);
    const floats y = exponent * (float)LN2 + (f - s * (f - series));
    const floats special = choose(x == 0, splat(-INFINITY), choose(x < 0, splat(NAN), x));
    return choose(x > 0, choose(x < INFINITY, y, x), special);
}

INLINE floats log_of_one_plus(floats x) {
    const floats sum = 1 + x, lost = (x - (sum - 1)) / sum;
    return logarithm(sum) + choose(lost == lost, lost, splat(0));
}

INLINE floats softplus(floats x) {
    const floats u = exponential(-magnitude(x));
    const floats logarithm = u + u * u * POLYNOMIAL(u, /* of 1 + u, for u <= 1 */
                                                    -0.49999997f, 0.333328426f, -0.249865264f,
                                                    0.19854106f, -0.158475652f, 0.115618452f,
                                                    -0.0667577237f, 0.0252240542f, -0.00446621142f);
    return at_least(x, splat(0)) + logarithm;
}

/* Angles are reduced in double precision, since oscillators let their phase grow large. */
INLINE floats sine_or_cosine(floats x, bool is_cosine) {
    doubles half_turns = CONVERTED(x, doubles) * (1 / PI);
    if (is_cosine) half_turns += 0.5;
    const doubles whole = half_turns + ROUNDER;
    const floats r = CONVERTED((half_turns - (whole - ROUNDER)) * PI, floats), r2 = r * r;
    floats y = r * (1 + r2 * POLYNOMIAL(r2, /* |r| <= pi / 2 */
                                        -0.166666672f, 0.00833333284f, -0.000198410868f,
                                        2.75364641e-06f, -2.40801903e-08f));
    y = (floats)((words)y ^ CONVERTED((double_words)whole, words) << 31);
    const ints is_huge = magnitude(x) > 0x1p26f;
    if (any_lane(is_huge))
        for (int i = 0; i < LANES; i++)
            if (is_huge[i]) y[i] = is_cosine ? cosf(x[i]) : sinf(x[i]);
    return y;
}

INLINE floats arctangent(floats x) {
    const floats size = magnitude(x), z = at_most(size, 1 / size), z2 = z * z;
    const floats y = z + z * z2 * POLYNOMIAL(z2, /* z <= 1 */
                                             -0.333333313f, 0.199997395f, -0.142785683f,
                                             0.110337645f, -0.0865688026f, 0.0625016913f,
                                             -0.0358715393f, 0.0135077713f, -0.00238699722f);
    return with_sign_of(choose(size > 1, (float)(PI / 2) - y, y), x);
}

/* 2^(b log2 |a|) by series in double precision, so that a power that a float can hold comes out
 * exactly. What that does not serve, such as infinities, goes to powf. */
INLINE floats power(floats a, floats b) {
    ints binade;
    const floats size = magnitude(a);
    const doubles m = CONVERTED(mantissa_of(size, &binade), doubles);
    const doubles s = (m - 1) / (m + 1), s2 = s * s, s4 = s2 * s2;
    const doubles atanh =
        1 + s2 * (1. / 3) + s4 * (1. / 5 + s2 * (1. / 7) + s4 * (1. / 9 + s2 * (1. / 11)));
    const doubles t = CONVERTED(b, doubles) * (CONVERTED(binade, doubles) + s * (2 / LN2) * atanh);

    const doubles whole = t + ROUNDER, r = (t - (whole - ROUNDER)) * LN2, r2 = r * r, r4 = r2 * r2;
    const doubles tail =
        1. / 24 + r * (1. / 120) + r2 * (1. / 720 + r * (1. / 5040)) + r4 * (1. / 40320);
    const doubles rest = 1 + r + r2 * (1. / 2 + r * (1. / 6)) + r4 * tail;
    floats y = CONVERTED((doubles)((double_words)rest + ((double_words)whole << 52)), floats);

    const floats exponent = b + 0x1.8p23f;
    const ints is_integer = (exponent - 0x1.8p23f == b) & (magnitude(b) < 0x1p22f);
    const ints vanishes = (a == 0) & (b > 0);
    const ints is_served =
        (size >= FLT_MIN) & (size <= FLT_MAX) & (magnitude(CONVERTED(t, floats)) < 1000);
    y = (floats)(((words)y & (words)~vanishes) | ((words)a & (words)exponent << 31));
    const ints is_left = ~((is_served | vanishes) & (((ints)a >= 0) | is_integer));
    if (any_lane(is_left))
        for (int i = 0; i < LANES; i++)
            if (is_left[i]) y[i] = powf(a[i], b[i]);
    return y;
}

#endif
