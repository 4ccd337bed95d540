#include "attention.h"
#include "core/activations.h"
#include "core/transpose.h"
#include "kernels/gemm/microkernel.h"

enum { KEYS = MX_ATTENTION_KEYS };

/* Every array in the scratch has rows of WIDTH floats, with a query in each column. */
typedef floats row_of_queries[VECTORS];

/* y = y * factors + a @ b, or without `factors` just a @ b. */
typedef struct {
    const float *a;
    int64_t rows, depth, row_stride, depth_stride;
    const row_of_queries *b;
    const floats *factors;
    row_of_queries *y;
} product;

INLINE void multiply_tile(int rows, int vectors, const product *of, int64_t first) {
    const float *a[ROWS];
    tile sums;
    UNROLLED (int row = 0; row < rows; row++) a[row] = of->a + (first + row) * of->row_stride;
    EACH_SUM (rows, vectors) sums[row][i] = splat(0);
    accumulate(MX_FLOATS, rows, vectors, sums, (factor){a, 0, of->depth_stride}, of->depth,
               (const float *)of->b, WIDTH, NULL);
    if (of->factors)
        EACH_SUM (rows, vectors) sums[row][i] += of->y[first + row][i] * of->factors[i];
    EACH_SUM (rows, vectors) of->y[first + row][i] = sums[row][i];
}

#define DEFINE(rows, vectors)                                                   \
    static void multiply_##rows##x##vectors(const product *of, int64_t first) { \
        multiply_tile(rows, vectors, of, first);                                \
    }
#define LIST(rows, vectors) multiply_##rows##x##vectors,
TILE_SHAPES(DEFINE)

static void multiply(const product *of, int64_t vectors) {
    static void (*const functions[])(const product *, int64_t) = {TILE_SHAPES(LIST)};
    for (int64_t first = 0; first < of->rows; first += ROWS)
        functions[tile_shape(mx_smaller(ROWS, of->rows - first), vectors)](of, first);
}

static void hide_keys(const mx_attention *attention, const mx_queries *queries, int64_t first,
                      int64_t keys, row_of_queries *scores, row_of_queries *spare) {
    const int64_t vectors = mx_divide_up(queries->count, LANES), stride = attention->mask.row;
    if (queries->mask) {
        const float *mask = queries->mask + queries->first * stride + first;
        if (stride) transpose(mask, stride, queries->count, keys, (float *)spare, WIDTH, true);
        for (int64_t key = 0; key < keys; key++)
            for (int64_t i = 0; i < vectors; i++)
                scores[key][i] += stride ? spare[key][i] : splat(mask[key]);
    }
    if (!attention->is_causal) return;
    for (int64_t key = mx_larger(queries->first + 1 - first, 0); key < keys; key++) {
        const int32_t earliest = (int32_t)(first + key - queries->first);
        for (int i = 0; i < vectors; i++)
            scores[key][i] =
                choose(lane_numbers() + i * LANES < earliest, splat(-INFINITY), scores[key][i]);
    }
}

/* Turns scores into weights, and gives the factor that brings earlier ones to their scale. */
static floats weigh(row_of_queries *scores, int64_t keys, int64_t i, floats *peak, floats *total) {
    floats even = *peak, odd = scores[keys - 1][i], sum = splat(0);
    for (int64_t key = 1; key < keys; key += 2)
        even = at_least(even, scores[key - 1][i]), odd = at_least(odd, scores[key][i]);
    const floats highest = at_least(even, odd);
    const floats shift = choose(highest == -INFINITY, splat(0), highest);
    for (int64_t key = 0; key < keys; key++)
        sum += scores[key][i] = power_of_two((scores[key][i] - shift) * LOG2_E);
    const floats rescaling = power_of_two((*peak - shift) * LOG2_E);
    *peak = highest, *total = *total * rescaling + sum;
    return rescaling;
}

void VARIANT(mx_attend)(const mx_attention *attention, const mx_queries *queries, float *scratch) {
    const int64_t depth = attention->depth, value_depth = attention->value_depth;
    const int64_t vectors = mx_divide_up(queries->count, LANES);
    row_of_queries *q = (row_of_queries *)scratch, *y = q + depth, *scores = y + value_depth;
    row_of_queries peaks, totals, factors;
    transpose(queries->q + queries->first * attention->q.row, attention->q.row, queries->count,
              depth, scratch, WIDTH, true);
    for (int64_t i = 0; i < vectors; i++) {
        peaks[i] = splat(-INFINITY), totals[i] = splat(0);
        for (int64_t row = 0; row < depth; row++) q[row][i] *= attention->scale;
    }

    int64_t end = attention->keys;
    if (attention->is_causal) end = mx_smaller(end, queries->first + queries->count);
    for (int64_t first = 0; first < end; first += KEYS) {
        const int64_t keys = mx_smaller(KEYS, end - first);
        const float *k = queries->k + first * attention->k.row,
                    *v = queries->v + first * attention->v.row;
        multiply(&(product){k, keys, depth, attention->k.row, 1, q, NULL, scores}, vectors);
        hide_keys(attention, queries, first, keys, scores, scores + KEYS);
        for (int64_t i = 0; i < vectors; i++)
            factors[i] = weigh(scores, keys, i, &peaks[i], &totals[i]);
        multiply(&(product){v, value_depth, keys, 1, attention->v.row, scores,
                            first ? factors : NULL, y},
                 vectors);
    }

    for (int64_t i = 0; i < vectors; i++) {
        const floats inverse =
            choose(totals[i] == 0, splat(attention->is_safe ? 0 : NAN), 1 / totals[i]);
        for (int64_t row = 0; row < value_depth; row++) y[row][i] *= inverse;
    }
    transpose((float *)y, WIDTH, value_depth, queries->count,
              queries->result + queries->first * attention->result.row, attention->result.row,
              false);
}
