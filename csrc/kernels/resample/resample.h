/* Resample: linear or cubic interpolation of floats along one axis. The weights are worked
 * out as they are needed, in double precision, so an axis may have any length. */
#ifndef MX_RESAMPLE_H
#define MX_RESAMPLE_H

#include <stdbool.h>

#include "coordinates.h"

enum { MX_RESAMPLE_MOST_TAPS = 4096 };

/* From (outer, size, inner) to (outer, length, inner). */
typedef struct {
    int64_t outer, size, length, inner;
    mx_coordinates coordinates;
    int radius;     /* cells read on each side of a coordinate */
    double squeeze; /* scales distances; below 1 it widens the filter, against aliasing */
    bool is_cubic;
    double coefficient;    /* of Keys's cubic filter */
    bool excludes_outside; /* or else cells beyond an end repeat it */
} mx_resample;

int mx_resample_routine(const void *resample, char *const *source_and_target, int threads);

#endif
