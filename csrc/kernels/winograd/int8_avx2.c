#ifdef __x86_64__
#include <immintrin.h>

#define LANES 8
#define ROWS 5
#define TARGET __attribute__((target("avx2,fma")))
#define DOT(sums, a, b) (sums += (words)_mm256_madd_epi16((__m256i)(a), (__m256i)(b)))
#define SHORTS_AT(bytes) _mm256_cvtepu8_epi16(_mm_loadu_si128(bytes))
#define WORDS_AT(bytes) _mm256_cvtepu8_epi32(_mm_loadl_epi64(bytes))

TARGET static inline __m128i NEAREST_BYTES(__m256 y) {
    __m256i whole = _mm256_cvtps_epi32(_mm256_min_ps(_mm256_set1_ps(255), y));
    __m128i halves =
        _mm_packs_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1));
    return _mm_packus_epi16(halves, halves);
}

#define STAGES mx_int8_avx2
#include "int8_stages.h"
#endif
