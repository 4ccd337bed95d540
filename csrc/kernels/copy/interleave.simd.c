#include "interleave.h"

#include "core/counting.h"
#include "core/parallel.h"
#include "core/vectors.h"

typedef struct {
    mx_interleave sizes;
    const char *source;
    char *target;
} job;

/* The compiler turns this into shuffles, once it knows `channels` and `size`. */
INLINE void weave(int channels, int size, const char *restrict planes, int64_t plane_bytes,
                  char *restrict pixels, int64_t count) {
    for (int64_t pixel = 0; pixel < count; pixel++)
        for (int channel = 0; channel < channels; channel++)
            memcpy(pixels + (pixel * channels + channel) * size,
                   planes + channel * plane_bytes + pixel * size, (size_t)size);
}

INLINE void weave_as(int channels, job work, int64_t begin, int64_t end) {
    const int64_t area = work.sizes.pixels, size = work.sizes.itemsize;
    for (int64_t count; begin < end; begin += count) {
        const char *planes = work.source + (begin / area * channels * area + begin % area) * size;
        char *pixels = work.target + begin * channels * size;
        count = mx_smaller(end - begin, area - begin % area);
        if (size == 1) weave(channels, 1, planes, area, pixels, count);
        if (size == 2) weave(channels, 2, planes, area * 2, pixels, count);
        if (size == 4) weave(channels, 4, planes, area * 4, pixels, count);
    }
}

static void weave_pixels(const void *context, int64_t begin, int64_t end) {
    const job work = *(const job *)context;
    if (work.sizes.channels == 2) weave_as(2, work, begin, end);
    if (work.sizes.channels == 3) weave_as(3, work, begin, end);
    if (work.sizes.channels == 4) weave_as(4, work, begin, end);
}

int VARIANT(mx_interleave_routine)(const void *parameters, char *const *operands, int threads) {
    const job work = {*(const mx_interleave *)parameters, operands[0], operands[1]};
    mx_parallel(threads, work.sizes.images * work.sizes.pixels, weave_pixels, &work);
    return 0;
}
