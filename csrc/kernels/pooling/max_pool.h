/* Max pooling that keeps NaN and -inf, both of which oneDNN's turns into numbers. */
#ifndef MX_MAX_POOL_H
#define MX_MAX_POOL_H

#include <stdint.h>

typedef struct {
    int64_t size, out_size, kernel, stride, dilate, before;
} mx_pool_axis;

/* Both arrays are dense, as (images, depth, height, width, channels). In a blocked layout each
 * block of channels is an image. Every window must hold a cell of the source. */
typedef struct {
    int64_t images, channels;
    int itemsize; /* 4 for floats, 2 for bfloat16 */
    mx_pool_axis axes[3];
} mx_max_pool;

int mx_max_pool_routine(const void *pool, char *const *source_and_target, int threads);

#endif
