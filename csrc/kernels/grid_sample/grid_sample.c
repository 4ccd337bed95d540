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
        const float first = weigh(
            (mx_grid_mode)mode, position_of(s->coordinates, point[rank - 1 - axis], size), factors);
#pragma GCC unroll 2
        for (int step = mode - 1; step >= 0; step--) { /* step 0 overwrites what the others read */
            const int64_t cell = cell_at(s, first + (float)step, size);
#pragma GCC unroll 2
            for (int tap = 0; tap < count; tap++) {
                const bool is_outside = cell == OUTSIDE || cells[tap] == OUTSIDE;
                cells[step * count + tap] =
                    is_outside ? OUTSIDE : cells[tap] * s->sizes[axis] + cell;
                weights[step * count + tap] = weights[tap] * factors[step];
            }
        }
    }
    return count;
}

MX_INLINE void blend(int count, const int64_t *cells, const float *weights, const float *image,
                     int64_t channels, float *target) {
    static const float zeros[MX_LANES];
    int64_t channel = 0;
#define SOURCE(tap) (cells[tap] < 0 ? zeros : image + cells[tap] * channels + channel)
    for (; channel + MX_LANES <= channels; channel += MX_LANES) {
        mx_floats sum = mx_load(SOURCE(0)) * weights[0];
#pragma GCC unroll 3
        for (int tap = 1; tap < count; tap++) sum += mx_load(SOURCE(tap)) * weights[tap];
        mx_store(target + channel, sum);
    }
    for (; channel < channels; channel++) {
        float sum = *SOURCE(0) * weights[0];
#pragma GCC unroll 3
        for (int tap = 1; tap < count; tap++) sum += *SOURCE(tap) * weights[tap];
        target[channel] = sum;
    }
#undef SOURCE
}

/* The usual case: a bilinear point whose four cells are all inside. Returns whether it is one. */
MX_INLINE bool sample_inside(const mx_grid_sample *s, const float *point, const float *image,
                             float *target) {
    const float height = (float)s->sizes[0], width = (float)s->sizes[1];
    const float x = position_of(s->coordinates, point[0], width);
    const float y = position_of(s->coordinates, point[1], height);
    if (!(x >= 0 && x < width - 1 && y >= 0 && y < height - 1)) return false;
    const int32_t column = (int32_t)x, row = (int32_t)y;
    const float right = x - (float)column, down = y - (float)row, left = 1 - right, up = 1 - down;
    const int64_t cells[] = {0, s->sizes[1], 1, s->sizes[1] + 1};
    const float weights[] = {up * left, down * left, up * right, down * right};
    blend(4, cells, weights, image + (row * s->sizes[1] + column) * s->channels, s->channels,
          target);
    return true;
}

MX_INLINE void sample_points(const job *work, int rank, int mode, int64_t begin, int64_t end) {
    const mx_grid_sample s = *work->sample;
    int64_t image_size = s.channels;
    for (int axis = 0; axis < rank; axis++) image_size *= s.sizes[axis];
    const float *image = work->images + begin / s.points * image_size;

    for (int64_t point = begin, left = s.points - begin % s.points; point < end; point++) {
        const float *coordinates = work->grid + point * rank;
        float *target = work->target + point * s.channels, weights[MOST_TAPS];
        int64_t cells[MOST_TAPS];
        if (rank != 2 || mode != MX_GRID_LINEAR || !sample_inside(&s, coordinates, image, target)) {
            const int count = list_taps(&s, rank, mode, coordinates, cells, weights);
            blend(count, cells, weights, image, s.channels, target);
        }
        if (!--left) left = s.points, image += image_size;
    }
}

MX_VECTORISED static void sample_stretch(const void *context, int64_t begin, int64_t end) {
    const job *work = context;
    const int rank = work->sample->rank, mode = (int)work->sample->mode;
    if (rank == 2 && mode == MX_GRID_LINEAR) /* for loops of known lengths */
        sample_points(work, 2, MX_GRID_LINEAR, begin, end);
    else
        sample_points(work, rank, mode, begin, end);
}

int mx_grid_sample_routine(const void *sample, char *const *operands, int threads) {
    const job work = {sample, (float *)operands[0], (float *)operands[1], (float *)operands[2]};
    mx_parallel(threads, work.sample->batch * work.sample->points, sample_stretch, &work);
    return 0;
}
