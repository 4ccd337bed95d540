#include "grid_sample.h"

#include "core/parallel.h"
#include "core/simd.h"

enum { MOST_TAPS = MX_GRID_CUBIC * MX_GRID_CUBIC * MX_GRID_CUBIC, OUTSIDE = -1 };

typedef struct {
    const mx_grid_sample *sample;
    const float *images, *grid;
    float *target;
} job;

MX_INLINE float position_of(mx_grid_coordinates kind, float coordinate, float size) {
    if (kind == MX_GRID_ALIGN_CORNERS) return (coordinate + 1) / 2 * (size - 1);
    return kind == MX_GRID_HALF_PIXEL ? ((coordinate + 1) * size - 1) / 2 : coordinate;
}

/* Where the padding leads a whole position. It is within the axis even for NaN. */
MX_INLINE int64_t cell_at(const mx_grid_sample *s, float position, float size) {
    if (position >= 0 && position < size) return (int64_t)position;
    if (s->padding == MX_GRID_ZEROS) return OUTSIDE;
    if (s->padding == MX_GRID_REFLECTION) {
        const float overhang = s->coordinates == MX_GRID_HALF_PIXEL; /* the outer cells repeat */
        const float period = fmaxf(2 * (size - 1 + overhang), 1);
        position -= floorf(position / period) * period;
        position = fminf(position, period - overhang - position);
    }
    return (int64_t)(position < 0 ? 0 : position < size ? position : size - 1);
}

/* Keys's filter, with the coefficient -0.75. */
MX_INLINE float near(float d) { return (1.25f * d - 2.25f) * d * d + 1; }
MX_INLINE float far(float d) { return (((d - 5) * d + 8) * d - 4) * -0.75f; }

/* Returns the first of the `mode` positions that a point reads. */
MX_INLINE float weigh(mx_grid_mode mode, float position, float *weights) {
    if (mode == MX_GRID_NEAREST) return weights[0] = 1, rintf(position);
    const float below = floorf(position), past = position - below;
    if (mode == MX_GRID_LINEAR) return weights[0] = 1 - past, weights[1] = past, below;
    weights[0] = far(1 + past), weights[1] = near(past);
    weights[2] = near(1 - past), weights[3] = far(2 - past);
    return below - 1;
}

/* Lists the cells of the image that a point reads, with their weights, and returns their number. */
MX_INLINE int list_taps(const mx_grid_sample *s, int rank, int mode, const float *point,
                        int64_t *cells, float *weights) {
    int count = 1;
    cells[0] = 0, weights[0] = 1;
#pragma GCC unroll 3
    for (int axis = 0; axis < rank; axis++, count *= mode) {
        const float size = (float)s->sizes[axis];
        float factors[MX_GRID_CUBIC];
        const float first = weigh((mx_grid_mode)mode,
                                  position_of(s->coordinates, point[rank - 1 - axis], size), factors);
#pragma GCC unroll 2
        for (int step = mode - 1; step >= 0; step--) { /* step 0 overwrites what the others read */
            const int64_t cell = cell_at(s, first + (float)step, size);
#pragma GCC unroll 2
            for (int tap = 0; tap < count; tap++) {
                const bool is_outside = cell == OUTSIDE || cells[tap] == OUTSIDE;
                cells[step * count + tap] = is_outside ? OUTSIDE : cells[tap] * s->sizes[axis] + cell;
                weights[step * count + tap] = weights[tap] * factors[step];
            }
        }
    }
    return count;
}

MX_INLINE void sample_points(const job *work, int rank, int mode, int64_t begin, int64_t end) {
    static const float zeros[MX_LANES];
    const mx_grid_sample s = *work->sample;
    int64_t image_size = s.channels;
    for (int axis = 0; axis < rank; axis++) image_size *= s.sizes[axis];
    const float *image = work->images + begin / s.points * image_size;

    for (int64_t point = begin, left = s.points - begin % s.points; point < end; point++) {
        int64_t cells[MOST_TAPS], channel = 0;
        float weights[MOST_TAPS], *target = work->target + point * s.channels;
        const int count = list_taps(&s, rank, mode, work->grid + point * rank, cells, weights);
#define SOURCE(tap) (cells[tap] == OUTSIDE ? zeros : image + cells[tap] * s.channels + channel)
        for (; channel + MX_LANES <= s.channels; channel += MX_LANES) {
            mx_floats sum = mx_load(SOURCE(0), 1) * weights[0];
#pragma GCC unroll 3
            for (int tap = 1; tap < count; tap++) sum += mx_load(SOURCE(tap), 1) * weights[tap];
            mx_store(target + channel, sum);
        }
        for (; channel < s.channels; channel++) {
            float sum = *SOURCE(0) * weights[0];
#pragma GCC unroll 3
            for (int tap = 1; tap < count; tap++) sum += *SOURCE(tap) * weights[tap];
            target[channel] = sum;
        }
#undef SOURCE
        if (!--left) left = s.points, image += image_size;
    }
}

MX_VECTORISED static void sample_stretch(const void *context, int64_t begin, int64_t end) {
    const job *work = context;
    const int rank = work->sample->rank, mode = (int)work->sample->mode;
    if (rank == 2 && mode == MX_GRID_LINEAR) /* the usual case gets loops of known lengths */
        sample_points(work, 2, MX_GRID_LINEAR, begin, end);
    else
        sample_points(work, rank, mode, begin, end);
}

int mx_grid_sample_routine(const void *sample, char *const *operands, int threads) {
    const job work = {sample, (float *)operands[0], (float *)operands[1], (float *)operands[2]};
    mx_parallel(threads, work.sample->batch * work.sample->points, sample_stretch, &work);
    return 0;
}
