#ifdef __x86_64__
#include <immintrin.h>

#define LANES 8
#define ROWS 6
#define TARGET __attribute__((target("avx2,fma")))
#define FIRST(count) (__m256i)((mask){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)(count))
#define LOAD_PART(source, count) _mm256_maskload_ps(source, FIRST(count))
#define STORE_PART(target, lanes, count) _mm256_maskstore_ps(target, FIRST(count), lanes)
#define STAGES mx_float_avx2
#include "float_stages.h"
#endif
