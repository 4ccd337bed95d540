#ifdef __x86_64__
#include <immintrin.h>

#define LANES 16
#define ROWS 8
#define TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vnni,fma")))
/* Given the intrinsic, GCC 12 copies every sum to another register and back. */
#define DOT(sums, a, b) __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b))
#define SHORTS_AT(bytes) _mm512_cvtepu8_epi16(_mm256_loadu_si256(bytes))
#define WORDS_AT(bytes) _mm512_cvtepu8_epi32(_mm_loadu_si128(bytes))
#define NEAREST_BYTES(y) \
    _mm512_cvtusepi32_epi8(_mm512_cvtps_epu32(_mm512_max_ps(y, _mm512_setzero_ps())))
#define STAGES mx_int8_avx512
#include "int8_stages.h"
#endif
