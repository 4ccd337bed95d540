/* (x - mean) * scale + shift and then an epilogue, by channel of (outer, channels, inner) floats.
 * oneDNN's batch norm writes past the cache, which slows both it and the step after it. Its group
 * norm keeps one running sum, which is inexact for large images. */
#ifndef MX_NORMALIZE_H
#define MX_NORMALIZE_H

#include "core/counting.h"
#include "core/epilogue.h"

typedef struct {
    int64_t outer, channels, inner;
    mx_epilogue epilogue; /* all but `addend_affine` */
} mx_normalize;

/* The statistics are those of each image and group of channels. An image is `pixels` rows of
 * channels if `normalize.inner` is 1, and otherwise one plane for each channel. */
typedef struct {
    mx_normalize normalize;
    int64_t images, pixels, groups;
    float eps;
} mx_group_norm;

/* The moments of each segment of an image are taken while it is in the cache, and then merged. */
static inline int64_t mx_group_norm_segment(const mx_group_norm *norm) {
    return norm->normalize.inner == 1 ? 256 : 4096;
}

static inline int64_t mx_group_norm_scratch_floats(const mx_group_norm *norm) {
    const int64_t segments = mx_divide_up(norm->pixels, mx_group_norm_segment(norm));
    return 2 * (segments + 1) * norm->images * norm->normalize.channels;
}

typedef int mx_norm_routine(const void *norm, char *const *operands, int threads);

/* The operands are x, mean, scale, shift, any addend, and the target, which may be x. */
MX_VARIANTS(mx_norm_routine, mx_normalize_routine);

/* The operands are x, gamma, beta, any addend, the target, which may be x, and scratch. */
MX_VARIANTS(mx_norm_routine, mx_group_norm_routine);

#endif
