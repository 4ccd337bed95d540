/* Facts about the CPU. */
#ifndef MX_CPU_H
#define MX_CPU_H

#include <stdint.h>

/* What a kernel is compiled for. */
typedef enum { MX_PORTABLE, MX_AVX2, MX_AVX512 } mx_instructions;

/* The size of the data cache at level 1, 2 or 3, or 0 if the C library does not know it. */
int64_t mx_cache_bytes(int level);

#endif
