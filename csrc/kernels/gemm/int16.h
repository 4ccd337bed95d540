/* Floats as 16-bit integers, which multiply twice as fast.
 *
 * Each chunk of a row, and of a filter, is scaled to a Euclidean norm of at most 46,000. By the
 * Cauchy-Schwarz inequality no sum of products then leaves 32 bits, whatever the data: rounding
 * adds at most sqrt(depth) / 2 to the norm. A chunk is stored as words: its scale, then pairs of
 * integers. */
#ifndef MX_INT16_H
#define MX_INT16_H

#include "gemm.h"

/* A row's scale is stored this many times too large, and a filter's as many too small. That keeps
 * the first about as large as the row's elements, so that it neither overflows nor underflows. */
#define MX_INT16_ROW_GAIN 2048.0f

/* Up to MX_GEMM_ROWS chunks of `depth` floats each, to targets that are `stride` words apart. Their
 * scales are multiplied by `gain`. That of a chunk with a NaN or an infinity is NaN. */
typedef void mx_to_int16(const float *const *chunks, int count, int64_t depth, float gain,
                         float *target, int64_t stride);
MX_VARIANTS(mx_to_int16, mx_to_int16);

#endif
