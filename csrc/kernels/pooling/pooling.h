/* Average pooling, and max pooling that keeps NaN and -inf, which oneDNN's turns into numbers. */
#ifndef MX_POOLING_H
#define MX_POOLING_H

#include "core/cpu.h"

typedef enum {
    MX_POOL_MAX,
    MX_POOL_MAX_BFLOAT16,
    MX_POOL_AVERAGE,
    MX_POOL_AVERAGE_WITH_PADDING,
} mx_pooling_kind;

typedef struct {
    int64_t size, out_size, kernel, stride, dilate, before;
} mx_pool_axis;

/* Both arrays are (images, depth, height, width, channels). In a blocked layout each block of
 * channels is an image. Every window must hold a cell of the source. Pixels that are narrower than
 * a vector must have no gaps between them. */
typedef struct {
    int64_t images, channels;
    mx_pooling_kind kind;
    mx_pool_axis axes[3];
    int64_t source_pitch, target_pitch; /* bytes from pixel to pixel */
} mx_pooling;

typedef int mx_pooling_routine(const void *pooling, char *const *source_and_target, int threads);
MX_VARIANTS(mx_pooling_routine, mx_pooling_routine);

#endif
