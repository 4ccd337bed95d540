/* Activation functions on vectors. They err by a few units in the last place, and keep NaN. The
 * polynomials are minimax fits over the ranges that are named beside them. */
#ifndef MX_ACTIVATIONS_H
#define MX_ACTIVATIONS_H

#include "epilogue.h"
#include "vectors.h"

static const float LOG2_E = 1.44269504f;

INLINE floats horner(floats x, const float *terms, int count) {
    floats sum = splat(terms[count - 1]);
    UNROLLED (int i = count - 2; i >= 0; i--) sum = sum * x + terms[i];
    return sum;
}

/* The constant term comes first. */
#define POLYNOMIAL(x, ...) \
    horner(x, (const float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) / sizeof(float))

/* e^x = 2^n * (1 + result), for x from -104 to 89. */
INLINE floats reduced_exp(floats x, floats *n) {
    *n = nearest(x * LOG2_E);
    const floats r = x - *n * 0.693359375f + *n * 2.12194440e-4f; /* ln 2, in two parts */
    return r + r * r *
                   POLYNOMIAL(r, /* |r| <= ln 2 / 2 */
                              0.49999997f, 0.166665435f, 0.0416672006f, 0.0083665438f,
                              0.00138825271f);
}

INLINE floats exponential(floats x) {
    floats n, fraction = reduced_exp(clipped(x, -104, 89), &n);
    return times_power_of_two(1 + fraction, n);
}

/* e^x - 1, for an `x` that is not positive. */
INLINE floats exp_minus_one(floats x) {
    floats n, fraction = reduced_exp(at_least(x, splat(-20)), &n);
    const floats power = times_power_of_two(splat(1), n);
    return power * fraction + (power - 1);
}

/* 2^x. With x * log2(e) it is a quicker e^x, whose error grows with x as that product's does. */
INLINE floats power_of_two(floats x) {
#if LANES == 16 /* these two instructions split x at its floor, whatever its size */
    const floats n = x, fraction = _mm512_reduce_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
#else
    x = clipped(x, -160, 160);
    const floats n = nearest(x - 0.5f), fraction = x - n;
#endif
    return times_power_of_two(POLYNOMIAL(fraction, /* from 0 to 1 */ 1, 0.693151295f, 0.240164444f,
                                         0.0557999574f, 0.00901697017f, 0.00186715834f),
                              n);
}

INLINE floats sigmoid(floats x) { return 1 / (1 + exponential(-x)); }

INLINE floats swish(floats x, float beta) { return x / (1 + power_of_two(x * (-beta * LOG2_E))); }

INLINE floats hyperbolic_tangent(floats x) {
    const floats e = exp_minus_one(-2 * magnitude(x));
    return with_sign_of(magnitude(e / (e + 2)), x);
}

INLINE floats error_function(floats x) {
    const floats z = at_most(magnitude(x), splat(4.2f));
    const floats log_erfc =
        z * POLYNOMIAL(z, /* z <= 4.2, where erf is 1 */
                       -1.12837923f, -0.636616468f, -0.102814443f, 0.019321803f, -0.000205834687f,
                       -0.00125166331f, 0.000380971935f, -4.07041007e-05f);
    return with_sign_of(magnitude(exp_minus_one(log_erfc)), x);
}

/* Its error is absolute, and under 2e-7 beside the result's own rounding. */
INLINE floats gelu(floats x) {
    const floats z = at_most(magnitude(x), splat(7));
    const floats log2_tail = POLYNOMIAL(z, /* of the normal distribution, for z <= 6 */
                                        -1, -1.15112185f, -0.459041506f, -0.0530276671f,
                                        0.00782350637f, -0.000689342385f, 2.38617831e-05f);
    return at_least(x, splat(0)) - z * power_of_two(log2_tail);
}

INLINE floats gelu_tanh(floats x) {
    return x / (1 + power_of_two(x * (-2.30220819f - 0.10294324f * x * x)));
}

INLINE floats elu(floats x, float alpha) {
    return at_least(x, splat(0)) + alpha * exp_minus_one(at_most(x, splat(0)));
}

INLINE floats mish(floats x) {
    const floats e = exponential(at_most(x, splat(20))), top = e * (e + 2);
    return x * (top / (top + 2));
}

INLINE floats hard_sigmoid(floats x, float alpha, float beta) {
    return clipped(x * alpha + beta, 0, 1);
}

INLINE floats clamped(const mx_clamp *clamp, floats x) {
    if (!clamp->applies) return x;
    if (clamp->slope != 1) x = choose(x < 0, x * clamp->slope, x);
    return clipped(x, clamp->low, clamp->high);
}

#endif
