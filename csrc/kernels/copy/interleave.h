/* Turns images of a few channels from planes into pixels, as a network's input needs. */
#ifndef MX_INTERLEAVE_H
#define MX_INTERLEAVE_H

#include "core/cpu.h"

/* From (images, channels, pixels) to (images, pixels, channels). */
typedef struct {
    int64_t images, pixels;
    int channels; /* 2, 3 or 4 */
    int itemsize; /* 1, 2 or 4 */
} mx_interleave;

typedef int mx_interleave_routine(const void *sizes, char *const *source_and_target, int threads);
MX_VARIANTS(mx_interleave_routine, mx_interleave_routine);

#endif
