/* Data for the tests of the float kernels. */
#ifndef FLOATS_H
#define FLOATS_H

#include <math.h>
#include <stdlib.h>

#include "check.h"

/* Multiples of a quarter, whose sums are exact in any order. Exactly `count` are allocated, so
 * that the sanitizer sees any access beyond them. */
static inline float *random_floats(int64_t count) {
    float *values = malloc((size_t)count * sizeof *values);
    for (int64_t i = 0; i < count; i++) values[i] = (float)random_int(-20, 20) / 4;
    return values;
}

static inline bool same_float(float a, float b) { return a == b || (isnan(a) && isnan(b)); }

static inline float larger(float a, float b) { return isnan(a + b) ? NAN : fmaxf(a, b); }
static inline float smaller(float a, float b) { return isnan(a + b) ? NAN : fminf(a, b); }

#endif
