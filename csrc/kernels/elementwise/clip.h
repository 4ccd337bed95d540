/* Clipping, and so relu, that lets a NaN through. oneDNN's turns it into a bound. */
#ifndef MX_CLIP_H
#define MX_CLIP_H

#include <stdint.h>

typedef struct {
    int64_t count;
    float low, high;
} mx_clip;

/* The target may be the very memory of the source. */
int mx_clip_routine(const void *clip, char *const *source_and_target, int threads);

#endif
