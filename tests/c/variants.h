/* For tests that run a kernel's variant for each instruction set. */
#ifndef VARIANTS_H
#define VARIANTS_H

#include "core/cpu.h"
#include "kernels/gemm/gemm.h"

static inline mx_instructions best_instructions(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) return MX_AVX512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return MX_AVX2;
#endif
    return MX_PORTABLE;
}

static inline bool multiplies(mx_instructions variant, mx_product product) {
#ifdef __x86_64__
    if (product == MX_FLOATS) return true;
    if (product == MX_PAIRED) return variant == MX_AVX512;
    if (variant == MX_AVX512)
        return product == MX_INT16_VNNI && __builtin_cpu_supports("avx512vnni");
    if (variant == MX_AVX2) return product == MX_INT16 || __builtin_cpu_supports("avxvnni");
#endif
    return product == MX_FLOATS;
}

#define FOR_EACH_VARIANT(name) \
    for (mx_instructions name = MX_PORTABLE; name <= best_instructions(); name++)

#endif
