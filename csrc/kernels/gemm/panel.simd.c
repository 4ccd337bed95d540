#define MX_TILES_OF_WEIGHTS

#include "core/counting.h"
#include "microkernel.h"
#include "strips.h"

/* The last vector of a row has `tail` filters, and the others are full. */
#define FILTERS_OF(i) ((i) == vectors - 1 ? tail : LANES)

INLINE void sum_floats(int rows, int vectors, const mx_gemm_panel *panel,
                       const mx_gemm_strip *strip, int64_t number, tile sums, prefetcher *ahead) {
    const int64_t first = panel->first_channel + number * strip->input_step,
                  width = vectors * LANES;
    EACH_SUM (rows, vectors) sums[row][i] = splat(0);
    for (const mx_gemm_run *run = strip->runs; run < strip->runs + strip->run_count; run++)
        accumulate(rows, vectors, sums, (factor){run->rows, first, 1},
                   strip->run_taps * panel->channels,
                   panel->weights + run->tap * panel->channels * width, width, ahead);
}

/* Plain sums of paired chunks. It is out of line, to leave the registers to the usual case. */
__attribute__((noinline)) static void sum_unpaired(int rows, int vectors, tile stored,
                                                   const float *const *a, int64_t words,
                                                   const float *b, prefetcher ahead) {
    const float *all[ROWS];
    for (int row = 0; row < ROWS; row++) all[row] = a[row < rows ? row : 0];
    UNROLLED (int count = 1; count < VECTORS; count++) { /* a constant in each call */
        if (count != vectors) continue;
        tile sums;
        EACH_SUM (ROWS, count) sums[row][i] = splat(0);
        accumulate(ROWS, count, sums, (factor){all, MX_PAIRED_HEADER, 1}, words - MX_PAIRED_HEADER,
                   b + MX_PAIRED_HEADER * count * LANES, count * LANES, &ahead);
        EACH_SUM (ROWS, count) stored[row][i] = sums[row][i];
    }
}

INLINE void sum_paired(int rows, int vectors, tile sums, const float *const *a, int64_t words,
                       const float *b, prefetcher *ahead) {
    const int64_t width = vectors * LANES;
    int unpaired = 0;
    UNROLLED (int row = 0; row < rows; row++) unpaired += !!isnan(a[row][MX_PAIRED_CORRECTION]);
    tile plain;
    if (__builtin_expect(unpaired, 0)) sum_unpaired(rows, vectors, plain, a, words, b, *ahead);

    EACH_SUM (rows, vectors)
        sums[row][i] =
            load(b + MX_PAIRED_CORRECTION * width + i * LANES) + a[row][MX_PAIRED_CORRECTION];
    if (unpaired < rows)
        accumulate_paired(rows, vectors, sums, a[0] + MX_PAIRED_HEADER, rows > 1 ? a[1] - a[0] : 0,
                          words - MX_PAIRED_HEADER, b + MX_PAIRED_HEADER * width, ahead);
    EACH_SUM (rows, vectors) HIDE_VECTOR(sums[row][i]);
    HIDE(b);
    /* Each row takes its own way, whatever its neighbours are. */
    if (__builtin_expect(unpaired, 0))
        EACH_SUM (rows, vectors)
            if (isnan(a[row][MX_PAIRED_CORRECTION])) sums[row][i] = plain[row][i];
    EACH_SUM (rows, vectors)
        sums[row][i] = sums[row][i] * load(b + i * LANES) * a[row][MX_PAIRED_SCALE];
}

INLINE void sum_scaled(mx_product product, int rows, int vectors, const mx_gemm_panel *panel,
                       int64_t first_row, tile sums, prefetcher *ahead) {
    const int64_t words = mx_chunk_words(&panel->gemm->weights, panel->channels),
                  width = vectors * LANES;
    const float *a[ROWS];
    UNROLLED (int row = 0; row < rows; row++)
        a[row] = panel->scaled_rows + (first_row + row) * panel->scaled_stride;
    if (product == MX_PAIRED)
        sum_paired(rows, vectors, sums, a, words, panel->weights, ahead);
    else
        multiply_chunks(product, rows, vectors, sums, a, words - 1, panel->weights, width, ahead);
}

