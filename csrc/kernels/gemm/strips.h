/* What passes from gemm.c, which finds where rows lie, to panel.simd.c, which multiplies them. */
#ifndef MX_STRIPS_H
#define MX_STRIPS_H

#include "gemm.h"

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

/* One chunk of one panel. The pointers are to its first filter. */
typedef struct {
    const mx_gemm *gemm;
    const float *weights, *bias, *addend;
    float *result;
    int64_t filters, first_channel, channels;
    bool is_first, is_last;
    float *partial_sums; /* (rows, whole panel), from one chunk to the next */
    const float *next_weights;
    int64_t tiles; /* in all strips */
} mx_gemm_panel;

typedef void mx_gemm_multiply(const mx_gemm_panel *panel, const mx_gemm_strip *strips,
                              int64_t count);
MX_VARIANTS(mx_gemm_multiply, mx_gemm_multiply);

#endif
