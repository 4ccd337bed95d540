#include "roi_pool.h"

#include <dnnl_types.h>

#include "core/parallel.h"
#include "core/simd.h"

/* Every kind is separable: a bin combines the cells that its rows' and its columns' taps name. */
typedef struct {
    int64_t cell;
    float weight;
} tap;

typedef struct {
    tap *taps;
    int64_t count;
} filter;

typedef struct {
    const mx_roi_pool *pool;
    const float *x, *boxes;
    const int64_t *images;
    float *target;
    tap *scratch;
} job;

/* A NaN gives `low`. */
static float clamp(float x, float low, float high) { return x > low ? (x < high ? x : high) : low; }

/* Samples that adapt to the box lie over half a cell apart, so only so many are in the image. */
static int64_t most_samples(const mx_roi_pool *pool, int axis) {
    const bool is_fixed = pool->samples && pool->kind != MX_ROI_LARGEST_CELL;
    return is_fixed ? pool->samples : 2 * pool->sizes[axis] + 8;
}

static int64_t most_taps(const mx_roi_pool *pool, int axis) {
    return 2 * most_samples(pool, axis) + 1;
}

int64_t mx_roi_pool_scratch_bytes(const mx_roi_pool *pool) {
    return pool->workers * (most_taps(pool, 0) + most_taps(pool, 1)) * (int64_t)sizeof(tap);
}

static void add_tap(filter *f, int64_t cell, float weight, bool merges) {
    for (int64_t i = f->count - 1; merges && i >= 0 && i >= f->count - 2; i--) {
        if (f->taps[i].cell == cell) {
            f->taps[i].weight += weight;
            return;
        }
    }
    f->taps[f->count++] = (tap){cell, weight};
}

static void bilinear_taps(const mx_roi_pool *pool, int axis, float low, float high, int64_t bin,
                          filter *f) {
    const bool averages = pool->kind == MX_ROI_AVERAGE;
    const float size = (float)pool->sizes[axis], offset = pool->is_aligned ? 0.5f : 0;
    float length = (high - offset) - (low - offset);
    if (!pool->is_aligned && length < 1) length = 1;
    const float width = length / (float)pool->bins[axis], start = low - offset + (float)bin * width;
    const float samples = pool->samples ? (float)pool->samples : ceilf(width);
    /* However large the box is, only the samples near the image are visited. */
    const float before = floorf((-2 - start) / width * samples);
    const float skipped = pool->samples ? 0 : clamp(before, 0, samples);
    const int64_t visited = (int64_t)clamp(samples - skipped, 0, (float)most_samples(pool, axis));
    const float share = averages ? 1 / samples : 1;
    int64_t inside = 0;
    for (int64_t i = 0; i < visited; i++) {
        float at = start + (skipped + (float)i + 0.5f) * width / samples;
        if (!(at >= -1 && at <= size)) continue;
        at = clamp(at, 0, size - 1);
        const int64_t last = pool->sizes[axis] - 1, cell = (int64_t)at < last ? (int64_t)at : last;
        const float fraction = at - (float)cell;
        add_tap(f, cell, (1 - fraction) * share, averages);
        add_tap(f, cell < last ? cell + 1 : last, fraction * share, averages);
        inside++;
    }
    if (!averages && (float)inside < samples) add_tap(f, 0, 0, false); /* one outside is zero */
}

static void cell_taps(const mx_roi_pool *pool, int axis, float low, float high, int64_t bin,
                      filter *f) {
    const float start = roundf(low), length = roundf(high) - start + 1;
    const float width = (length < 1 ? 1 : length) / (float)pool->bins[axis];
    const float size = (float)pool->sizes[axis];
    const int64_t end = (int64_t)clamp(start + ceilf((float)(bin + 1) * width), 0, size);
    int64_t cell = (int64_t)clamp(start + floorf((float)bin * width), 0, size);
    for (; cell < end && cell < pool->sizes[axis]; cell++) add_tap(f, cell, 1, false);
}

