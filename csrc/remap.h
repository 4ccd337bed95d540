/* Remap: a copy in which each axis of the target picks positions of the same
 * axis of the source. Padding, flipping, tiling, broadcasting and resizing to
 * the nearest neighbour are all this. */
#ifndef MX_REMAP_H
#define MX_REMAP_H

#include "layout.h"

/* The target is dense, with its axes outermost first and `chunk` bytes innermost. */
typedef struct {
    int ndim; /* at least 1 */
    int64_t chunk, itemsize;
    int64_t shape[MX_MAX_AXES];
    const int64_t *offsets[MX_MAX_AXES]; /* into the source, in bytes; negative to fill */
    const char *fill;                    /* one element */
    int64_t run_begin, run_end;          /* positions of the last axis whose chunks adjoin */
} mx_remap;

/* Sets the run, once everything else is set. */
void mx_remap_prepare(mx_remap *remap);

int mx_remap_routine(const void *remap, char *const *source_and_target, int threads);

#endif
