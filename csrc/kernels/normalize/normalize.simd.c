#include "normalize.h"

#include "core/parallel.h"
#include "kernels/reduce/fold.h"

enum { BUFFER = 1024, WORTH_MERGING_IN_PARALLEL = 8192 };

/* Each image has its own `mean` and `scale`. */
typedef struct {
    const mx_normalize *normalize;
    const float *x, *mean, *scale, *shift, *addend;
    float *target;
    int64_t rows_in_image;
} job;

/* A `step` of 1 is for a row of channels, and 0 for a row within one. */
INLINE floats by_channel(const float *values, int64_t at, int64_t count, int64_t step) {
    return step ? load_part(values + at, count) : splat(*values);
}

/* With `is_simple` it applies the epilogue too. */
INLINE void normalize_lanes(const job *row, mx_clamp limits, int64_t step, bool is_simple,
                            int64_t at, int64_t count) {
    const floats centred = load_part(row->x + at, count) - by_channel(row->mean, at, count, step);
    floats y = centred * by_channel(row->scale, at, count, step) +
               by_channel(row->shift, at, count, step);
    if (is_simple && row->addend) y += load_part(row->addend + at, count);
    if (is_simple && limits.applies) y = clipped(y, limits.low, limits.high);
    store_part(row->target + at, y, count);
}

INLINE void normalize_row(job row, mx_clamp limits, int64_t step, bool is_simple, int64_t length) {
    int64_t at = 0;
    for (; at + LANES <= length; at += LANES)
        normalize_lanes(&row, limits, step, is_simple, at, LANES);
    if (at < length) normalize_lanes(&row, limits, step, is_simple, at, length - at);
}

INLINE job moved(job work, int64_t elements, int64_t channels) {
    work.x += elements, work.target += elements;
    if (work.addend) work.addend += elements;
    work.mean += channels, work.scale += channels, work.shift += channels;
    return work;
}

/* Any other epilogue takes its input from a buffer, of part of a row or of several. */
INLINE void normalize_and_finish(job work, int64_t step, int64_t rows, int64_t length) {
    _Alignas(64) float buffer[BUFFER + LANES] = {0};
    const int64_t most_rows = mx_larger(BUFFER / length, 1);
    for (int64_t row = 0; row < rows; row += most_rows) {
        for (int64_t at = 0; at < length; at += BUFFER) {
            const int64_t height = mx_smaller(rows - row, most_rows);
            const int64_t width = mx_smaller(length - at, BUFFER);
            const job corner = moved(work, row * length + at, step ? at : row);
            for (int64_t i = 0; i < height; i++) {
                job part = moved(corner, i * length, step ? 0 : i);
                part.target = buffer + i * width;
                normalize_row(part, (mx_clamp){0}, step, false, width);
            }
            const mx_sums sums = {1, height * width, buffer, corner.addend, corner.target, 0, 0, 0};
            VARIANT(mx_finish)(&work.normalize->epilogue, &sums);
        }
    }
}

INLINE void normalize_as(int64_t step, const job *work, int64_t begin, int64_t end) {
    const mx_normalize *norm = work->normalize;
    const int64_t length = step ? norm->channels : norm->inner;
    const mx_clamp limits = mx_last_clamp(&norm->epilogue);
    for (int64_t rows; begin < end; begin += rows) {
        const int64_t run = step ? work->rows_in_image : norm->channels;
        const int64_t statistics = begin / work->rows_in_image * norm->channels;
        job first = moved(*work, begin * length, step ? 0 : begin % run);
        first.mean += statistics, first.scale += statistics;
        rows = mx_smaller(end - begin, run - begin % run);
        if (mx_is_simple(&norm->epilogue))
            for (int64_t i = 0; i < rows; i++)
                normalize_row(moved(first, i * length, step ? 0 : i), limits, step, true, length);
        else
            normalize_and_finish(first, step, rows, length);
    }
}

static void normalize_rows(const void *context, int64_t begin, int64_t end) {
    const job *work = context;
    if (work->normalize->inner == 1) normalize_as(1, work, begin, end);
    else normalize_as(0, work, begin, end);
}

static int64_t rows_of(const mx_normalize *norm) {
    return norm->outer * (norm->inner == 1 ? 1 : norm->channels);
}

int VARIANT(mx_normalize_routine)(const void *parameters, char *const *operands, int threads) {
    const mx_normalize *norm = parameters;
    const bool adds = norm->epilogue.has_addend;
    const job work = {norm,
                      (const float *)operands[0],
                      (const float *)operands[1],
                      (const float *)operands[2],
                      (const float *)operands[3],
                      adds ? (const float *)operands[4] : NULL,
                      (float *)operands[4 + adds],
                      rows_of(norm)};
    mx_parallel(threads, rows_of(norm), normalize_rows, &work);
    return 0;
}

