/* Vectors of LANES floats. The file that includes this one defines LANES and TARGET, and may
 * define LOAD_PART and STORE_PART for the first lanes of a vector. */
#ifndef MX_WINOGRAD_VECTORS_H
#define MX_WINOGRAD_VECTORS_H

#include <string.h>

#include "stages.h"

/* ASan cannot see a masked access, and GCC 12 misreports its temporary. It can check a memcpy. */
#ifdef __SANITIZE_ADDRESS__
#undef LOAD_PART
#undef STORE_PART
#endif

#define INLINE TARGET static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16") for

typedef float floats __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t mask __attribute__((vector_size(LANES * sizeof(float))));

INLINE floats load(const float *source, int64_t count) {
#ifdef LOAD_PART
    if (!__builtin_constant_p(count)) return LOAD_PART(source, count);
#endif
    floats lanes = {0};
    memcpy(&lanes, source, (size_t)count * sizeof(float));
    return lanes;
}

INLINE void store(float *target, floats lanes, int64_t count) {
#ifdef STORE_PART
    if (!__builtin_constant_p(count)) {
        STORE_PART(target, lanes, count);
        return;
    }
#endif
    memcpy(target, &lanes, (size_t)count * sizeof(float));
}

INLINE floats choose(mask where, floats then, floats otherwise) {
    return (floats)((where & (mask)then) | (~where & (mask)otherwise));
}

INLINE floats clamp(const mx_clamp *shape, floats x) {
    if (!shape->applies) return x;
    floats zero = {0}, low = zero + shape->low, high = zero + shape->high;
    if (shape->slope != 1) x = choose(x < zero, x * shape->slope, x);
    x = choose(x < low, low, x);
    return choose(x > high, high, x);
}

#endif
