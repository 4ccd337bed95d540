/* Winograd's convolution for 3x3 kernels at stride 1, on channels-last floats.
 *
 * A tile of 4x4 results needs 36 products for each pair of channels where the
 * direct method needs 144; a tile of 2x2 needs 16 for 36. The products are one
 * batched oneDNN matmul, between transforms of the input and of the result.
 *
 * A task is one block of tiles with one slice of the filters. It runs on one
 * thread from start to end, so its intermediates stay in that core's cache. */
#ifndef MX_WINOGRAD_H
#define MX_WINOGRAD_H

#include <dnnl.h>
#include <stdbool.h>
#include <stdint.h>

#include "tiling.h"

enum { MX_WINOGRAD_LANES = 16, MX_WINOGRAD_SLICE = 64 /* the widest */ };

typedef enum { MX_PORTABLE, MX_AVX2, MX_AVX512 } mx_instructions;

/* clip(x > 0 ? x : slope * x, low, high): relu, leaky relu and clipping. */
typedef struct {
    bool applies;
    float slope, low, high;
} mx_ramp;

/* Transformed filters are (slices, (tile + 2)^2, depth, slice), with zeros as padding. */
typedef struct {
    mx_instructions instructions;
    int tile; /* 2 or 4 */
    int64_t channels, filters;
    int64_t depth, slice; /* multiples of MX_WINOGRAD_LANES; depth covers the channels */
    int64_t origin;       /* of the untransformed filters, and their strides, in floats */
    int64_t filter_stride, channel_stride, row_stride, column_stride;
} mx_winograd_filters;

typedef struct {
    mx_winograd_filters filters;
    mx_tiling tiling;
    int64_t block; /* tiles in a task */
    int workers;
    bool has_addend;
    mx_ramp before_addend, after_addend;

    /* (positions, block, depth) times (positions, depth, slice), made for one thread. */
    const_dnnl_primitive_t matmul;
    dnnl_engine_t engine;
    const_dnnl_memory_desc_t tiles, weights, products, scratchpad; /* the last may be NULL */
} mx_winograd;

/* For all workers together. */
int64_t mx_winograd_scratch_bytes(const mx_winograd *convolution);

int mx_winograd_filters_routine(const void *filters, char *const *source_and_target, int threads);

/* The operands are the input, transformed filters, bias, addend if any, result
 * and scratch. The result may be the addend. */
int mx_winograd_routine(const void *convolution, char *const *operands, int threads);

/* The transforms, compiled once for each instruction set. `taps` are one channel
 * of one slice, as (9, MX_WINOGRAD_SLICE). `result` stores `count` filters, and its
 * last pointers are to the first of those in the first pixel of all. */
typedef struct {
    void (*filters)(const mx_winograd_filters *, const float *taps, float *target);
    void (*input)(const mx_winograd *, const void *const *cells, float *target);
    void (*result)(const mx_winograd *, const float *products, int64_t count, const float *bias,
                   mx_patch, const float *addend, float *target);
} mx_winograd_transforms;

extern const mx_winograd_transforms mx_winograd_portable, mx_winograd_avx2, mx_winograd_avx512;

#endif
