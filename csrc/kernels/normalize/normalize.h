/* (x - mean) * scale + shift, and optionally a relu, by channel of (outer, channels, inner) floats.
 * oneDNN's batch norm writes past the cache, which slows both it and the step after it. */
#ifndef MX_NORMALIZE_H
#define MX_NORMALIZE_H

#include <stdint.h>

#include "core/epilogue.h"

typedef struct {
    int64_t outer, channels, inner;
    mx_epilogue epilogue; /* a relu, or nothing */
} mx_normalize;

/* The operands are x, mean, scale, shift and the target, which may be x. */
int mx_normalize_routine(const void *normalize, char *const *operands, int threads);

#endif
