/* Layer norm and RMS norm of dense rows of floats. */
#ifndef MX_ROW_NORM_H
#define MX_ROW_NORM_H

#include <stdbool.h>

#include "core/cpu.h"

typedef struct {
    int64_t rows, length;
    float eps;
    bool is_centred, has_gamma, has_beta;
} mx_row_norm;

/* The operands are the input, any gamma, any beta, and the result, which may be the input. */
typedef int mx_row_norm_routine(const void *norm, char *const *operands, int threads);
MX_VARIANTS(mx_row_norm_routine, mx_row_norm_routine);

#endif
