/* Dropout whose mask follows from a seed, so that the gradient can apply it again unstored.
 *
 * Element i is kept if the upper half of SplitMix64's i-th number is at least `threshold`. */
#ifndef MX_DROPOUT_H
#define MX_DROPOUT_H

#include <stdint.h>

#include "core/cpu.h"

typedef struct {
    int64_t count, threshold;
    float scale;
} mx_dropout;

/* The operands are the floats, the 64-bit seed and the target, which may be the source. */
typedef int mx_dropout_kernel(const void *dropout, char *const *operands, int threads);
MX_VARIANTS(mx_dropout_kernel, mx_dropout_routine);
#define MX_DROPOUT_ROUTINE(instructions) MX_CHOOSE(mx_dropout_routine, instructions)

#endif
