#include "cumsum.h"

#include "core/counting.h"
#include "core/parallel.h"
#include "core/simd.h"

enum { COLUMNS = 256 };

typedef struct {
    const mx_cumsum *cumsum;
    const char *source;
    char *target;
    int64_t strips;
} job;

/* Sums `width` columns side by side, over rows that start `step` elements apart. */
#define DEFINE_SUMS(name, element, total)                                                          \
    MX_INLINE void name(const job *work, int64_t first, int64_t step, int64_t width) {             \
        const element *source = (const element *)work->source;                                     \
        element *target = (element *)work->target;                                                 \
        const bool exclusive = work->cumsum->exclusive;                                            \
        total sums[COLUMNS];                                                                       \
        for (int64_t i = 0; i < width; i++) sums[i] = 0;                                           \
        for (int64_t left = work->cumsum->length; left; left--, first += step)                     \
            for (int64_t i = 0; i < width; i++) {                                                  \
                const total before = sums[i];                                                      \
                sums[i] += source[first + i];                                                      \
                target[first + i] = (element)(exclusive ? before : sums[i]);                       \
            }                                                                                      \
    }

DEFINE_SUMS(sum_floats, float, double)
DEFINE_SUMS(sum_integers, uint64_t, uint64_t)

MX_INLINE void sum_strip(const job *work, int64_t first, int64_t step, int64_t width) {
    if (work->cumsum->is_integer)
        sum_integers(work, first, step, width);
    else
        sum_floats(work, first, step, width);
}

MX_VECTORISED static void sum_tasks(const void *context, int64_t begin, int64_t end) {
    const job *work = context;
    const int64_t length = work->cumsum->length, inner = work->cumsum->inner;
    const int64_t top = work->cumsum->reverse ? length - 1 : 0;
    const int64_t step = work->cumsum->reverse ? -inner : inner;
    for (int64_t task = begin; task < end; task++) {
        if (inner == 1) { /* so that the sum stays in a register */
            sum_strip(work, task * length + top, step, 1);
            continue;
        }
        const int64_t outer = task / work->strips, column = task % work->strips * COLUMNS;
        sum_strip(work, (outer * length + top) * inner + column, step,
                  mx_smaller(inner - column, COLUMNS));
    }
}

int mx_cumsum_routine(const void *parameters, char *const *operands, int threads) {
    const mx_cumsum *cumsum = parameters;
    const job work = {cumsum, operands[0], operands[1], mx_divide_up(cumsum->inner, COLUMNS)};
    mx_parallel(threads, cumsum->outer * work.strips, sum_tasks, &work);
    return 0;
}
