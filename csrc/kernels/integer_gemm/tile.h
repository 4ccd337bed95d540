/* The innermost loops, which differ between instruction sets.
 *
 * Packed data is unsigned and packed weights are signed. With a and b for those, a sum is
 *
 *     sum(a * b) - b_zero * sum(a) - a_zero * sum(b - b_zero)
 *
 * Without VNNI both are widened to 16 bits, as the instruction for bytes would saturate. */
#ifndef MX_INTEGER_TILE_H
#define MX_INTEGER_TILE_H

#include "integer_gemm.h"

/* A row is words: its sum, and then its elements. A slice of the filters is rows of words with one
 * for each filter: b_zero, sum(b - b_zero), and then the weights. */
enum { MX_WORD = 4, MX_ROW_HEADER = 1, MX_SLICE_HEADER = 2 };

/* A block of rows with one slice. */
typedef struct {
    const uint32_t *rows, *slice;
    int64_t count, words, filters; /* of the rows, of a row's elements, and of those that exist */
    uint32_t zero;
    const float *scales, *bias;
    mx_integer_output output;
    char *result;
    int64_t stride;
} mx_integer_tile;

typedef struct {
    int element_bytes, slice_filters;
    /* Each byte is XORed with `sign`, which makes a signed one unsigned. */
    void (*pack_row)(const uint8_t *bytes, int64_t count, uint8_t sign, uint32_t *row);
    void (*multiply)(const mx_integer_tile *tile);
} mx_integer_variant;

MX_VARIANTS(const mx_integer_variant, mx_integer);

#endif
