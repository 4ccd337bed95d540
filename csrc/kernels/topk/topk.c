/* A row's best k so far set a bar. Whatever beats it waits behind them until as many have come,
 * and is then sorted and merged in. So most elements cost one comparison, and no order of them
 * costs more than length * log(k). Where k is small, each is inserted at once. */
#include "topk.h"

#include "core/counting.h"
#include "core/parallel.h"
#include "rank.h"

enum { BLOCK = 16, FEW = 64, CACHE_LINE = 64 };

/* The lower key is the better one. */
typedef struct {
    int64_t key, index;
} entry;

/* The best, those that wait, and as much again to merge into. */
static int64_t bytes_per_worker(const mx_topk *topk) {
    const int64_t held = mx_smaller(2 * topk->k, topk->length);
    return mx_round_up(2 * held * (int64_t)sizeof(entry), CACHE_LINE);
}

int64_t mx_topk_scratch_bytes(const mx_topk *topk) {
    return topk->workers * bytes_per_worker(topk);
}

MX_INLINE int32_t narrow_rank(mx_topk_type type, const char *element) {
    int32_t value;
    memcpy(&value, element, sizeof value);
    return type == MX_TOPK_INT32 ? value : mx_rank(element, 0);
}

/* `flip` is all ones to put the largest first. */
MX_INLINE int64_t key_of(mx_topk_type type, const char *element, int32_t flip) {
    if (type != MX_TOPK_INT64) return narrow_rank(type, element) ^ flip;
    int64_t value;
    memcpy(&value, element, sizeof value);
    return value ^ flip;
}

MX_INLINE bool any_beats(mx_topk_type type, const char *block, int32_t flip, int64_t bar) {
    int32_t found = 0;
#pragma GCC unroll 1
    for (int i = 0; i < BLOCK; i++)
        found |= type == MX_TOPK_INT64 ? key_of(type, block + 8 * i, flip) < bar
                                       : (narrow_rank(type, block + 4 * i) ^ flip) < (int32_t)bar;
    return found;
}

/* Writes the first `count` of two sorted runs, of which `a` wins ties. */
static void merge(const entry *a, const entry *a_end, const entry *b, const entry *b_end,
                  entry *target, int64_t count) {
    for (; count && a < a_end && b < b_end; count--) {
        const bool takes_b = b->key < a->key;
        *target++ = *(takes_b ? b : a);
        a += !takes_b, b += takes_b;
    }
    for (const entry *rest = a < a_end ? a : b; count; count--) *target++ = *rest++;
}

/* A stable merge sort, whose result is in `entries`. `spare` holds a copy of them. */
static void sort_copies(entry *entries, entry *spare, int64_t count) {
    if (count < 2) return;
    const int64_t half = count / 2;
    sort_copies(spare, entries, half);
    sort_copies(spare + half, entries + half, count - half);
    merge(spare, spare + half, spare + half, spare + count, entries, count);
}

/* Leaves the best `k` of `count` entries in order. The first `sorted` are in order already. */
static void keep_best(entry *entries, entry *spare, int64_t sorted, int64_t count, int64_t k) {
    memcpy(spare, entries, (size_t)count * sizeof *entries);
    sort_copies(spare + sorted, entries + sorted, count - sorted);
    merge(spare, spare + sorted, spare + sorted, spare + count, entries, k);
}

/* Quicker than merging, for a few. It overwrites the entry behind the `count` that are sorted. */
MX_INLINE void insert(entry *sorted, int64_t count, entry next) {
    for (; count && next.key < sorted[count - 1].key; count--) sorted[count] = sorted[count - 1];
    sorted[count] = next;
}

typedef struct {
    const mx_topk *topk;
    char *const *operands;
} job;

MX_INLINE void select_row(mx_topk_type type, const job *work, int64_t row, entry *best) {
    const int64_t k = work->topk->k, length = work->topk->length, inner = work->topk->inner;
    const int64_t itemsize = type == MX_TOPK_INT64 ? 8 : 4, stride = inner * itemsize;
    const int64_t outer = row / inner, column = row % inner;
    const char *source = work->operands[0] + (outer * length * inner + column) * itemsize;
    const int32_t flip = work->topk->largest ? -1 : 0;
    entry *spare = best + mx_smaller(2 * k, length);

    for (int64_t i = 0; i < k; i++) best[i] = (entry){key_of(type, source + i * stride, flip), i};
    keep_best(best, spare, 0, k, k);
    int64_t count = k, bar = best[k - 1].key;
    for (int64_t first = k; first < length; first += BLOCK) {
        const int64_t end = mx_smaller(first + BLOCK, length);
        const bool is_vector = inner == 1 && end - first == BLOCK;
        if (is_vector && !any_beats(type, source + first * itemsize, flip, bar)) continue;
        for (int64_t i = first; i < end; i++) {
            const int64_t key = key_of(type, source + i * stride, flip);
            if (k <= FEW) {
                if (key < bar) insert(best, k - 1, (entry){key, i}), bar = best[k - 1].key;
                continue;
            }
            best[count] = (entry){key, i};
            count += key < bar;
            if (count < 2 * k) continue;
            keep_best(best, spare, k, count, k);
            count = k, bar = best[k - 1].key;
        }
    }
    if (count > k) keep_best(best, spare, k, count, k);

    for (int64_t i = 0, at = outer * k * inner + column; i < k; i++, at += inner) {
        const char *element = source + best[i].index * stride;
        memcpy(work->operands[1] + at * itemsize, element, (size_t)itemsize);
        ((int64_t *)work->operands[2])[at] = best[i].index;
    }
}

MX_VECTORISED static void select_rows(const void *context, int64_t begin, int64_t end) {
    const job *work = context;
    const mx_topk *topk = work->topk;
    const int64_t rows = topk->outer * topk->inner;
    entry *best = (entry *)(work->operands[3] + begin * bytes_per_worker(topk));
    for (int64_t row = rows * begin / topk->workers; row < rows * end / topk->workers; row++)
        switch (topk->type) {
        case MX_TOPK_FLOAT32: select_row(MX_TOPK_FLOAT32, work, row, best); break;
        case MX_TOPK_INT32: select_row(MX_TOPK_INT32, work, row, best); break;
        case MX_TOPK_INT64: select_row(MX_TOPK_INT64, work, row, best); break;
        }
}

int mx_topk_routine(const void *parameters, char *const *operands, int threads) {
    const job work = {parameters, operands};
    mx_parallel(threads, work.topk->workers, select_rows, &work);
    return 0;
}