/* `means` and `squares` are (images, segments, channels), and the other two (images, channels). */
typedef struct {
    const mx_group_norm *norm;
    const float *x, *gamma;
    float *means, *squares, *mean, *scale;
    int64_t segment, segments;
} moments;

static int64_t pixels_in(const moments *work, int64_t segment) {
    return mx_smaller(work->segment, work->norm->pixels - segment * work->segment);
}

static void measure_pixels(const void *context, int64_t begin, int64_t end) {
    const moments *work = context;
    const int64_t channels = work->norm->normalize.channels;
    for (int64_t task = begin; task < end; task++) {
        const int64_t image = task / work->segments, segment = task % work->segments;
        const int64_t count = pixels_in(work, segment);
        const float *x =
            work->x + (image * work->norm->pixels + segment * work->segment) * channels;
        float *means = work->means + task * channels, *squares = work->squares + task * channels;
        down_columns(MX_REDUCE_SUM, x, channels, count, means, channels, NULL, 1 / (float)count);
        down_columns(MX_REDUCE_VARIANCE, x, channels, count, squares, channels, means, 1);
    }
}

static void measure_planes(const void *context, int64_t begin, int64_t end) {
    const moments *work = context;
    const int64_t channels = work->norm->normalize.channels;
    for (int64_t task = begin; task < end; task++) {
        const int64_t plane = task / work->segments, segment = task % work->segments;
        const int64_t count = pixels_in(work, segment);
        const int64_t at =
            (plane / channels * work->segments + segment) * channels + plane % channels;
        const float *x = work->x + plane * work->norm->pixels + segment * work->segment;
        work->means[at] = along_row(MX_REDUCE_SUM, x, count, 0) / (float)count;
        work->squares[at] = along_row(MX_REDUCE_VARIANCE, x, count, work->means[at]);
    }
}

/* By the parallel formula of Chan, Golub and LeVeque, in double precision. */
static void merge_groups(const void *context, int64_t begin, int64_t end) {
    const moments *work = context;
    const mx_group_norm *norm = work->norm;
    const int64_t channels = norm->normalize.channels, width = channels / norm->groups;
    const double population = (double)(norm->pixels * width);
    for (int64_t task = begin; task < end; task++) {
        const int64_t channel = task % norm->groups * width;
        const int64_t first = task / norm->groups * work->segments * channels + channel;
        double mean = 0, squares = 0;
        for (int64_t s = 0, at = first; s < work->segments; s++, at += channels)
            for (int64_t i = at; i < at + width; i++)
                mean += (double)pixels_in(work, s) * work->means[i];
        mean /= population;
        for (int64_t s = 0, at = first; s < work->segments; s++, at += channels) {
            for (int64_t i = at; i < at + width; i++) {
                const double distance = work->means[i] - mean;
                squares += work->squares[i] + (double)pixels_in(work, s) * distance * distance;
            }
        }
        const float deviation = sqrtf((float)(squares / population) + norm->eps);
        for (int64_t i = 0; i < width; i++) {
            work->mean[task * width + i] = (float)mean;
            work->scale[task * width + i] = work->gamma[channel + i] / deviation;
        }
    }
}

int VARIANT(mx_group_norm_routine)(const void *parameters, char *const *operands, int threads) {
    const mx_group_norm *norm = parameters;
    const bool adds = norm->normalize.epilogue.has_addend;
    const int64_t segment = mx_group_norm_segment(norm);
    const int64_t segments = mx_divide_up(norm->pixels, segment);
    const int64_t planes = norm->images * norm->normalize.channels, parts = planes * segments;
    const float *x = (const float *)operands[0];
    float *means = (float *)operands[4 + adds], *mean = means + 2 * parts, *scale = mean + planes;
    const moments found = {
        norm, x, (const float *)operands[1], means, means + parts, mean, scale, segment, segments};
    if (norm->normalize.inner == 1)
        mx_parallel(threads, norm->images * segments, measure_pixels, &found);
    else
        mx_parallel(threads, parts, measure_planes, &found);
    mx_parallel(parts < WORTH_MERGING_IN_PARALLEL ? 1 : threads, norm->images * norm->groups,
                merge_groups, &found);

    const int64_t rows = rows_of(&norm->normalize);
    const job work = {&norm->normalize,
                      x,
                      mean,
                      scale,
                      (const float *)operands[2],
                      adds ? (const float *)operands[3] : NULL,
                      (float *)operands[3 + adds],
                      rows / norm->images};
    mx_parallel(threads, rows, normalize_rows, &work);
    return 0;
}
