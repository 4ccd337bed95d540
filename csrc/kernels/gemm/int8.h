/* Rows of floats as 8-bit integers, for weights that are bytes with a scale for each filter.
 *
 * A row is multiplied by 127 over its largest magnitude, and rounded. That magnitude is its scale,
 * or NaN if it holds a NaN or an infinity. There is one group, one tap and no padding.
 *
 * With VNNI a chunk is stored as words: its scale, what a filter's sums start from, then four bytes
 * each. A row's are unsigned, and that start takes their zero point out again. Without VNNI,
 * products of bytes would saturate, so chunks are stored as in int16.h. The sums agree. */
#ifndef MX_INT8_H
#define MX_INT8_H

enum {
    MX_INT8_ZERO = 128, /* of the weights before packing, and of rows for VNNI */
    MX_INT8_CHUNK_DEPTH = 1536,
};

/* 127 over this is still finite. */
#define MX_INT8_SMALLEST_SCALE 0x1p-120f

#endif
