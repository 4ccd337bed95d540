/* Remap: a copy in which each axis of the target takes positions of the same
 * axis of the source. Padding, flipping, tiling, broadcasting and resizing to
 * the nearest neighbour are all this. Positions are given by rules, so that
 * describing a copy costs the same at any size. */
#ifndef MX_REMAP_H
#define MX_REMAP_H

#include <stdbool.h>

#include "core/layout.h"
#include "kernels/resample/coordinates.h"

/* The source's position for cell i of a run. A negative one stands for the fill value. */
typedef enum {
    MX_RUN_LINEAR,  /* (start + i * step) / divisor, rounded down */
    MX_RUN_SPARSE,  /* the same where the division is exact, and fill between */
    MX_RUN_ROUNDED, /* the coordinate of i as a float, plus bias, rounded and clamped to the axis */
    MX_RUN_LISTED,  /* list[i] */
} mx_run_kind;

typedef struct {
    mx_run_kind kind;
    int64_t length;               /* at least 1 */
    int64_t start, step, divisor; /* fill is {-1, 0, 1}; other runs never go below 0 */
    mx_coordinates coordinates;
    float bias;
    bool rounds_up;
    const int64_t *list;
} mx_run;

/* The runs follow each other, and start again after `period` cells, their total length. */
typedef struct {
    int64_t length, period;
    int64_t source_size, source_stride; /* the stride is in bytes */
    const mx_run *runs;
    int run_count;
} mx_remap_axis;

/* The target is dense, with its axes outermost first and `chunk` bytes innermost. */
typedef struct {
    int ndim; /* at least 1 */
    int64_t chunk, itemsize;
    mx_remap_axis axes[MX_MAX_AXES];
    const char *fill; /* one element */
} mx_remap;

int mx_remap_routine(const void *remap, char *const *source_and_target, int threads);

#endif
