/* Arithmetic on two arrays of floats with any strides, and so with any broadcasting.
 * oneDNN is fast for a few patterns only, broadcasts only its second input, and has no power. */
#ifndef MX_ELEMENTWISE_H
#define MX_ELEMENTWISE_H

#include "core/layout.h"

typedef enum {
    MX_ELEMENTWISE_COPY, /* a copy of `a` */
    MX_ELEMENTWISE_ADD,
    MX_ELEMENTWISE_SUBTRACT,
    MX_ELEMENTWISE_MULTIPLY,
    MX_ELEMENTWISE_DIVIDE,
    MX_ELEMENTWISE_MAXIMUM,
    MX_ELEMENTWISE_MINIMUM,
    MX_ELEMENTWISE_POWER,
    MX_ELEMENTWISE_PRELU,
} mx_elementwise_kind;

/* Strides are in elements, and 0 to broadcast. The target may be the very memory of an input with
 * the same strides. */
typedef struct {
    mx_elementwise_kind kind;
    int ndim; /* from 1 to MX_MAX_AXES - 1 */
    int64_t shape[MX_MAX_AXES];
    int64_t a_strides[MX_MAX_AXES], b_strides[MX_MAX_AXES], target_strides[MX_MAX_AXES];
} mx_elementwise;

/* Merges the axes that need no loop of their own, once everything is set. */
void mx_elementwise_prepare(mx_elementwise *op);

int mx_elementwise_routine(const void *op, char *const *a_b_and_target, int threads);

#endif
