#include "pooling.h"

#include "core/counting.h"
#include "core/extremes.h"
#include "core/parallel.h"

enum { VECTOR = sizeof(floats), ABREAST = 4 };

typedef uint32_t words __attribute__((vector_size(VECTOR)));

/* A word of two bfloat16s is pooled as two floats. */
typedef struct {
    floats upper, lower;
} cell;

INLINE cell unpacked(mx_pooling_kind kind, words x) {
    if (kind != MX_POOL_MAX_BFLOAT16) return (cell){.upper = (floats)x};
    return (cell){(floats)(x & 0xFFFF0000), (floats)(x << 16)};
}

INLINE cell pooled(mx_pooling_kind kind, cell a, cell b) {
    if (kind == MX_POOL_AVERAGE) return (cell){.upper = a.upper + b.upper};
    return (cell){maximum(a.upper, b.upper), maximum(a.lower, b.lower)};
}

INLINE words packed(mx_pooling_kind kind, cell x, float share) {
    if (kind == MX_POOL_MAX_BFLOAT16) return ((words)x.upper & 0xFFFF0000) | (words)x.lower >> 16;
    return (words)(kind == MX_POOL_AVERAGE ? x.upper * share : x.upper);
}

/* The cells of a window along one axis, leaving out the padding. */
typedef struct {
    int64_t first, count;
} span;

INLINE span span_at(const mx_pool_axis *axis, int64_t position) {
    const int64_t start = position * axis->stride - axis->before;
    const int64_t skipped = start < 0 ? mx_divide_up(-start, axis->dilate) : 0;
    const bool overhangs = start + (axis->kernel - 1) * axis->dilate >= axis->size;
    const int64_t end = overhangs ? mx_divide_up(axis->size - start, axis->dilate) : axis->kernel;
    return (span){start + skipped * axis->dilate, end - skipped};
}

/* Where some neighbouring windows of one shape lie. Distances count bytes. */
typedef struct {
    const char *source, *source_end;
    char *target, *target_end;
    int64_t counts[3], steps[3]; /* of the cells within a window */
    int64_t pitch, stride;       /* from one result to the next, and from one window */
    int64_t pixel;
    float share; /* of each cell in an average */
} cursor;

/* A `thin` pixel is less than a vector, which then runs on into the next pixels where it can. */
INLINE words read(bool thin, const cursor *at, const char *source) {
    words lanes;
    if (thin && at->source_end - source < VECTOR) {
        char spare[VECTOR] = {0};
        memcpy(&lanes, memcpy(spare, source, (size_t)at->pixel), VECTOR);
    } else {
        memcpy(&lanes, source, VECTOR);
    }
    return lanes;
}

INLINE void write(bool thin, const cursor *at, char *target, words lanes) {
    if (thin && at->target_end - target < VECTOR)
        memcpy(target, &(words[]){lanes}, (size_t)at->pixel);
    else
        memcpy(target, &lanes, VECTOR);
}

/* Pools `count` vectors at once, whose windows lie `stride` apart and whose results `pitch`. */
INLINE void pool_abreast(mx_pooling_kind kind, bool thin, const cursor *at, int64_t offset,
                         int count, int64_t stride, int64_t pitch) {
    const char *corner = at->source + offset;
    cell seen[ABREAST];
    UNROLLED (int n = 0; n < count; n++)
        seen[n] = unpacked(kind, read(thin, at, corner + n * stride));
    for (int64_t z = 0, x = 1; z < at->counts[0]; z++) {
        for (int64_t y = 0; y < at->counts[1]; y++, x = 0) {
            const char *row = corner + z * at->steps[0] + y * at->steps[1];
            for (; x < at->counts[2]; x++) {
                UNROLLED (int n = 0; n < count; n++) {
                    const words next = read(thin, at, row + x * at->steps[2] + n * stride);
                    seen[n] = pooled(kind, seen[n], unpacked(kind, next));
                }
            }
        }
    }
    UNROLLED (int n = 0; n < count; n++)
        write(thin, at, at->target + offset + n * pitch, packed(kind, seen[n], at->share));
}

/* Wide pixels are read in the order of memory, and narrow ones several windows at a time. In both
 * the last vector may overlap the one before. */
