#include "attention.h"
#include "core/activations.h"
#include "core/transpose.h"
#include "kernels/gemm/microkernel.h"

enum { KEYS = MX_ATTENTION_KEYS };

/* The arrays of a task have rows of WIDTH words, with a query in each column. */
typedef floats row_of_queries[VECTORS];

/* y = y * factors + a @ b, or without `factors` just a @ b. In int16 the rows of `a` and the
 * columns of `b` are chunks, as int16.h has them. */
typedef struct {
    const float *a;
    int64_t rows, depth, row_stride, depth_stride;
    const row_of_queries *b;
    const floats *factors;
    row_of_queries *y;
} matrices;

INLINE void multiply_tile(mx_product product, int rows, int vectors, const matrices *of,
                          int64_t first) {
    const float *a[ROWS];
    tile sums;
    UNROLLED (int row = 0; row < rows; row++) a[row] = of->a + (first + row) * of->row_stride;
    if (product == MX_FLOATS) {
        EACH_SUM (rows, vectors) sums[row][i] = splat(0);
        accumulate(rows, vectors, sums, (factor){a, 0, of->depth_stride}, of->depth,
                   (const float *)of->b, WIDTH, NULL);
    } else {
        multiply_chunks(product, rows, vectors, sums, a, (of->depth + 1) / 2, (const float *)of->b,
                        WIDTH, NULL);
    }
    if (of->factors)
        EACH_SUM (rows, vectors) sums[row][i] += of->y[first + row][i] * of->factors[i];
    EACH_SUM (rows, vectors) of->y[first + row][i] = sums[row][i];
}

#define DEFINE_TILE(product, rows, vectors)                                                \
    static void TILE_FUNCTION(product, rows, vectors)(const matrices *of, int64_t first) { \
        if (is_built(product, vectors)) multiply_tile(product, rows, vectors, of, first);  \
    }
EACH_TILE(DEFINE_TILE)

