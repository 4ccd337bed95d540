/* The logarithm of the softmax along the middle axis of (outer, length, inner) floats.
 *
 * The largest element's 1 is kept out of the sum of exponentials and added by log1p, so that a
 * probability near 1 gives a small loss that is right to all its digits. */
#ifndef MX_LOG_SOFTMAX_H
#define MX_LOG_SOFTMAX_H

#include <stdint.h>

#include "core/cpu.h"

typedef struct {
    int64_t outer, length, inner;
} mx_log_softmax;

/* The target may be the source. */
typedef int mx_log_softmax_kernel(const void *shape, char *const *operands, int threads);
MX_VARIANTS(mx_log_softmax_kernel, mx_log_softmax_routine);
#define MX_LOG_SOFTMAX_ROUTINE(instructions) MX_CHOOSE(mx_log_softmax_routine, instructions)

#endif
