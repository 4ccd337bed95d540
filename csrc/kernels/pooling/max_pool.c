/* Compares bits as integers, which serves floats and bfloat16 alike. The largest number is the
 * highest signed integer, unless all are negative, when it is the lowest. A positive NaN is higher
 * than any number, and a negative one is too if read as unsigned. */
#include "max_pool.h"

#include "core/counting.h"
#include "core/parallel.h"
#include "core/simd.h"

enum { VECTOR = sizeof(mx_ints), ABREAST = 4 };

typedef struct {
    mx_ints highest, lowest, highest_unsigned;
} extremes;

/* Sets each lane of `a` to an expression of it, `x`, and of `b`'s, `y`. The loop becomes as many
 * instructions as the expression has operations. */
#define LANEWISE(type, a, b, expression)                                                           \
    do {                                                                                           \
        type left[VECTOR / sizeof(type)], right[VECTOR / sizeof(type)];                            \
        memcpy(left, &(a), VECTOR), memcpy(right, &(b), VECTOR);                                   \
        _Pragma("GCC unroll 1") for (size_t i = 0; i < VECTOR / sizeof(type); i++) {               \
            const type x = left[i], y = right[i];                                                  \
            left[i] = (expression);                                                                \
        }                                                                                          \
        memcpy(&(a), left, VECTOR);                                                                \
    } while (0)

#define DEFINE_COMPARISONS(bits, minus_infinity)                                                   \
    MX_INLINE extremes include_##bits(extremes seen, mx_ints cell) {                               \
        LANEWISE(int##bits##_t, seen.highest, cell, x > y ? x : y);                                \
        LANEWISE(int##bits##_t, seen.lowest, cell, x < y ? x : y);                                 \
        LANEWISE(uint##bits##_t, seen.highest_unsigned, cell, x > y ? x : y);                      \
        return seen;                                                                               \
    }                                                                                              \
    MX_INLINE mx_ints largest_##bits(extremes seen) {                                              \
        LANEWISE(int##bits##_t, seen.highest, seen.lowest, x < 0 ? y : x);                         \
        LANEWISE(uint##bits##_t, seen.highest, seen.highest_unsigned, y > minus_infinity ? y : x); \
        return seen.highest;                                                                       \
    }
DEFINE_COMPARISONS(32, 0xFF800000u)
DEFINE_COMPARISONS(16, 0xFF80u)

/* The cells of a window along one axis, leaving out the padding. */
typedef struct {
    int64_t first, count;
} span;

MX_INLINE span span_at(const mx_pool_axis *axis, int64_t position) {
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
    int64_t pixel, stride;       /* from one result to the next, and from one window */
} cursor;

/* A `thin` pixel is less than a vector, which then runs on into the next pixels where it can. */
MX_INLINE mx_ints load(bool thin, const cursor *at, const char *cell) {
    mx_ints lanes;
    if (thin && at->source_end - cell < VECTOR) {
        char spare[VECTOR] = {0};
        memcpy(&lanes, memcpy(spare, cell, (size_t)at->pixel), VECTOR);
    } else {
        memcpy(&lanes, cell, VECTOR);
    }
    return lanes;
}

MX_INLINE void store(bool thin, const cursor *at, char *target, mx_ints lanes) {
    if (thin && at->target_end - target < VECTOR)
        memcpy(target, &(mx_ints[]){lanes}, (size_t)at->pixel);
    else
        memcpy(target, &lanes, VECTOR);
}

#define EACH_WINDOW _Pragma("GCC unroll 4") for (int n = 0; n < windows; n++)

MX_INLINE void pool_windows(int itemsize, bool thin, int windows, const cursor *at) {
    for (int64_t done = 0; done < at->pixel; done += VECTOR) {
        /* The last vector may overlap the one before. */
        const int64_t offset = thin ? 0 : mx_smaller(done, at->pixel - VECTOR);
        const char *corner = at->source + offset;
        extremes seen[ABREAST];
        EACH_WINDOW {
            const mx_ints cell = load(thin, at, corner + n * at->stride);
            seen[n] = (extremes){cell, cell, cell};
        }
        for (int64_t z = 0, x = 1; z < at->counts[0]; z++) {
            for (int64_t y = 0; y < at->counts[1]; y++, x = 0) {
                const char *row = corner + z * at->steps[0] + y * at->steps[1];
                for (; x < at->counts[2]; x++) EACH_WINDOW {
                    const mx_ints cell = load(thin, at, row + x * at->steps[2] + n * at->stride);
                    seen[n] = itemsize == 4 ? include_32(seen[n], cell) : include_16(seen[n], cell);
                }
            }
        }
        EACH_WINDOW {
            const mx_ints largest = itemsize == 4 ? largest_32(seen[n]) : largest_16(seen[n]);
            store(thin, at, at->target + offset + n * at->pixel, largest);
        }
    }
}

typedef struct {
    const mx_max_pool *pool;
    const char *source;
    char *target;
} job;

/* Pixels are numbered through the whole result. */
MX_INLINE void pool_as(int itemsize, bool thin, const job *work, int64_t begin, int64_t end) {
    const mx_pool_axis deep = work->pool->axes[0], down = work->pool->axes[1];
    const mx_pool_axis across = work->pool->axes[2];
    const int64_t pixel = work->pool->channels * itemsize, line = across.size * pixel;
    const int64_t plane = down.size * line, volume = deep.size * plane;
    /* A window is whole if it starts from 0 to here. */
    const int64_t last_start = across.size - 1 - (across.kernel - 1) * across.dilate;
    cursor at = {
        .source_end = work->source + work->pool->images * volume,
        .target = work->target + begin * pixel,
        .target_end = work->target + end * pixel,
        .steps = {deep.dilate * plane, down.dilate * line, across.dilate * pixel},
        .pixel = pixel,
        .stride = across.stride * pixel,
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
            const bool are_alike = column + ABREAST <= stop && x.count == across.kernel &&
                                   x.first + (ABREAST - 1) * across.stride <= last_start;
            const int windows = are_alike ? ABREAST : 1;
            at.source = top + x.first * pixel, at.counts[2] = x.count;
            if (are_alike)
                pool_windows(itemsize, thin, ABREAST, &at);
            else
                pool_windows(itemsize, thin, 1, &at);
            column += windows, at.target += windows * pixel;
        }
    }
}

MX_VECTORISED static void pool_pixels(const void *context, int64_t begin, int64_t end) {
    const job *work = context;
    const int itemsize = work->pool->itemsize;
    const bool thin = work->pool->channels * itemsize < VECTOR;
    if (itemsize == 4 && !thin) pool_as(4, false, work, begin, end);
    if (itemsize == 4 && thin) pool_as(4, true, work, begin, end);
    if (itemsize == 2 && !thin) pool_as(2, false, work, begin, end);
    if (itemsize == 2 && thin) pool_as(2, true, work, begin, end);
}

int mx_max_pool_routine(const void *parameters, char *const *operands, int threads) {
    const mx_max_pool *pool = parameters;
    int64_t pixels = pool->images;
    for (int axis = 0; axis < 3; axis++) pixels *= pool->axes[axis].out_size;
    mx_parallel(threads, pixels, pool_pixels, &(job){pool, operands[0], operands[1]});
    return 0;
}
