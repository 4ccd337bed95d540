#include "reduce.h"

#include <string.h>

#include "parallel.h"

#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__)
#define VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORISED
#endif
#define INLINE static inline __attribute__((always_inline))

enum { LANES = 32, COLUMNS = 1024 };

/* Once `a` or `b` is NaN, so is the result. */
INLINE float combine(mx_reduce_kind kind, float a, float b) {
    if (kind == MX_REDUCE_SUM) return a + b;
    float best = kind == MX_REDUCE_MAX ? (a > b ? a : b) : (a < b ? a : b);
    return a != a ? a : best;
}

INLINE void combine_rows(mx_reduce_kind kind, float *restrict into, const float *restrict row,
                         int64_t width) {
    for (int64_t i = 0; i < width; i++) into[i] = combine(kind, into[i], row[i]);
}

INLINE float along(mx_reduce_kind kind, const float *source, int64_t count) {
    float result = source[0];
    int64_t done = 1;
    if (count >= LANES) {
        float lanes[LANES];
        memcpy(lanes, source, sizeof lanes);
        for (done = LANES; done + LANES <= count; done += LANES)
            combine_rows(kind, lanes, source + done, LANES);
        for (int half = LANES / 2; half; half /= 2) combine_rows(kind, lanes, lanes + half, half);
        result = lanes[0];
    }
    for (; done < count; done++) result = combine(kind, result, source[done]);
    return result;
}

typedef struct {
    const mx_reduce *reduce;
    const float *source;
    float *target;
    int64_t segments, strips;
} job;

INLINE void reduce_as(mx_reduce_kind kind, const job *work, int64_t begin, int64_t end) {
    const mx_reduce *reduce = work->reduce;
    const int64_t inner = reduce->inner;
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
            *target = along(kind, source, count);
        } else {
            memcpy(target, source, (size_t)width * sizeof(float));
            for (int64_t i = 1; i < count; i++) combine_rows(kind, target, source + i * inner, width);
        }
        if (kind == MX_REDUCE_SUM)
            for (int64_t i = 0; i < width; i++) target[i] *= reduce->scale;

        if (++strip < work->strips) continue;
        strip = 0, row++;
        if (++segment == work->segments) segment = 0, outer++;
    }
}

VECTORISED static void reduce_tasks(const void *context, int64_t begin, int64_t end) {
    const job *work = context;
    switch (work->reduce->kind) {
    case MX_REDUCE_SUM: reduce_as(MX_REDUCE_SUM, work, begin, end); break;
    case MX_REDUCE_MAX: reduce_as(MX_REDUCE_MAX, work, begin, end); break;
    case MX_REDUCE_MIN: reduce_as(MX_REDUCE_MIN, work, begin, end); break;
    }
}

int mx_reduce_routine(const void *parameters, char *const *operands, int threads) {
    const mx_reduce *reduce = parameters;
    job work = {reduce, (const float *)operands[0], (float *)operands[1],
                (reduce->length + reduce->segment - 1) / reduce->segment,
                (reduce->inner + COLUMNS - 1) / COLUMNS};
    mx_parallel(threads, reduce->outer * work.segments * work.strips, reduce_tasks, &work);
    return 0;
}
