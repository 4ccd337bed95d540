/* Running sums along the middle axis of (outer, length, inner) floats or 64-bit integers. Floats
 * are summed in double precision, so that no length makes them drift, and integers wrap. */
#ifndef MX_CUMSUM_H
#define MX_CUMSUM_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int64_t outer, length, inner;
    bool is_integer;
    bool exclusive; /* each sum leaves its own element out */
    bool reverse;   /* they run from the end */
} mx_cumsum;

/* The target may be the source. */
int mx_cumsum_routine(const void *cumsum, char *const *operands, int threads);

#endif
