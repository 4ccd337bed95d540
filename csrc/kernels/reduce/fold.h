/* Reducing one row of floats, or some columns. */
#ifndef MX_FOLD_H
#define MX_FOLD_H

#include "core/counting.h"
#include "core/extremes.h"
#include "reduce.h"

enum { CHAINS = 4, BLOCK = 16 * CHAINS };

INLINE bool is_extreme(mx_reduce_kind kind) {
    return kind == MX_REDUCE_MAX || kind == MX_REDUCE_MIN;
}

INLINE floats combine(mx_reduce_kind kind, floats a, floats b) {
    return kind == MX_REDUCE_MAX ? maximum(a, b) : kind == MX_REDUCE_MIN ? minimum(a, b) : a + b;
}

INLINE floats term(mx_reduce_kind kind, floats x, floats mean) {
    return kind == MX_REDUCE_VARIANCE ? (x - mean) * (x - mean) : x;
}

/* Combines `count` vectors of `lanes` floats that start `step` floats apart, in several chains at
 * once so that none waits for its last result. */
INLINE floats fold(mx_reduce_kind kind, const float *source, int64_t lanes, int64_t step,
                   int64_t count, floats mean) {
#define TERM(i) term(kind, load_part(source + (i) * step, lanes), mean)
    floats a = TERM(0);
    int64_t i = 1;
    if (count >= CHAINS) {
        floats b = TERM(1), c = TERM(2), d = TERM(3);
        for (i = CHAINS; i + CHAINS <= count; i += CHAINS) {
            a = combine(kind, a, TERM(i)), b = combine(kind, b, TERM(i + 1));
            c = combine(kind, c, TERM(i + 2)), d = combine(kind, d, TERM(i + 3));
        }
        a = combine(kind, combine(kind, a, b), combine(kind, c, d));
    }
    for (; i < count; i++) a = combine(kind, a, TERM(i));
    return a;
#undef TERM
}

/* Takes a block of vectors at a time, since short chains round little. */
INLINE float along_row(mx_reduce_kind kind, const float *source, int64_t count, float centre) {
    const int64_t whole = (count - 1) / LANES, left = count - whole * LANES;
    const floats mean = splat(centre), neutral = splat(is_extreme(kind) ? *source : -0.0f);
    floats v = choose(lane_numbers() < (int32_t)left,
                      term(kind, load_part(source + whole * LANES, left), mean), neutral);
    for (int64_t i = 0; i < whole; i += BLOCK)
        v = combine(
            kind, v,
            fold(kind, source + i * LANES, LANES, LANES, mx_smaller(whole - i, BLOCK), mean));
    UNROLLED (int distance = LANES / 2; distance; distance /= 2)
        v = combine(kind, v, swapped(v, distance));
    return v[0];
}

INLINE void down_band(mx_reduce_kind kind, const float *source, int64_t step, int64_t count,
                      float *target, int64_t at, int64_t lanes, const float *means, bool is_first,
                      float scale) {
    const floats mean = kind == MX_REDUCE_VARIANCE ? load_part(means + at, lanes) : splat(0);
    floats v = fold(kind, source + at, lanes, step, count, mean);
    if (!is_first) v = combine(kind, load_part(target + at, lanes), v);
    store_part(target + at, is_extreme(kind) ? v : v * scale, lanes);
}

/* Takes a band of rows at a time, so that memory is read nearly in order. */
INLINE void down_columns(mx_reduce_kind kind, const float *source, int64_t step, int64_t count,
                         float *target, int64_t width, const float *means, float scale) {
    const int64_t band = step <= 64 ? 8 * CHAINS : 2 * CHAINS;
    for (int64_t row = 0; row < count; row += band, source += band * step) {
        const int64_t rows = mx_smaller(count - row, band);
        const float factor = row + rows < count ? 1 : scale;
        int64_t at = 0;
        for (; at + LANES <= width; at += LANES)
            down_band(kind, source, step, rows, target, at, LANES, means, !row, factor);
        if (at < width)
            down_band(kind, source, step, rows, target, at, width - at, means, !row, factor);
    }
}

#endif