INLINE void finish(int rows, int vectors, const mx_gemm_panel *panel, const mx_gemm_strip *strip,
                   int64_t first_row, float *partial, tile sums) {
    HIDE(panel);
    const mx_epilogue *epilogue = &panel->gemm->epilogue;
    const mx_window_axis *across = &panel->gemm->axes[MX_GEMM_AXES - 1];
    const int64_t width = vectors * LANES, tail = panel->filters - (vectors - 1) * LANES;
    const int64_t addend_stride = across->addend_stride, result_stride = across->result_stride;
    const mx_clamp limits = panel->limits;
    if (!panel->is_first) {
        EACH_SUM (rows, vectors) sums[row][i] += load(partial + row * width + i * LANES);
    } else if (panel->bias) {
        EACH_SUM (rows, vectors) sums[row][i] += load_part(panel->bias + i * LANES, FILTERS_OF(i));
    }
    const float *addend = panel->addend;
    if (addend) addend += strip->addend + first_row * addend_stride;
    float *result = panel->result + strip->result + first_row * result_stride;
    if (panel->stores_results) {
        if (addend)
            EACH_SUM (rows, vectors)
                sums[row][i] += load_part(addend + row * addend_stride + i * LANES, FILTERS_OF(i));
        if (limits.applies)
            EACH_SUM (rows, vectors) sums[row][i] = clipped(sums[row][i], limits.low, limits.high);
        EACH_SUM (rows, vectors)
            store_part(result + row * result_stride + i * LANES, sums[row][i], FILTERS_OF(i));
        return;
    }
    EACH_SUM (rows, vectors) store(partial + row * width + i * LANES, sums[row][i]);
    if (panel->is_last)
        VARIANT(mx_finish)(epilogue, &(mx_sums){rows, panel->filters, partial, addend, result,
                                                width, addend_stride, result_stride});
}

INLINE void multiply_strip(mx_product product, int rows, int vectors, const mx_gemm_panel *panel,
                           const mx_gemm_strip *strip, int64_t first_row, prefetcher *prefetching) {
    const int64_t width = vectors * LANES;
    const bool is_chunked = !(panel->is_first && panel->is_last);
    prefetcher ahead = *prefetching;
    for (int64_t number = 0; number < strip->tiles; number++, first_row += rows) {
        float *partial = panel->partial_sums + is_chunked * first_row * width;
        tile sums;
        if (product == MX_FLOATS)
            sum_floats(rows, vectors, panel, strip, number, sums, &ahead);
        else
            sum_scaled(product, rows, vectors, panel, first_row, sums, &ahead);
        finish(rows, vectors, panel, strip, number * rows, partial, sums);
    }
    *prefetching = ahead;
}

typedef void strip_function(const mx_gemm_panel *, const mx_gemm_strip *, int64_t, prefetcher *);

#define DEFINE_TILE(product, rows, vectors)                                                       \
    static void TILE_FUNCTION(product, rows, vectors)(                                            \
        const mx_gemm_panel *panel, const mx_gemm_strip *strip, int64_t row, prefetcher *ahead) { \
        if (is_built(product, vectors))                                                           \
            multiply_strip(product, rows, vectors, panel, strip, row, ahead);                     \
    }
EACH_TILE(DEFINE_TILE)

static strip_function *const STRIP_FUNCTIONS[] = {EACH_TILE(LISTED_TILE)};

void VARIANT(mx_gemm_multiply)(const mx_gemm_panel *panel, const mx_gemm_strip *strips,
                               int64_t count) {
    const mx_product product = panel->product;
    const int64_t vectors = mx_divide_up(panel->filters, LANES);
    const int64_t step = mx_divide_up(vectors * (int64_t)sizeof(floats), panel->tiles);
    prefetcher ahead = {(uintptr_t)panel->next_weights, (uintptr_t)step};
    /* A single tile reads the weights as one stream, which the CPU follows best on its own. */
    if (!panel->next_weights || panel->tiles == 1)
        ahead = (prefetcher){(uintptr_t)panel->weights, 0};
    for (int64_t row = 0; count--; row += strips->tiles * strips->rows, strips++)
        STRIP_FUNCTIONS[tile_number(product, strips->rows, vectors)](panel, strips, row, &ahead);
}
