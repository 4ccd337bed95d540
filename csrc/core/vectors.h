/* Vectors of LANES floats, for kernels that have one source for every instruction set.
 *
 * The build compiles each *.simd.c once for each set. Such a file includes this one, and names what
 * it exports with VARIANT(name). Others reach that through MX_VARIANTS and MX_CHOOSE in cpu.h. */
#ifndef MX_VECTORS_H
#define MX_VECTORS_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#if defined(MX_BUILDS_AVX512)
#define VARIANT(name) name##_avx512
#define LANES 16
#define REGISTERS 32
#define INTRINSIC(name) _mm512_##name
#elif defined(MX_BUILDS_AVX2)
#define VARIANT(name) name##_avx2
#define LANES 8
#define REGISTERS 16
#define INTRINSIC(name) _mm256_##name
#else
#define VARIANT(name) name##_portable
#define LANES 4
#define REGISTERS 16
#ifdef __x86_64__
#define INTRINSIC(name) _mm_##name
#endif
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 32") for

/* Keeps the compiler from working out anything ahead from this integer, pointer or vector. What it
 * moves out of a loop takes registers that a kernel needs for its sums. */
#define HIDE(value) __asm__ volatile("" : "+r"(value))
#ifdef __x86_64__
#define HIDE_VECTOR(value) __asm__ volatile("" : "+v"(value))
#else
#define HIDE_VECTOR(value) (void)(value)
#endif

/* If `value` is `constant`, runs the statement with that as `name`, so that the compiler makes a
 * version of it for that number. */
#define IF_CONSTANT(name, constant, value, ...) \
    if ((value) == (constant)) {                \
        enum { name = constant };               \
        __VA_ARGS__;                            \
    }

typedef float floats __attribute__((vector_size(LANES * sizeof(float))));
/* Also what a comparison gives: -1 where it holds, and 0 elsewhere. */
typedef int32_t ints __attribute__((vector_size(sizeof(floats))));

INLINE floats splat(float x) { return x - (floats){0}; } /* adding 0 would cost an instruction */

INLINE ints lane_numbers(void) {
    ints numbers;
    UNROLLED (int i = 0; i < LANES; i++) numbers[i] = i;
    return numbers;
}

INLINE floats load(const float *source) {
    floats lanes;
    memcpy(&lanes, source, sizeof lanes);
    return lanes;
}

INLINE void store(float *target, floats lanes) { memcpy(target, &lanes, sizeof lanes); }

/* The first `count` lanes, from 0 to LANES of them. The others load as zeros. ASan cannot see a
 * masked access, so it gets a memcpy. */
INLINE floats load_part(const float *source, int64_t count) {
    if (__builtin_constant_p(count) && count == LANES) return load(source);
#if LANES == 16 && !defined(__SANITIZE_ADDRESS__)
    return _mm512_maskz_loadu_ps((__mmask16)((1u << count) - 1), source);
#elif LANES == 8 && !defined(__SANITIZE_ADDRESS__)
    return _mm256_maskload_ps(source, (__m256i)(lane_numbers() < (int32_t)count));
#else
    floats lanes = {0};
    memcpy(&lanes, source, (size_t)count * sizeof(float));
    return lanes;
#endif
}

INLINE void store_part(float *target, floats lanes, int64_t count) {
    /* AVX2's masked store takes dozens of cycles on AMD, so a whole vector is worth a branch. */
    if ((LANES < 16 || __builtin_constant_p(count)) && count == LANES) {
        store(target, lanes);
        return;
    }
#if LANES == 16 && !defined(__SANITIZE_ADDRESS__)
    _mm512_mask_storeu_ps(target, (__mmask16)((1u << count) - 1), lanes);
#elif LANES == 8 && !defined(__SANITIZE_ADDRESS__)
    _mm256_maskstore_ps(target, (__m256i)(lane_numbers() < (int32_t)count), lanes);
#else
    memcpy(target, &lanes, (size_t)count * sizeof(float));
#endif
}

INLINE floats choose(ints where, floats then, floats otherwise) {
    return (floats)((where & (ints)then) | (~where & (ints)otherwise));
}

/* These two keep a NaN in `x`, and ignore one in the limit. */
#ifdef INTRINSIC
INLINE floats at_least(floats x, floats low) { return INTRINSIC(max_ps)(low, x); }
INLINE floats at_most(floats x, floats high) { return INTRINSIC(min_ps)(high, x); }
#else
INLINE floats at_least(floats x, floats low) { return choose(x < low, low, x); }
INLINE floats at_most(floats x, floats high) { return choose(x > high, high, x); }
#endif

INLINE floats clipped(floats x, float low, float high) {
    return at_most(at_least(x, splat(low)), splat(high));
}

INLINE floats magnitude(floats x) { return (floats)((ints)x & INT32_MAX); }

/* For an `x` that is not negative. */
INLINE floats with_sign_of(floats x, floats sign) {
    return (floats)((ints)x | ((ints)sign & INT32_MIN));
}

INLINE floats square_root(floats x) {
#ifdef INTRINSIC
    return INTRINSIC(sqrt_ps)(x);
#else
    UNROLLED (int i = 0; i < LANES; i++) x[i] = sqrtf(x[i]);
    return x;
#endif
}

/* The nearest integers, with ties to even, for magnitudes below 2^22. */
INLINE floats nearest(floats x) {
#if LANES == 16
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
#elif LANES == 8
    return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
#else
    return x + 0x1.8p23f - 0x1.8p23f;
#endif
}

/* x * 2^n, for integers `n` from -250 to 250. */
INLINE floats times_power_of_two(floats x, floats n) {
#if LANES == 16
    return _mm512_scalef_ps(x, n);
#else
    typedef uint32_t bits __attribute__((vector_size(sizeof(floats))));
    /* In two factors, each of which is a normal number. */
    const bits exponents = (bits)(n + (0x1p23f + 2 * 127)) & 511, half = exponents >> 1;
    return x * (floats)(half << 23) * (floats)((exponents - half) << 23);
#endif
}

/* Swaps each lane with the one `distance` away, which is a constant power of two. */
INLINE floats swapped(floats x, int distance) {
    floats y;
    UNROLLED (int i = 0; i < LANES; i++) y[i] = x[i ^ distance];
    return y;
}

INLINE float sum_of_lanes(floats x) {
    UNROLLED (int distance = LANES / 2; distance; distance /= 2) x += swapped(x, distance);
    return x[0];
}

/* For lanes that are not NaN. */
INLINE float largest_lane(floats x) {
    UNROLLED (int distance = LANES / 2; distance; distance /= 2)
        x = at_least(x, swapped(x, distance));
    return x[0];
}

#endif
