/* What passes from rows.c, which finds where rows lie, to panel.simd.c, which multiplies them. */
#ifndef MX_STRIPS_H
#define MX_STRIPS_H

#include "core/counting.h"
#include "gemm.h"
#include "int16.h"

/* Where each row of a tile has the channels for the taps from `tap` on. */
typedef struct {
    const float *rows[MX_GEMM_ROWS];
    int64_t tap;
} mx_gemm_run;

/* Tiles of `rows` rows, each of which lies `input_step` floats after the one before. */
typedef struct {
    int64_t rows, tiles, input_step;
    int64_t addend, result; /* the offsets of its first row */
    const mx_gemm_run *runs;
    int64_t run_count, run_taps;
} mx_gemm_strip;

/* A worker's scratch, and the block of rows that it describes. */
typedef struct {
    float *partial_sums, *zeros, *scaled_rows;
    mx_gemm_strip *strips;
    mx_gemm_run *runs;
    int64_t strip_count, tiles;
} mx_gemm_block;

/* The words from one scaled row to the next: an odd number of cache lines. */
static inline int64_t mx_scaled_stride(const mx_gemm_weights *weights) {
    return (mx_divide_up(weights->words + MX_SCALED_SLACK, 16) | 1) * 16;
}

/* Lists the strips of `count` rows from `first` on. It scales them too, if the product does. */
void mx_gemm_find_rows(const mx_gemm *gemm, const float *input, int64_t first, int64_t count,
                       mx_gemm_block *block);

typedef void mx_gemm_scale(const mx_gemm_weights *weights, const mx_gemm_block *block);
MX_VARIANTS(mx_gemm_scale, mx_scale_chunks);
MX_VARIANTS(mx_gemm_scale, mx_rows_to_int8);

/* One chunk of one panel. The pointers are to its first filter. */
typedef struct {
    const mx_gemm *gemm;
    mx_product product;
    const float *weights, *bias, *addend;
    float *result;
    int64_t filters, first_channel, channels;
    bool is_first, is_last;
    bool stores_results; /* from the registers, within `limits` */
    mx_clamp limits;
    const float *scaled_rows; /* the chunk of the first row, if the product scales rows */
    int64_t scaled_stride;
    float *partial_sums; /* (rows, whole panel), from one chunk to the next */
    const float *next_weights;
    int64_t tiles; /* in all strips */
} mx_gemm_panel;

typedef void mx_gemm_multiply(const mx_gemm_panel *panel, const mx_gemm_strip *strips,
                              int64_t count);
MX_VARIANTS(mx_gemm_multiply, mx_gemm_multiply);

#endif
