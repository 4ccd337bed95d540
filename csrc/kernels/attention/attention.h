/* softmax(scale * q @ k.T + mask) @ v, without ever storing more than a block of the scores.
 *
 * A task is one head and a few vectors of queries, with a query in each lane. Its softmax then
 * needs no sum across lanes, and `k` and `v` can be read where they lie. It takes the keys a block
 * at a time, and rescales what it has summed whenever the largest score rises. */
#ifndef MX_ATTENTION_H
#define MX_ATTENTION_H

#include "kernels/gemm/gemm.h"
#include "kernels/gemm/int16.h"

enum { MX_ATTENTION_KEYS = 96, MX_ATTENTION_QUERIES = 64 }; /* the most in a block */
enum { MX_ATTENTION_MOST_COPIED = 1 << 19 };                /* floats */

/* In floats, and 0 where an array broadcasts. Along the last axis they are 1. */
typedef struct {
    int64_t batch, head, row;
} mx_head_strides;

typedef struct {
    mx_instructions instructions;
    int64_t batch, heads, queries, keys, depth, value_depth;
    int64_t group; /* heads of `q` that share one of `k` and `v` */
    mx_head_strides q, k, v, mask, result;
    float scale;
    bool has_mask, is_causal;
    bool is_safe; /* whether a query that sees no key gives zeros, and not NaN */
    int workers;
    mx_product product; /* in int16 `depth` is at most MX_SCALED_MOST_DEPTH */
} mx_attention;

int64_t mx_attention_worker_bytes(const mx_attention *attention);

/* The operands are q, k, v, any mask, the result, and scratch for each worker. */
int mx_attention_routine(const void *attention, char *const *operands, int threads);

/* `count` queries of one head, from `first` on. The pointers are to the head's first rows. */
typedef struct {
    const float *q, *k, *v, *mask;
    float *result;
    int64_t first, count;
    bool has_new_keys; /* since the last task that used the scratch */
} mx_queries;

/* Whether a worker copies a head's `k` and `v`, as int16 must. Their rows often lie a page apart,
 * which many queries would pay for again and again. The limit bounds the scratch. */
static inline bool mx_attention_copies(const mx_attention *attention) {
    const int64_t floats = attention->keys * (attention->depth + attention->value_depth);
    return attention->product != MX_FLOATS ||
           (attention->queries > 3 * MX_ATTENTION_QUERIES && floats <= MX_ATTENTION_MOST_COPIED);
}

/* A worker's. `k` and `v` are those copies. */
typedef struct {
    float *q, *y, *scores, *spare, *k, *v;
} mx_attention_scratch;

/* The room for a chunk of `depth` numbers in int16. */
static inline int64_t mx_attention_words(int64_t depth) { return 1 + (depth + 15) / 16 * 8; }

/* The room for `count` numbers in a copy. */
static inline int64_t mx_copied_words(const mx_attention *attention, int64_t count) {
    return attention->product == MX_FLOATS ? count : mx_attention_words(count);
}

typedef void mx_attend(const mx_attention *attention, const mx_queries *queries,
                       const mx_attention_scratch *scratch);
MX_VARIANTS(mx_attend, mx_attend);

#endif
