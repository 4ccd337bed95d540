#include "resize.h"

#include "core/counting.h"
#include "core/parallel.h"
#include "core/vectors.h"

enum { COLUMNS = 512 };

/* The offsets of the cells on either side of a coordinate, and their weights. */
typedef struct {
    int64_t near, far;
    float of_near, of_far;
} taps;

INLINE taps taps_at(const mx_window_axis *axis, const mx_coordinates *map, int64_t position) {
    const double centre = mx_coordinate(map, position);
    const int64_t cell = mx_floor(centre);
    return (taps){mx_clamp_cell(cell, axis->size) * axis->input_stride,
                  mx_clamp_cell(cell + 1, axis->size) * axis->input_stride,
                  (float)((double)cell + 1 - centre), (float)(centre - (double)cell)};
}

INLINE floats along_line(const float *line, taps x, int64_t count) {
    return x.of_near * load_part(line + x.near, count) + x.of_far * load_part(line + x.far, count);
}

INLINE floats sample(bool is_linear, const float *image, taps y, taps x, int64_t count) {
    if (!is_linear) return load_part(image + y.near + x.near, count);
    return y.of_near * along_line(image + y.near, x, count) +
           y.of_far * along_line(image + y.far, x, count);
}

typedef struct {
    const mx_resize *resize;
    const float *source;
    float *target;
} job;

INLINE void resize_as(bool is_linear, const job *work, int64_t begin, int64_t end) {
    const mx_resize *resize = work->resize;
    const mx_window_axis batch = resize->axes[0], down = resize->axes[1], across = resize->axes[2];
    const int64_t channels = resize->channels;
    taps columns[COLUMNS];
    for (int64_t first = 0; first < across.positions; first += COLUMNS) {
        const int64_t count = mx_smaller(across.positions - first, COLUMNS);
        for (int64_t i = 0; i < count; i++)
            columns[i] = taps_at(&across, &resize->across, first + i);
        for (int64_t line = begin; line < end; line++) {
            const int64_t number = line / down.positions, row = line % down.positions;
            const float *image = work->source + number * batch.input_stride;
            const taps y = taps_at(&down, &resize->down, row);
            for (int64_t i = 0; i < count; i++) {
                float *pixel = work->target + number * batch.result_stride +
                               row * down.result_stride + (first + i) * across.result_stride;
                const taps x = columns[i];
                int64_t at = 0;
                for (; at + LANES <= channels; at += LANES)
                    store(pixel + at, sample(is_linear, image + at, y, x, LANES));
                if (at < channels)
                    store_part(pixel + at, sample(is_linear, image + at, y, x, channels - at),
                               channels - at);
            }
        }
    }
}

static void resize_lines(const void *context, int64_t begin, int64_t end) {
    const job *work = context;
    if (work->resize->is_linear) resize_as(true, work, begin, end);
    else resize_as(false, work, begin, end);
}

int VARIANT(mx_resize_routine)(const void *parameters, char *const *operands, int threads) {
    const mx_resize *resize = parameters;
    const job work = {resize, (const float *)operands[0], (float *)operands[1]};
    const int64_t lines = resize->axes[0].positions * resize->axes[1].positions;
    mx_parallel(threads, lines, resize_lines, &work);
    return 0;
}
