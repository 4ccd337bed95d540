/* Winograd's inner product, for CPUs whose adders would idle beside their multipliers.
 *
 *     a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1
 *
 * The last two terms depend on the row alone and on the filter alone, so their sums, the
 * corrections, are worked out once. Of every three products two are paired like this. Three then
 * take two multiply-adds and two additions, which run side by side.
 *
 * Adding a to b needs them to be of one size, so each chunk of a row, and of a filter, is scaled by
 * a power of two to a Euclidean norm from 1 to 2. In every second pair a1 and b1 are both negated,
 * which keeps the corrections small on data with a mean. A chunk is stored as words: its scale, its
 * correction, then its elements, with zeros up to a multiple of three.
 *
 * Rounding errors then go with the product of the norms, and not with the terms. So a correction of
 * NaN asks for plain sums, wherever the terms could be far smaller, or their sums exact:
 * - for a row's chunk that is not finite, or whose norm comes from under 1/16 of its elements;
 * - for a panel's chunk, if over 1/32 of a filter's weights are negligible, or all are fixed-point.
 * Any other row and filter share at least 1/32 of the elements that count. */
#ifndef MX_PAIRED_H
#define MX_PAIRED_H

#include "core/cpu.h"

enum { MX_PAIRED_SCALE, MX_PAIRED_CORRECTION, MX_PAIRED_HEADER };

/* Up to MX_GEMM_ROWS chunks of `depth` floats each, to targets that are `stride` words apart. */
typedef void mx_pair_rows(const float *const *chunks, int count, int64_t depth, float *target,
                          int64_t stride);
MX_VARIANTS(mx_pair_rows, mx_pair_rows);

/* Scales a chunk of `width` filters in place, and fills in all but its `depth` rows of elements. */
typedef void mx_pair_filters(float *chunk, int64_t depth, int64_t width);
MX_VARIANTS(mx_pair_filters, mx_pair_filters);

#endif
