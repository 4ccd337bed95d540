/* Facts about the CPU. */
#ifndef MX_CPU_H
#define MX_CPU_H

#include <stdbool.h>
#include <stdint.h>

/* What a kernel is compiled for. */
typedef enum { MX_PORTABLE, MX_AVX2, MX_AVX512 } mx_instructions;

/* The floats in a vector. */
static inline int64_t mx_lanes(mx_instructions instructions) { return 4 << instructions; }

/* MX_VARIANTS declares what a *.simd.c file exports as VARIANT(name), and MX_CHOOSE points to one.
 */
#ifdef __x86_64__
#define MX_VARIANTS(type, name) extern type name##_portable, name##_avx2, name##_avx512
#define MX_CHOOSE(name, instructions)             \
    ((instructions) == MX_AVX512 ? &name##_avx512 \
     : (instructions) == MX_AVX2 ? &name##_avx2   \
                                 : &name##_portable)
#else
#define MX_VARIANTS(type, name) extern type name##_portable
#define MX_CHOOSE(name, instructions) ((void)(instructions), &name##_portable)
#endif

/* The size of the data cache at level 1, 2 or 3, or 0 if the C library does not know it. */
int64_t mx_cache_bytes(int level);

bool mx_is_amd(void);

#endif