INLINE void pool_windows(mx_pooling_kind kind, bool thin, cursor at, int64_t windows) {
    if (!thin && at.pixel >= ABREAST * VECTOR) {
        for (; windows--; at.source += at.stride, at.target += at.pitch)
            for (int64_t done = 0; done < at.pixel; done += ABREAST * VECTOR)
                pool_abreast(kind, false, &at, mx_smaller(done, at.pixel - ABREAST * VECTOR),
                             ABREAST, VECTOR, VECTOR);
        return;
    }
    for (int count; windows; windows -= count) {
        count = windows < ABREAST ? 1 : ABREAST;
        for (int64_t done = 0; done < at.pixel; done += VECTOR) {
            const int64_t offset = thin ? 0 : mx_smaller(done, at.pixel - VECTOR);
            if (count == 1) pool_abreast(kind, thin, &at, offset, 1, 0, 0);
            else pool_abreast(kind, thin, &at, offset, ABREAST, at.stride, at.pitch);
        }
        at.source += count * at.stride, at.target += count * at.pitch;
    }
}

typedef struct {
    const mx_pooling *pool;
    const char *source;
    char *target;
} job;

INLINE int itemsize_of(mx_pooling_kind kind) { return kind == MX_POOL_MAX_BFLOAT16 ? 2 : 4; }

/* Pixels are numbered through the whole result. */
INLINE void pool_as(mx_pooling_kind kind, bool thin, const job *work, int64_t begin, int64_t end) {
    const mx_pool_axis deep = work->pool->axes[0], down = work->pool->axes[1];
    const mx_pool_axis across = work->pool->axes[2];
    const int64_t pixel = work->pool->channels * itemsize_of(kind);
    const int64_t step = work->pool->source_pitch, pitch = work->pool->target_pitch;
    const int64_t line = across.size * step;
    const int64_t plane = down.size * line, volume = deep.size * plane;
    /* A window is whole if it starts from 0 to here. */
    const int64_t last_start = across.size - 1 - (across.kernel - 1) * across.dilate;
    const int64_t whole_end = (last_start + across.before) / across.stride + 1;
    cursor at = {
        .source_end = work->source + work->pool->images * volume,
        .target = work->target + begin * pitch,
        .target_end = work->target + end * pitch,
        .steps = {deep.dilate * plane, down.dilate * line, across.dilate * step},
        .pixel = pixel,
        .pitch = pitch,
        .stride = across.stride * step,
    };
    for (int64_t row = begin / across.out_size; row * across.out_size < end; row++) {
        const int64_t slice = row / down.out_size, first = row * across.out_size;
        const span z = span_at(&deep, slice % deep.out_size);
        const span y = span_at(&down, row % down.out_size);
        const char *top =
            work->source + slice / deep.out_size * volume + z.first * plane + y.first * line;
        const int64_t stop = mx_smaller(end - first, across.out_size);
        at.counts[0] = z.count, at.counts[1] = y.count;
        for (int64_t column = mx_larger(begin - first, 0); column < stop;) {
            const span x = span_at(&across, column);
            const bool is_whole = x.count == across.kernel;
            const int64_t windows = is_whole ? mx_smaller(stop, whole_end) - column : 1;
            const int64_t cells = work->pool->kind == MX_POOL_AVERAGE
                                      ? z.count * y.count * x.count
                                      : deep.kernel * down.kernel * across.kernel;
            at.source = top + x.first * step, at.counts[2] = x.count, at.share = 1 / (float)cells;
            pool_windows(kind, thin, at, windows);
            column += windows, at.target += windows * pitch;
        }
    }
}

INLINE void pool_by(mx_pooling_kind kind, const job *work, int64_t begin, int64_t end) {
    if (work->pool->channels * itemsize_of(kind) < VECTOR) pool_as(kind, true, work, begin, end);
    else pool_as(kind, false, work, begin, end);
}

static void pool_pixels(const void *context, int64_t begin, int64_t end) {
    const job *work = context;
    switch (work->pool->kind) {
    case MX_POOL_MAX: pool_by(MX_POOL_MAX, work, begin, end); break;
    case MX_POOL_MAX_BFLOAT16: pool_by(MX_POOL_MAX_BFLOAT16, work, begin, end); break;
    default: pool_by(MX_POOL_AVERAGE, work, begin, end);
    }
}

int VARIANT(mx_pooling_routine)(const void *parameters, char *const *operands, int threads) {
    const mx_pooling *pool = parameters;
    int64_t pixels = pool->images;
    for (int axis = 0; axis < 3; axis++) pixels *= pool->axes[axis].out_size;
    mx_parallel(threads, pixels, pool_pixels, &(job){pool, operands[0], operands[1]});
    return 0;
}
