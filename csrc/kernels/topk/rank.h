/* Floats as integers that sort the same way, since those have no NaN to keep loops scalar. */
#ifndef MX_RANK_H
#define MX_RANK_H

#include "core/simd.h"

/* Both zeros are equal, and every NaN comes last. `negation` is 0, or -1 to negate the element. */
MX_INLINE int32_t mx_rank(const void *element, int32_t negation) {
    int32_t bits;
    memcpy(&bits, element, sizeof bits);
    const int32_t magnitude = bits & INT32_MAX, infinity = 0x7F800000;
    const int32_t sign = (bits >> 31) ^ negation, is_nan = (infinity - magnitude) >> 31;
    return (((magnitude ^ sign) - sign) & ~is_nan) | (INT32_MAX & is_nan);
}

#endif
