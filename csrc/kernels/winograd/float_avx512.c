#ifdef __x86_64__
#include <immintrin.h>

#define LANES 16
#define ROWS 8
#define TARGET __attribute__((target("avx512f,avx512dq,fma")))
#define FIRST(count) (__mmask16)((1u << (count)) - 1)
#define LOAD_PART(source, count) _mm512_maskz_loadu_ps(FIRST(count), source)
#define STORE_PART(target, lanes, count) _mm512_mask_storeu_ps(target, FIRST(count), lanes)
#define STAGES mx_float_avx512
#include "float_stages.h"
#endif
