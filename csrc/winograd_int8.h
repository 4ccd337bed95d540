/* Winograd's F(4x4, 3x3) on channels-last bytes, with the very sums of the direct method.
 *
 * The transformed tiles and filters need 16 bits, which multiply half as fast as bytes, and there
 * are a quarter as many products. It interpolates at 0, 1, -1, 2, -1/2 and infinity, where
 *
 *   - 30 times each transform of the filters is integral, and two of them just fit 16 bits;
 *   - the result comes out 900 times too large, and may wrap around on the way. 225 is odd, so it
 *     can be divided out modulo 2^32, and only four times the true sum has to fit.
 *
 * Tasks are as in winograd.h. */
#ifndef MX_WINOGRAD_INT8_H
#define MX_WINOGRAD_INT8_H

#include "winograd.h"

enum {
    MX_INT8_SLICE = 32,
    MX_INT8_MOST_CHANNELS = INT32_MAX / (4 * 9 * 255 * 128),
};

/* Transformed filters are (slices, 36, pairs of channels, MX_INT8_SLICE, 2), padded with zeros. */
typedef struct {
    int64_t channels, filters;
    int64_t filter_stride, channel_stride, row_stride, column_stride; /* before the transform */
} mx_int8_filters;

typedef struct {
    float scale, shift;
} mx_line;

/* A result is last(after_addend(before_addend(sum * scale + bias) + of_addend(addend))), with a
 * scale and a bias for each filter. It is stored as the nearest byte, or as a float. */
typedef struct {
    mx_instructions instructions; /* MX_AVX2, or MX_AVX512 with VNNI */
    mx_int8_filters filters;
    mx_tiling tiling;
    int64_t block; /* tiles in a task */
    int workers;
    uint8_t zero; /* the input's zero point */
    bool has_addend, stores_bytes; /* the addend has the result's type */
    mx_ramp before_addend, after_addend;
    mx_line of_addend, last;
} mx_winograd_int8;

/* For all workers together. */
int64_t mx_winograd_int8_scratch_bytes(const mx_winograd_int8 *convolution);

int mx_winograd_int8_filters_routine(const void *filters, char *const *source_and_target,
                                     int threads);

/* The operands are the input, transformed filters, scales, bias, addend if any, result and
 * scratch. The result may be the addend. */
int mx_winograd_int8_routine(const void *convolution, char *const *operands, int threads);

/* One slice of the filters, for the last transform. The pointers are to its first filter. */
typedef struct {
    int64_t count;
    const float *scales, *bias;
    const char *addend;
    char *result;
} mx_int8_slice;

/* The three stages, compiled once for each instruction set. A transformed tile is (36, depth), and
 * `stride` after the one before. Its products are (36, MX_INT8_SLICE). */
typedef struct {
    void (*input)(const mx_winograd_int8 *, const void *const *cells, int64_t depth,
                  int16_t *tile);
    void (*multiply)(const int16_t *tiles, int64_t count, int64_t stride, int64_t depth,
                     const int16_t *weights, int64_t pairs, uint32_t *products);
    void (*result)(const mx_winograd_int8 *, const uint32_t *products, const mx_int8_slice *,
                   mx_patch);
} mx_int8_stages;

extern const mx_int8_stages mx_int8_avx2, mx_int8_avx512;

#endif
