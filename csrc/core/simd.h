/* For kernels that gain nothing from AVX-512: loops that the compiler vectorises, and vectors of
 * eight floats. The others use vectors.h. */
#ifndef MX_SIMD_H
#define MX_SIMD_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* MX_VECTORISED compiles a function for each instruction set, and picks one at load time. They
 * pass vectors differently, so whatever takes or returns one must be MX_INLINE. */
#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__)
#define MX_VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define MX_VECTORISED
#endif
#define MX_INLINE static inline __attribute__((always_inline))
#pragma GCC diagnostic ignored "-Wpsabi"

enum { MX_LANES = 8 };

typedef float mx_floats __attribute__((vector_size(MX_LANES * sizeof(float))));
typedef int32_t mx_ints __attribute__((vector_size(MX_LANES * sizeof(int32_t))));

MX_INLINE mx_floats mx_load(const float *source) {
    mx_floats lanes;
    memcpy(&lanes, source, sizeof lanes);
    return lanes;
}

MX_INLINE void mx_store(float *target, mx_floats lanes) { memcpy(target, &lanes, sizeof lanes); }

MX_INLINE mx_floats mx_select(mx_ints mask, mx_floats if_set, mx_floats if_clear) {
    return (mx_floats)((mask & (mx_ints)if_set) | (~mask & (mx_ints)if_clear));
}

/* As in NumPy, a NaN on either side wins: the loop, which becomes one instruction, lets `b`'s
 * through, and a mask of all ones is a NaN. */
MX_INLINE mx_floats mx_max(mx_floats a, mx_floats b) {
    float left[MX_LANES], right[MX_LANES];
    mx_store(left, a), mx_store(right, b);
#pragma GCC unroll 1
    for (int i = 0; i < MX_LANES; i++) left[i] = left[i] > right[i] ? left[i] : right[i];
    return (mx_floats)((mx_ints)mx_load(left) | (a != a));
}

#endif
