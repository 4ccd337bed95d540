/* Stores a vector of floats as the nearest integers, with ties to even. */
#ifndef MX_NARROWING_H
#define MX_NARROWING_H

#include "core/vectors.h"

/* Half a vector of words. */
INLINE void store_int16(float *target, floats x) {
#if LANES == 16
    _mm256_storeu_si256((void *)target, _mm512_cvtepi32_epi16(_mm512_cvtps_epi32(x)));
#elif LANES == 8
    const __m256i whole = _mm256_cvtps_epi32(x);
    _mm_storeu_si128((void *)target, _mm_packs_epi32(_mm256_castsi256_si128(whole),
                                                     _mm256_extracti128_si256(whole, 1)));
#else
    typedef int16_t shorts __attribute__((vector_size(2 * LANES)));
    const shorts whole = __builtin_convertvector(nearest(x), shorts);
    memcpy(target, &whole, sizeof whole);
#endif
}

/* A quarter of a vector of words. Each byte is its integer plus 128. */
INLINE void store_uint8(float *target, floats x) {
#if LANES == 16
    const __m128i bytes = _mm512_cvtepi32_epi8(_mm512_cvtps_epi32(x)) ^ _mm_set1_epi8(INT8_MIN);
#elif LANES == 8
    const __m256i whole = _mm256_cvtps_epi32(x);
    const __m128i shorts =
        _mm_packs_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1));
    const __m128i bytes = _mm_packs_epi16(shorts, shorts) ^ _mm_set1_epi8(INT8_MIN);
#else
    typedef uint8_t narrow __attribute__((vector_size(LANES)));
    const narrow bytes = __builtin_convertvector(nearest(x) + 128, narrow);
#endif
    memcpy(target, &bytes, LANES);
}

#endif
