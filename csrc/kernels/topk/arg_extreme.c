#include "topk.h"

#include "core/counting.h"
#include "core/parallel.h"
#include "rank.h"

enum { COLUMNS = 512, BLOCK = 256, SHORT = 16 };

MX_INLINE int64_t along_short_row(const float *row, int32_t length, int32_t negation) {
    int64_t best = INT64_MIN; /* the rank, and then the position counted down */
    for (int32_t i = 0; i < length; i++)
        best = mx_larger(best, mx_rank(row + i, negation) * (int64_t)SHORT + (SHORT - 1 - i));
    return ~best & (SHORT - 1);
}

/* A maximum vectorises where its position does not, so only the best block is searched. */
MX_INLINE int64_t along_row(const float *row, int32_t length, int32_t negation) {
    if (length <= SHORT) return along_short_row(row, length, negation);
    int32_t best = INT32_MIN, start = 0;
    for (int64_t first = 0; first < length; first += BLOCK) {
        int32_t top = INT32_MIN;
        for (int64_t i = first; i < mx_smaller(first + BLOCK, length); i++) {
            const int32_t next = mx_rank(row + i, negation);
            top = next > top ? next : top;
        }
        if (top > best) best = top, start = (int32_t)first;
    }
    const int32_t end = (int32_t)mx_smaller((int64_t)start + BLOCK, length);
    int32_t found = end - 1;
    for (int32_t i = start; i < end; i++) {
        const int32_t candidate = i | (-(mx_rank(row + i, negation) != best) & INT32_MAX);
        found = candidate < found ? candidate : found;
    }
    return found;
}

MX_INLINE void down_columns(const float *source, int32_t length, int64_t step, int64_t width,
                            int32_t negation, int64_t *target) {
    int32_t best[COLUMNS], found[COLUMNS];
    for (int64_t i = 0; i < width; i++) best[i] = mx_rank(source + i, negation), found[i] = 0;
    for (int32_t row = 1; row < length; row++)
        for (int64_t i = 0; i < width; i++) {
            const int32_t next = mx_rank(source + row * step + i, negation);
            const int32_t wins = -(next > best[i]);
            found[i] = (row & wins) | (found[i] & ~wins);
            best[i] = next > best[i] ? next : best[i];
        }
    for (int64_t i = 0; i < width; i++) target[i] = found[i];
}

typedef struct {
    const mx_topk *topk;
    const float *source;
    int64_t *target, strips;
} job;

MX_VECTORISED static void search(const void *context, int64_t begin, int64_t end) {
    const job *work = context;
    const int64_t inner = work->topk->inner;
    const int32_t length = (int32_t)work->topk->length;
    const int32_t negation = work->topk->largest ? 0 : -1;
    for (int64_t task = begin; task < end; task++) {
        if (inner == 1) {
            work->target[task] = along_row(work->source + task * length, length, negation);
            continue;
        }
        const int64_t outer = task / work->strips, column = task % work->strips * COLUMNS;
        down_columns(work->source + outer * length * inner + column, length, inner,
                     mx_smaller(inner - column, COLUMNS), negation,
                     work->target + outer * inner + column);
    }
}

int mx_arg_extreme_routine(const void *parameters, char *const *operands, int threads) {
    const mx_topk *topk = parameters;
    const job work = {topk, (const float *)operands[0], (int64_t *)operands[1],
                      mx_divide_up(topk->inner, COLUMNS)};
    mx_parallel(threads, topk->outer * work.strips, search, &work);
    return 0;
}
