/* Transposing floats, a square of vectors at a time. */
#ifndef MX_TRANSPOSE_H
#define MX_TRANSPOSE_H

#include "counting.h"
#include "vectors.h"

/* a[0], b[0], a[1], b[1] and so on, through the first or the second half of each. */
INLINE floats interleaved(floats a, floats b, int half) {
#if LANES == 16
    const ints lanes = lane_numbers();
    const ints from = (lanes >> 1) + (lanes & 1) * LANES + half * (LANES / 2);
    return _mm512_permutex2var_ps(a, (__m512i)from, b);
#elif LANES == 8
    const __m256 low = _mm256_unpacklo_ps(a, b), high = _mm256_unpackhi_ps(a, b);
    return half ? _mm256_permute2f128_ps(low, high, 0x31) : _mm256_permute2f128_ps(low, high, 0x20);
#else
    return (floats){a[2 * half], b[2 * half], a[2 * half + 1], b[2 * half + 1]};
#endif
}

INLINE void transpose_square(floats *rows) {
    UNROLLED (int size = 1; size < LANES; size *= 2) {
        floats mixed[LANES];
        UNROLLED (int i = 0; i < LANES; i++)
            mixed[i] = interleaved(rows[i / 2], rows[(i + LANES) / 2], i % 2);
        UNROLLED (int i = 0; i < LANES; i++) rows[i] = mixed[i];
    }
}

/* target[j][i] = source[i][j]. With `pads`, the target's rows get zeros up to a whole vector. */
static inline void transpose(const float *source, int64_t source_stride, int64_t rows,
                             int64_t columns, float *target, int64_t target_stride, bool pads) {
    for (int64_t i = 0; i < rows; i += LANES) {
        for (int64_t j = 0; j < columns; j += LANES) {
            const int64_t height = mx_smaller(LANES, rows - i),
                          width = mx_smaller(LANES, columns - j);
            floats square[LANES];
            UNROLLED (int row = 0; row < LANES; row++)
                square[row] = row < height
                                  ? load_part(source + (i + row) * source_stride + j, width)
                                  : splat(0);
            transpose_square(square);
            UNROLLED (int row = 0; row < LANES; row++)
                if (row < width)
                    store_part(target + (j + row) * target_stride + i, square[row],
                               pads ? LANES : height);
        }
    }
}

#endif
