#include "int8.h"

#include "narrowing.h"
#include "strips.h"

/* Zero times an element is NaN unless that is finite. */
INLINE float scale_of(const float *x, int64_t depth) {
    floats largest[2] = {{0}}, zeros[2] = {{0}};
    int64_t at = 0;
    for (; at + 2 * LANES <= depth; at += 2 * LANES) {
        UNROLLED (int i = 0; i < 2; i++) {
            const floats y = load(x + at + i * LANES);
            largest[i] = at_least(largest[i], magnitude(y)), zeros[i] += y * 0;
        }
    }
    for (; at < depth; at += LANES) {
        const floats y = load_part(x + at, mx_smaller(LANES, depth - at));
        largest[0] = at_least(largest[0], magnitude(y)), zeros[0] += y * 0;
    }
    const floats all = at_least(at_least(largest[0], largest[1]), splat(MX_INT8_SMALLEST_SCALE));
    return largest_lane(all) + sum_of_lanes(zeros[0] + zeros[1]);
}

INLINE void store_integers(mx_product product, float *words, int64_t at, floats x) {
    if (product == MX_INT8_VNNI)
        store_uint8(words + at / 4, x);
    else
        store_int16(words + at / 2, x);
}

INLINE void quantize_row(mx_product product, const mx_gemm_weights *form, const float *x,
                         float scale, float *target) {
    const float factor = INT8_MAX / scale;
    for (int64_t channel = 0; channel < form->channels; channel += form->chunk) {
        const int64_t depth = mx_smaller(form->chunk, form->channels - channel);
        float *words = target + mx_header_words(product);
        int64_t at = 0;
        for (; at + LANES <= depth; at += LANES)
            store_integers(product, words, at, load(x + channel + at) * factor);
        if (at < depth)
            store_integers(product, words, at, load_part(x + channel + at, depth - at) * factor);
        *target = scale;
        target += mx_chunk_words(form, depth);
    }
}

void VARIANT(mx_rows_to_int8)(const mx_gemm_weights *form, const mx_gemm_block *block) {
    const mx_gemm_strip *strip = block->strips, *end = strip + block->strip_count;
    for (float *target = block->scaled_rows; strip < end; strip++) {
        for (int64_t tile = 0; tile < strip->tiles; tile++) {
            const float *rows[MX_GEMM_ROWS];
            float scales[MX_GEMM_ROWS]; /* all first, as each takes long to arrive */
            for (int i = 0; i < strip->rows; i++) {
                rows[i] = strip->runs->rows[i] + tile * strip->input_step;
                scales[i] = scale_of(rows[i], form->channels);
            }
            for (int i = 0; i < strip->rows; i++, target += mx_scaled_stride(form)) {
                if (form->product == MX_INT8_VNNI)
                    quantize_row(MX_INT8_VNNI, form, rows[i], scales[i], target);
                else
                    quantize_row(MX_INT8, form, rows[i], scales[i], target);
            }
        }
    }
}
