#include "core/counting.h"
#include "microkernel.h"
#include "strips.h"

/* The last vector of a row has `tail` filters, and the others are full. */
#define FILTERS_OF(i) ((i) == vectors - 1 ? tail : LANES)

INLINE void multiply_strip(int rows, int vectors, const mx_gemm_panel *panel,
                           const mx_gemm_strip *strip, float *partial, prefetcher *prefetching) {
    const mx_epilogue *epilogue = &panel->gemm->epilogue;
    const mx_window_axis *across = &panel->gemm->axes[MX_GEMM_AXES - 1];
    const int64_t width = vectors * LANES, tail = panel->filters - (vectors - 1) * LANES;
    const int64_t addend_stride = across->addend_stride, result_stride = across->result_stride;
    const bool is_simple = mx_is_simple(epilogue),
               is_chunked = !(panel->is_first && panel->is_last);
    const mx_clamp limits = mx_last_clamp(epilogue);
    prefetcher ahead = *prefetching;

    for (int64_t number = 0; number < strip->tiles;
         number++, partial += is_chunked * rows * width) {
        tile sums;
        if (!panel->is_first) {
            EACH_SUM (rows, vectors) sums[row][i] = load(partial + row * width + i * LANES);
        } else if (panel->bias) {
            EACH_SUM (rows, vectors)
                sums[row][i] = load_part(panel->bias + i * LANES, FILTERS_OF(i));
        } else {
            EACH_SUM (rows, vectors) sums[row][i] = splat(0);
        }

        const int64_t first = panel->first_channel + number * strip->input_step;
        for (const mx_gemm_run *run = strip->runs; run < strip->runs + strip->run_count; run++)
            accumulate(rows, vectors, sums, (factor){run->rows, first, 1},
                       strip->run_taps * panel->channels,
                       panel->weights + run->tap * panel->channels * width, width, &ahead);

        const float *addend = panel->addend;
        if (addend) addend += strip->addend + number * rows * addend_stride;
        float *result = panel->result + strip->result + number * rows * result_stride;
        if (panel->is_last && is_simple) {
            if (addend)
                EACH_SUM (rows, vectors)
                    sums[row][i] +=
                        load_part(addend + row * addend_stride + i * LANES, FILTERS_OF(i));
            if (limits.applies)
                EACH_SUM (rows, vectors)
                    sums[row][i] = clipped(sums[row][i], limits.low, limits.high);
            EACH_SUM (rows, vectors)
                store_part(result + row * result_stride + i * LANES, sums[row][i], FILTERS_OF(i));
            continue;
        }
        EACH_SUM (rows, vectors) store(partial + row * width + i * LANES, sums[row][i]);
        if (panel->is_last)
            VARIANT(mx_finish)(epilogue, &(mx_sums){rows, panel->filters, partial, addend, result,
                                                    width, addend_stride, result_stride});
    }
    *prefetching = ahead;
}

void VARIANT(mx_gemm_multiply)(const mx_gemm_panel *panel, const mx_gemm_strip *strips,
                               int64_t count) {
    const int64_t panel_vectors = mx_divide_up(panel->filters, LANES);
    const int64_t step = mx_divide_up(panel_vectors * (int64_t)sizeof(floats), panel->tiles);
    prefetcher ahead = {(uintptr_t)panel->next_weights, (uintptr_t)step};
    if (!panel->next_weights) ahead = (prefetcher){(uintptr_t)panel->weights, 0};
    float *partial = panel->partial_sums;
    for (const mx_gemm_strip *strip = strips; strip < strips + count; strip++) {
        const int64_t strip_rows = strip->rows;
        WITH_TILE_SHAPE(strip_rows, panel_vectors,
                        multiply_strip(rows, vectors, panel, strip, partial, &ahead));
        if (!(panel->is_first && panel->is_last))
            partial += strip->tiles * strip->rows * panel_vectors * LANES;
    }
}