static void find_taps(const mx_roi_pool *pool, int axis, const float *box, int64_t bin, filter *f) {
    const float low = box[1 - axis] * pool->scale, high = box[3 - axis] * pool->scale;
    f->count = 0;
    (pool->kind == MX_ROI_LARGEST_CELL ? cell_taps : bilinear_taps)(pool, axis, low, high, bin, f);
}

enum { VECTORS = 4 };

/* For `count` channels, which fit in VECTORS vectors. */
MX_INLINE void combine(const mx_roi_pool *pool, bool averages, const float *image, filter rows,
                       filter columns, int64_t count, float *target) {
    const size_t bytes = (size_t)count * sizeof(float);
    const float initial = averages || !rows.count || !columns.count ? 0 : -INFINITY;
    mx_floats totals[VECTORS];
    for (int v = 0; v < VECTORS; v++) totals[v] = (mx_floats){0} + initial;
    for (const tap *row = rows.taps; row < rows.taps + rows.count; row++) {
        for (const tap *column = columns.taps; column < columns.taps + columns.count; column++) {
            const int64_t cell = row->cell * pool->sizes[1] + column->cell;
            const float *pixel = image + cell * pool->channels;
            float padded[VECTORS * MX_LANES] = {0};
            if (count < VECTORS * MX_LANES) pixel = memcpy(padded, pixel, bytes);
            for (int v = 0; v < VECTORS; v++) {
                mx_floats term = mx_load(pixel + v * MX_LANES) * (row->weight * column->weight);
                totals[v] = averages ? totals[v] + term : mx_max(totals[v], term);
            }
        }
    }
    float results[VECTORS * MX_LANES];
    for (int v = 0; v < VECTORS; v++) mx_store(results + v * MX_LANES, totals[v]);
    memcpy(target, results, bytes);
}

MX_VECTORISED static void pool_bin(const mx_roi_pool *pool, const float *image, filter rows,
                                   filter columns, float *target) {
    const bool averages = pool->kind == MX_ROI_AVERAGE;
    const int64_t step = VECTORS * MX_LANES;
    int64_t c = 0;
    for (; c + step <= pool->channels; c += step) {
        if (averages)
            combine(pool, true, image + c, rows, columns, step, target + c);
        else
            combine(pool, false, image + c, rows, columns, step, target + c);
    }
    if (c < pool->channels)
        combine(pool, averages, image + c, rows, columns, pool->channels - c, target + c);
}

/* A task is one row of a region's bins. */
static int pool_rows(const void *context, mx_tasks *tasks, int worker) {
    const job *work = context;
    const mx_roi_pool *pool = work->pool;
    filter rows = {work->scratch + worker * (most_taps(pool, 0) + most_taps(pool, 1)), 0};
    filter columns = {rows.taps + most_taps(pool, 0), 0};
    for (int64_t task; (task = mx_next_task(tasks, worker)) >= 0;) {
        const int64_t region = task / pool->bins[0], pixels = pool->sizes[0] * pool->sizes[1];
        const float *image = work->x + work->images[region] * pixels * pool->channels;
        const float *box = work->boxes + 4 * region;
        find_taps(pool, 0, box, task % pool->bins[0], &rows);
        for (int64_t bin = 0; bin < pool->bins[1]; bin++) {
            find_taps(pool, 1, box, bin, &columns);
            float *target = work->target + (task * pool->bins[1] + bin) * pool->channels;
            pool_bin(pool, image, rows, columns, target);
        }
    }
    return 0;
}

int mx_roi_pool_routine(const void *parameters, char *const *operands, int threads) {
    const mx_roi_pool *pool = parameters;
    const job work = {pool,
                      (const float *)operands[2],
                      (const float *)operands[1],
                      (const int64_t *)operands[0],
                      (float *)operands[3],
                      (tap *)operands[4]};
    for (int64_t region = 0; region < pool->regions; region++)
        if (work.images[region] < 0 || work.images[region] >= pool->images)
            return dnnl_invalid_arguments;
    return mx_share_tasks(threads, pool->workers, pool->regions * pool->bins[0], pool_rows, &work);
}