static void multiply(mx_product product, const matrices *of, int64_t vectors) {
    static void (*const functions[])(const matrices *, int64_t) = {EACH_TILE(LISTED_TILE)};
    for (int64_t first = 0; first < of->rows; first += ROWS)
        functions[tile_number(product, mx_smaller(ROWS, of->rows - first), vectors)](of, first);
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

/* One column of weights as a chunk. They are at most 1, and what underflows is negligible. */
static void quantize_weights(row_of_queries *weights, int64_t keys, int64_t i,
                             row_of_queries *chunk) {
    floats squares[2] = {splat(0x1p-100f), splat(0)};
    if (keys % 2) weights[keys][i] = splat(0);
    for (int64_t key = 0; key < keys; key += 2)
        UNROLLED (int j = 0; j < 2; j++) squares[j] += weights[key + j][i] * weights[key + j][i];
    const floats norm = square_root(squares[0] + squares[1]);
    const floats factor = INT16_MAX / norm;
    chunk[0][i] = norm * (1 / (INT16_MAX * MX_INT16_ROW_GAIN));
    for (int64_t key = 0; key < keys; key += 2) {
        /* Added to 2^23, a number is rounded into the lowest bits. */
        typedef uint32_t bits __attribute__((vector_size(sizeof(floats))));
        const bits low = (bits)(weights[key][i] * factor + 0x1p23f),
                   high = (bits)(weights[key + 1][i] * factor + 0x1p23f);
        chunk[1 + key / 2][i] = (floats)((low & 0xFFFF) | high << 16);
    }
}

static void quantize_rows(const float *rows, int64_t stride, int64_t count, int64_t depth,
                          float gain, float *target, int64_t words) {
    for (int64_t first = 0; first < count; first += ROWS) {
        const float *chunks[ROWS];
        const int some = (int)mx_smaller(ROWS, count - first);
        for (int i = 0; i < some; i++) chunks[i] = rows + (first + i) * stride;
        VARIANT(mx_to_int16)(chunks, some, depth, gain, target + first * words, words);
    }
}

/* Each block of values is transposed. In int16 each of its rows is a chunk, as each key is. */
static void copy_head(const mx_attention *attention, const mx_queries *queries,
                      const mx_attention_scratch *scratch) {
    const bool is_float = attention->product == MX_FLOATS;
    const int64_t depth = attention->depth, value_depth = attention->value_depth;
    const int64_t words = mx_copied_words(attention, KEYS);
    if (is_float)
        for (int64_t key = 0; key < attention->keys; key++)
            memcpy(scratch->k + key * depth, queries->k + key * attention->k.row,
                   (size_t)depth * sizeof(float));
    else
        quantize_rows(queries->k, attention->k.row, attention->keys, depth, MX_INT16_ROW_GAIN,
                      scratch->k, mx_attention_words(depth));
    for (int64_t first = 0; first < attention->keys; first += KEYS) {
        const int64_t keys = mx_smaller(KEYS, attention->keys - first);
        float *block = scratch->v + first / KEYS * value_depth * words;
        transpose(queries->v + first * attention->v.row, attention->v.row, keys, value_depth,
                  is_float ? block : scratch->spare, KEYS, true);
        if (!is_float)
            quantize_rows(scratch->spare, KEYS, value_depth, keys, MX_INT16_ROW_GAIN, block, words);
    }
}

static void load_queries(const mx_attention *attention, const mx_queries *queries,
                         const mx_attention_scratch *scratch) {
    const float *rows = queries->q + queries->first * attention->q.row;
    int64_t stride = attention->q.row, words = attention->depth, scaled = words;
    if (attention->product != MX_FLOATS) {
        quantize_rows(rows, stride, queries->count, attention->depth, 1 / MX_INT16_ROW_GAIN,
                      scratch->spare, mx_attention_words(attention->depth));
        rows = scratch->spare, stride = mx_attention_words(attention->depth);
        words = 1 + (attention->depth + 1) / 2, scaled = 1;
    }
    transpose(rows, stride, queries->count, words, scratch->q, WIDTH, true);
    for (int64_t row = 0; row < scaled; row++)
        for (int64_t i = 0; i * LANES < queries->count; i++)
            ((row_of_queries *)scratch->q)[row][i] *= attention->scale;
}

void VARIANT(mx_attend)(const mx_attention *attention, const mx_queries *queries,
                        const mx_attention_scratch *scratch) {
    const mx_product product = attention->product;
    const int64_t depth = attention->depth, value_depth = attention->value_depth;
    const int64_t vectors = mx_divide_up(queries->count, LANES);
    row_of_queries *q = (void *)scratch->q, *y = (void *)scratch->y,
                   *scores = (void *)scratch->scores, *spare = (void *)scratch->spare;
    row_of_queries peaks, totals, factors;
    const bool copies = mx_attention_copies(attention);
    if (copies && queries->has_new_keys) copy_head(attention, queries, scratch);
    load_queries(attention, queries, scratch);
    for (int64_t i = 0; i < vectors; i++) peaks[i] = splat(-INFINITY), totals[i] = splat(0);

    int64_t end = attention->keys;
    if (attention->is_causal) end = mx_smaller(end, queries->first + queries->count);
    for (int64_t first = 0; first < end; first += KEYS) {
        const int64_t keys = mx_smaller(KEYS, end - first), k_row = attention->k.row,
                      v_row = attention->v.row;
        matrices scoring = {queries->k + first * k_row, keys, depth, k_row, 1, q, NULL, scores};
        matrices summing = {queries->v + first * v_row,
                            value_depth,
                            keys,
                            1,
                            v_row,
                            scores,
                            first ? factors : NULL,
                            y};
        if (copies) {
            scoring.row_stride = mx_copied_words(attention, depth);
            summing.row_stride = mx_copied_words(attention, KEYS), summing.depth_stride = 1;
            scoring.a = scratch->k + first * scoring.row_stride;
            summing.a = scratch->v + first / KEYS * value_depth * summing.row_stride;
        }
        if (product != MX_FLOATS) summing.b = spare;
        multiply(product, &scoring, vectors);
        hide_keys(attention, queries, first, keys, scores, spare);
        for (int64_t i = 0; i < vectors; i++) {
            factors[i] = weigh(scores, keys, i, &peaks[i], &totals[i]);
            if (product != MX_FLOATS) quantize_weights(scores, keys, i, spare);
        }
        multiply(product, &summing, vectors);
    }

    for (int64_t i = 0; i < vectors; i++) {
        const floats inverse =
            choose(totals[i] == 0, splat(attention->is_safe ? 0 : NAN), 1 / totals[i]);
        for (int64_t row = 0; row < value_depth; row++) y[row][i] *= inverse;
    }
    transpose(scratch->y, WIDTH, value_depth, queries->count,
              queries->result + queries->first * attention->result.row, attention->result.row,
              false);
}
