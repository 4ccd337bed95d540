/* Brings the chunks of a block's rows to the form of int16.h or of paired.h. */
#include "core/counting.h"
#include "core/vectors.h"
#include "strips.h"

/* One chunk of one tile. Rows of one run are read where they lie, and others are gathered. */
static void scale_tile(const mx_gemm_weights *form, const mx_gemm_strip *strip, int64_t first,
                       int64_t channels, float *target) {
    const int64_t depth = form->taps * channels, length = strip->run_taps * channels;
    const int64_t whole = length / LANES * LANES, stride = mx_round_up(depth + LANES, LANES);
    const mx_gemm_run *runs = strip->runs, *end = runs + strip->run_count;
    const bool needs_gathering = strip->run_count != 1 || length < depth;
    _Alignas(floats) float gathered[MX_GEMM_ROWS * (MX_SCALED_MOST_DEPTH + LANES)];
    const float *rows[MX_GEMM_ROWS];
    if (strip->run_count * length < depth)
        memset(gathered, 0, (size_t)(strip->rows * stride) * sizeof(float));
    for (int row = 0; row < strip->rows; row++) {
        rows[row] = needs_gathering ? gathered + row * stride : runs->rows[row] + first;
        for (const mx_gemm_run *run = runs; needs_gathering && run < end; run++) {
            const float *from = run->rows[row] + first;
            float *to = gathered + row * stride + run->tap * channels;
            for (int64_t at = 0; at < whole; at += LANES) {
                HIDE(from); /* or it becomes a call of memcpy */
                store(to + at, load(from + at));
            }
            /* The zeros beyond it fall on later taps. */
            if (whole < length) store(to + whole, load_part(from + whole, length - whole));
        }
    }
    const int count = (int)strip->rows;
    if (form->product == MX_PAIRED)
        VARIANT(mx_pair_rows)(rows, count, depth, target, mx_scaled_stride(form));
    else
        VARIANT(mx_to_int16)(rows, count, depth, MX_INT16_ROW_GAIN, target, mx_scaled_stride(form));
}

void VARIANT(mx_scale_chunks)(const mx_gemm_weights *form, const mx_gemm_block *block) {
    float *rows = block->scaled_rows;
    for (const mx_gemm_strip *strip = block->strips; strip < block->strips + block->strip_count;
         strip++) {
        for (int64_t tile = 0; tile < strip->tiles;
             tile++, rows += strip->rows * mx_scaled_stride(form)) {
            for (int64_t channel = 0, word = 0; channel < form->channels; channel += form->chunk) {
                const int64_t channels = mx_smaller(form->chunk, form->channels - channel);
                scale_tile(form, strip, tile * strip->input_step + channel, channels, rows + word);
                word += mx_chunk_words(form, channels);
            }
        }
    }
}
