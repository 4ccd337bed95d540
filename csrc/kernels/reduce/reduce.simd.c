#include "core/parallel.h"
#include "fold.h"

enum { COLUMNS = 1024 };

typedef struct {
    const mx_reduce *reduce;
    const float *source, *means;
    float *target;
    int64_t segments, strips;
} job;

INLINE void reduce_as(mx_reduce_kind kind, const job *work, int64_t begin, int64_t end) {
    const mx_reduce *reduce = work->reduce;
    const int64_t inner = reduce->inner;
    const float scale = is_extreme(kind) ? 1 : reduce->scale;
    int64_t strip = begin % work->strips, row = begin / work->strips;
    int64_t outer = row / work->segments, segment = row % work->segments;
    for (int64_t task = begin; task < end; task++) {
        int64_t first = segment * reduce->segment, column = strip * COLUMNS;
        int64_t count = reduce->length - first, width = inner - column;
        if (count > reduce->segment) count = reduce->segment;
        if (width > COLUMNS) width = COLUMNS;
        const float *source = work->source + (outer * reduce->length + first) * inner + column;
        float *target = work->target + row * inner + column;
        const float *means =
            kind == MX_REDUCE_VARIANCE ? work->means + outer * inner + column : NULL;
        if (inner == 1) *target = along_row(kind, source, count, means ? *means : 0) * scale;
        else down_columns(kind, source, inner, count, target, width, means, scale);

        if (++strip < work->strips) continue;
        strip = 0, row++;
        if (++segment == work->segments) segment = 0, outer++;
    }
}

static void reduce_tasks(const void *context, int64_t begin, int64_t end) {
    const job *work = context;
    switch (work->reduce->kind) {
    case MX_REDUCE_SUM: reduce_as(MX_REDUCE_SUM, work, begin, end); break;
    case MX_REDUCE_MAX: reduce_as(MX_REDUCE_MAX, work, begin, end); break;
    case MX_REDUCE_MIN: reduce_as(MX_REDUCE_MIN, work, begin, end); break;
    case MX_REDUCE_VARIANCE: reduce_as(MX_REDUCE_VARIANCE, work, begin, end); break;
    }
}

int VARIANT(mx_reduce_routine)(const void *parameters, char *const *operands, int threads) {
    const mx_reduce *reduce = parameters;
    const bool has_means = reduce->kind == MX_REDUCE_VARIANCE;
    job work = {reduce, (const float *)operands[0], has_means ? (const float *)operands[1] : NULL,
                (float *)operands[1 + has_means],
                (reduce->length + reduce->segment - 1) / reduce->segment,
                (reduce->inner + COLUMNS - 1) / COLUMNS};
    mx_parallel(threads, reduce->outer * work.segments * work.strips, reduce_tasks, &work);
    return 0;
}
