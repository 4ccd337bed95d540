/* What the kernels of direct.h do with AVX-512's vectors. */
#ifndef MX_DIRECT_VECTORS_H
#define MX_DIRECT_VECTORS_H

#include <immintrin.h>
#include <string.h>

#include "direct.h"

#define TARGET __attribute__((target("avx512f,avx512bw,avx512vl,avx512vnni,avx512bf16,fma")))
#define INLINE TARGET static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16") for

/* Adds to each word the products of its four bytes, or of its two bfloat16s. Given the intrinsics,
 * GCC 12 copies every sum to another register and back. */
INLINE __m512i dot(mx_direct_type type, __m512i sums, __m512i data, __m512i weights) {
    if (type == MX_INT8)
        __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(data), "v"(weights));
    else
        __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(data), "v"(weights));
    return sums;
}

INLINE __m512 from_bfloat16(__m256i x) {
    return (__m512)_mm512_slli_epi32(_mm512_cvtepu16_epi32(x), 16);
}

INLINE __m512i to_bfloat16(__m512 first, __m512 second) {
    return (__m512i)_mm512_cvtne2ps_pbh(second, first);
}

/* These move the first `count` bytes of a vector, or of half a one, and at least 1. ASan cannot
 * see a masked access, but can check a memcpy. */
#ifdef __SANITIZE_ADDRESS__
#define LOAD(type, masked) \
    type bytes = {0};      \
    return memcpy(&bytes, source, (size_t)count), bytes
#define STORE(masked) memcpy(target, &bytes, (size_t)count)
#else
#define LOAD(type, masked) return masked(~(uint64_t)0 >> (64 - count), source)
#define STORE(masked) masked(target, ~(uint64_t)0 >> (64 - count), bytes)
#endif

INLINE __m512i load_bytes(const uint8_t *source, int64_t count) {
    LOAD(__m512i, _mm512_maskz_loadu_epi8);
}
INLINE __m256i load_half(const uint8_t *source, int64_t count) {
    LOAD(__m256i, _mm256_maskz_loadu_epi8);
}
INLINE void store_bytes(uint8_t *target, __m512i bytes, int64_t count) {
    STORE(_mm512_mask_storeu_epi8);
}
INLINE void store_half(uint8_t *target, __m256i bytes, int64_t count) {
    STORE(_mm256_mask_storeu_epi8);
}

INLINE __m512 scaled(__m512i sums, const float *scales, const float *bias) {
    return _mm512_fmadd_ps(_mm512_cvtepi32_ps(sums), _mm512_loadu_ps(scales),
                           _mm512_loadu_ps(bias));
}

/* Rounds two vectors to shorts of at most 255, which alternate between them in fours. Without the
 * limit, a float too large for a word would come out as the lowest one. */
INLINE __m512i nearest_shorts(__m512 a, __m512 b) {
    const __m512 most = _mm512_set1_ps(255);
    return _mm512_packus_epi32(_mm512_cvtps_epi32(_mm512_min_ps(most, a)),
                               _mm512_cvtps_epi32(_mm512_min_ps(most, b)));
}

#endif
