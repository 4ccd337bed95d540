/* Arithmetic on two arrays of floats with any strides, and so with any broadcasting.
 * oneDNN is fast for a few patterns only, broadcasts only its second input, and has no power. */
#ifndef MX_COMBINE_H
#define MX_COMBINE_H

#include "layout.h"

typedef enum {
    MX_COMBINE_FIRST, /* a copy of `a` */
    MX_COMBINE_ADD,
    MX_COMBINE_SUBTRACT,
    MX_COMBINE_MULTIPLY,
    MX_COMBINE_DIVIDE,
    MX_COMBINE_MAXIMUM,
    MX_COMBINE_MINIMUM,
    MX_COMBINE_POWER,
    MX_COMBINE_PRELU,
} mx_combine_kind;

/* Strides are in elements, and 0 to broadcast. The target may be the very memory of an input with
 * the same strides. */
typedef struct {
    mx_combine_kind kind;
    int ndim; /* from 1 to MX_MAX_AXES - 1 */
    int64_t shape[MX_MAX_AXES];
    int64_t a_strides[MX_MAX_AXES], b_strides[MX_MAX_AXES], target_strides[MX_MAX_AXES];
} mx_combine;

/* Merges the axes that need no loop of their own, once everything is set. */
void mx_combine_prepare(mx_combine *combine);

int mx_combine_routine(const void *combine, char *const *a_b_and_target, int threads);

#endif
