/* Sums, maxima, minima and variances along the middle axis of (outer, length, inner) floats.
 * oneDNN has a fast kernel for the last axis only, and it drops NaN. */
#ifndef MX_REDUCE_H
#define MX_REDUCE_H

#include "core/cpu.h"

/* A variance is a sum of squared distances from (outer, inner) means, which are the operand between
 * the source and the target. */
typedef enum { MX_REDUCE_SUM, MX_REDUCE_MAX, MX_REDUCE_MIN, MX_REDUCE_VARIANCE } mx_reduce_kind;

/* Each `segment` positions give one result, so the target is (outer,
 * ceil(length / segment), inner). Reducing in rounds of short segments keeps
 * long sums accurate, and makes them the same on any number of threads. */
typedef struct {
    mx_reduce_kind kind;
    float scale; /* for sums */
    int64_t outer, length, inner, segment;
} mx_reduce;

typedef int mx_reduce_routine(const void *reduce, char *const *operands, int threads);
MX_VARIANTS(mx_reduce_routine, mx_reduce_routine);

#endif
