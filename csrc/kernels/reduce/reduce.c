#include "reduce.h"

#include <stdbool.h>

#include "core/parallel.h"
#include "core/simd.h"

enum { CHAINS = 4, BLOCK = 16 * CHAINS, COLUMNS = 1024 };

MX_INLINE mx_floats combine(mx_reduce_kind kind, mx_floats a, mx_floats b) {
    return kind == MX_REDUCE_MAX ? mx_max(a, b) : kind == MX_REDUCE_MIN ? mx_min(a, b) : a + b;
}

MX_INLINE mx_floats term(mx_reduce_kind kind, const float *source, int64_t stride, mx_floats mean) {
    const mx_floats x = mx_load(source, stride);
    return kind == MX_REDUCE_VARIANCE ? (x - mean) * (x - mean) : x;
}

/* Combines `count` vectors that start `step` floats apart, in several chains at once so that
 * none waits for its last result. `stride` is that of the lanes. */
MX_INLINE mx_floats fold(mx_reduce_kind kind, const float *source, int64_t stride, int64_t step,
                         int64_t count, mx_floats mean) {
#define TERM(i) term(kind, source + (i) * step, stride, mean)
    mx_floats a = TERM(0);
    int64_t i = 1;
    if (count >= CHAINS) {
        mx_floats b = TERM(1), c = TERM(2), d = TERM(3);
        for (i = CHAINS; i + CHAINS <= count; i += CHAINS) {
            a = combine(kind, a, TERM(i)), b = combine(kind, b, TERM(i + 1));
            c = combine(kind, c, TERM(i + 2)), d = combine(kind, d, TERM(i + 3));
        }
        a = combine(kind, combine(kind, a, b), combine(kind, c, d));
    }
    for (; i < count; i++) a = combine(kind, a, TERM(i));
    return a;
#undef TERM
}

MX_INLINE mx_floats mean_at(mx_reduce_kind kind, const float *means, int64_t i, int64_t stride) {
    return kind == MX_REDUCE_VARIANCE ? mx_load(means + i, stride) : (mx_floats){0};
}

/* Takes a block of vectors at a time, since short chains round little. */
MX_INLINE float along_row(mx_reduce_kind kind, const float *source, int64_t count, mx_floats mean) {
    if (count < MX_LANES) return fold(kind, source, 0, 1, count, mean)[0];
    int64_t vectors = count / MX_LANES, odd = (vectors - 1) % BLOCK + 1;
    mx_floats v = fold(kind, source, 1, MX_LANES, odd, mean);
    for (int64_t i = odd; i < vectors; i += BLOCK)
        v = combine(kind, v, fold(kind, source + i * MX_LANES, 1, MX_LANES, BLOCK, mean));
    v = combine(kind, v, (mx_floats){v[4], v[5], v[6], v[7], v[0], v[1], v[2], v[3]});
    v = combine(kind, v, (mx_floats){v[2], v[3], v[0], v[1], v[6], v[7], v[4], v[5]});
    v = combine(kind, v, (mx_floats){v[1], v[0], v[3], v[2], v[5], v[4], v[7], v[6]});
    int64_t left = count % MX_LANES;
    return left ? combine(kind, v, fold(kind, source + count - left, 0, 1, left, mean))[0] : v[0];
}

/* Takes a few rows at a time, so that memory is read nearly in order. The first column's mean is
 * `means[first]`. */
MX_INLINE void down_columns(mx_reduce_kind kind, const float *source, int64_t step, int64_t count,
                            float *target, int64_t width, const float *means, int64_t first) {
    int64_t whole = width - width % MX_LANES;
    for (int64_t row = 0; row < count; row += CHAINS) {
        for (int64_t i = 0; i < whole; i += MX_LANES) {
            const float *top = source + row * step + i;
            const mx_floats mean = mean_at(kind, means, first + i, 1);
            mx_floats v = count - row >= CHAINS ? fold(kind, top, 1, step, CHAINS, mean)
                                                : fold(kind, top, 1, step, count - row, mean);
            mx_store(target + i, row ? combine(kind, mx_load(target + i, 1), v) : v);
        }
    }
    for (int64_t i = whole; i < width; i++)
        target[i] = fold(kind, source + i, 0, step, count, mean_at(kind, means, first + i, 0))[0];
}

typedef struct {
    const mx_reduce *reduce;
    const float *source, *means;
    float *target;
    int64_t segments, strips;
} job;

MX_INLINE void reduce_as(mx_reduce_kind kind, const job *work, int64_t begin, int64_t end) {
    const mx_reduce *reduce = work->reduce;
    const int64_t inner = reduce->inner;
    const float scale = kind == MX_REDUCE_MAX || kind == MX_REDUCE_MIN ? 1 : reduce->scale;
    int64_t strip = begin % work->strips, row = begin / work->strips;
    int64_t outer = row / work->segments, segment = row % work->segments;
    for (int64_t task = begin; task < end; task++) {
        int64_t first = segment * reduce->segment, column = strip * COLUMNS;
        int64_t count = reduce->length - first, width = inner - column;
        if (count > reduce->segment) count = reduce->segment;
        if (width > COLUMNS) width = COLUMNS;
        const float *source = work->source + (outer * reduce->length + first) * inner + column;
        float *target = work->target + row * inner + column;

        if (inner == 1) {
            *target = along_row(kind, source, count, mean_at(kind, work->means, outer, 0)) * scale;
        } else {
            down_columns(kind, source, inner, count, target, width, work->means,
                         outer * inner + column);
            for (int64_t i = 0; i < width; i++) target[i] *= scale;
        }

        if (++strip < work->strips) continue;
        strip = 0, row++;
        if (++segment == work->segments) segment = 0, outer++;
    }
}

MX_VECTORISED static void reduce_tasks(const void *context, int64_t begin, int64_t end) {
    const job *work = context;
    switch (work->reduce->kind) {
    case MX_REDUCE_SUM: reduce_as(MX_REDUCE_SUM, work, begin, end); break;
    case MX_REDUCE_MAX: reduce_as(MX_REDUCE_MAX, work, begin, end); break;
    case MX_REDUCE_MIN: reduce_as(MX_REDUCE_MIN, work, begin, end); break;
    case MX_REDUCE_VARIANCE: reduce_as(MX_REDUCE_VARIANCE, work, begin, end); break;
    }
}

int mx_reduce_routine(const void *parameters, char *const *operands, int threads) {
    const mx_reduce *reduce = parameters;
    const bool has_means = reduce->kind == MX_REDUCE_VARIANCE;
    job work = {reduce, (const float *)operands[0], has_means ? (const float *)operands[1] : NULL,
                (float *)operands[1 + has_means],
                (reduce->length + reduce->segment - 1) / reduce->segment,
                (reduce->inner + COLUMNS - 1) / COLUMNS};
    mx_parallel(threads, reduce->outer * work.segments * work.strips, reduce_tasks, &work);
    return 0;
}
