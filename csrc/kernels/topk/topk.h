/* The largest or smallest elements along the middle axis of an (outer, length, inner) array.
 * Among equals the lower index comes first. */
#ifndef MX_TOPK_H
#define MX_TOPK_H

#include <stdbool.h>
#include <stdint.h>

typedef enum { MX_TOPK_FLOAT32, MX_TOPK_INT32, MX_TOPK_INT64 } mx_topk_type;

/* `k` is from 1 to `length`. */
typedef struct {
    mx_topk_type type;
    bool largest;
    int workers;
    int64_t outer, length, inner, k;
} mx_topk;

int64_t mx_topk_scratch_bytes(const mx_topk *topk);

/* Operands: the source, then (outer, k, inner) values and 64-bit indices, then the scratch memory.
 * NaN counts as larger than any number. */
int mx_topk_routine(const void *topk, char *const *operands, int threads);

/* Operands: floats, then (outer, inner) 64-bit indices. `length` is below 2^31, and `k` is 1.
 * The first NaN wins, whichever extreme is sought. */
int mx_arg_extreme_routine(const void *topk, char *const *operands, int threads);

#endif
