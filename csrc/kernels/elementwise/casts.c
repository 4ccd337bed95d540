/* Conversions between types, as NumPy's `astype` on x86-64 does them. floats.simd.c has faster ones
 * for the commonest, to float32. */
#include <stddef.h>

#include "elements.h"

static inline uint32_t bits_of(float x) { return (union { float x; uint32_t bits; }){x}.bits; }
static inline float float_of(uint32_t bits) { return (union { uint32_t bits; float x; }){bits}.x; }

/* Without a denormal float32 on the way, since graphs take those for zero. */
static inline float from_half(uint16_t half) {
    const uint32_t size = half & 0x7fffu, rebias = (size >= 0x7c00 ? 224u : 112u) << 23;
    const uint32_t denormal = bits_of((float)(int32_t)size * 0x1p-24f), is_small = -(size < 0x400);
    const uint32_t bits = (denormal & is_small) | (((size << 13) + rebias) & ~is_small);
    return float_of((half & 0x8000u) << 16 | bits);
}

static inline uint16_t to_half(float x) {
    const uint32_t size = bits_of(x) & INT32_MAX;
    const uint32_t denormal = bits_of(float_of(size) + 0.5f) - bits_of(0.5f); /* the sum rounds */
    const uint32_t normal = (size - (112u << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    const uint32_t large = size > 0x7f800000 ? 0x7e00 : 0x7c00;
    const uint32_t is_small = -(size < bits_of(0x1p-14f));
    const uint32_t rest = size < bits_of(0x1p16f) ? normal : large;
    return (uint16_t)((bits_of(x) >> 16 & 0x8000) | (denormal & is_small) | (rest & ~is_small));
}

/* C leaves it undefined what a float beyond an integer's range becomes. Here it is the lowest
 * int32 or int64, of which a narrower type keeps the last bits. */
#define TRUNCATED(T, limit) (T)(A > -limit && A < limit ? A : -limit)
#define TO_INT32 TRUNCATED(int32_t, 0x1p31f)
#define TO_INT64 TRUNCATED(int64_t, 0x1p63f)

#define FROM_INTEGER(F, source, S, value)                                                          \
    FROM(F, source, S, value, value, value) F(uint64, uint64_t, source, S, value)
#define FROM(F, source, S, value, narrow, wide)                                                    \
    F(bool, uint8_t, source, S, value != 0)                                                        \
    F(int8, int8_t, source, S, narrow) F(uint8, uint8_t, source, S, narrow)                        \
    F(int16, int16_t, source, S, narrow) F(uint16, uint16_t, source, S, narrow)                    \
    F(int32, int32_t, source, S, narrow) F(uint32, uint32_t, source, S, wide)                      \
    F(int64, int64_t, source, S, wide)                                                             \
    F(float32, float, source, S, value) F(float64, double, source, S, value)

#define ALL(F)                                                                                     \
    FROM_INTEGER(F, bool, uint8_t, (A != 0))                                                       \
    FROM_INTEGER(F, int8, int8_t, A) FROM_INTEGER(F, uint8, uint8_t, A)                            \
    FROM_INTEGER(F, int16, int16_t, A) FROM_INTEGER(F, uint16, uint16_t, A)                        \
    FROM_INTEGER(F, int32, int32_t, A) FROM_INTEGER(F, uint32, uint32_t, A)                        \
    FROM_INTEGER(F, int64, int64_t, A) FROM_INTEGER(F, uint64, uint64_t, A)                        \
    FROM(F, float32, float, A, TO_INT32, TO_INT64)                                                 \
    FROM(F, float64, double, A, TO_INT32, TO_INT64)                                                \
    F(float32, float, float16, uint16_t, from_half(A))                                             \
    F(float16, uint16_t, float32, float, to_half(A))

#define DEFINE(target, T, source, S, expression) ELEMENTS(target##_of_##source, T, S, S, expression)
#define LIST(target, T, source, ...) {#target ":" #source, target##_of_##source},

ALL(DEFINE)

mx_function_list mx_casts = {ALL(LIST){NULL, NULL}};
