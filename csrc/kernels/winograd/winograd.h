/* Winograd's convolution at stride 1, on channels-last floats or int8.
 *
 * A tile of 4x4 results of a 3x3 kernel needs 36 products for each pair of channels where the
 * direct method needs 144; a tile of 2x2 needs 16 for 36; and a row of m results of 9 - m taps
 * needs 8. A larger kernel is cut into segments of that size, which are summed as channels are.
 *
 * Each cell of the transformed tiles has a matrix product of its own. Their depth counts words:
 * floats, or for int8 pairs of shorts. A task is one block of tiles with one panel of the filters.
 * It runs on one thread from start to end, so its intermediates stay in that core's cache. */
#ifndef MX_WINOGRAD_H
#define MX_WINOGRAD_H

#include "core/cpu.h"
#include "core/epilogue.h"
#include "core/window.h"

enum {
    MX_WINOGRAD_SLICE = 32,
    /* Four times the largest sum must fit a word: see int8.simd.c. */
    MX_WINOGRAD_INT8_CHANNELS = INT32_MAX / (4 * 9 * 255 * 128),
};

/* Transformed filters are (slices, cells, words, MX_WINOGRAD_SLICE) words, padded with zeros. */
typedef struct {
    mx_instructions instructions; /* int8 needs AVX2, and with AVX-512 also VNNI */
    bool is_int8;      /* signed filters, and unsigned data, in 4x4 tiles of one segment */
    int rows, columns; /* of a tile: 4x4, 2x2, or from 1x4 to 1x6 */
    int64_t channels, filters, kernel[3];
    int64_t origin; /* of the untransformed filters, and their strides, in bytes */
    int64_t filter_stride, channel_stride, tap_strides[3];
} mx_winograd_filters;

/* With a bias and a scale for each filter, a result is
 *
 *     from floats  epilogue(sum + bias), without `addend_affine`
 *     from int8    epilogue(sum * scale + bias), without `activation` */
typedef struct {
    mx_winograd_filters filters;
    mx_window_axis axes[4]; /* the batch first. Those along which a tile extends have stride 1 */
    int64_t block;          /* tiles in a task */
    int workers;
    mx_epilogue epilogue;

    /* Only for int8. */
    uint8_t zero;     /* the input's zero point */
    bool stores_int8; /* the nearest ones, in place of floats */
} mx_winograd;

/* The filters in a panel. With only one slice, AVX-512 would wait for its loads. */
static inline int64_t mx_winograd_panel(const mx_winograd_filters *filters) {
    return MX_WINOGRAD_SLICE * (filters->instructions == MX_AVX512 ? 2 : 1);
}

/* The scratch that a task needs for each of its tiles. */
int64_t mx_winograd_tile_bytes(const mx_winograd_filters *filters);

int64_t mx_winograd_filters_bytes(const mx_winograd_filters *filters);

int mx_winograd_filters_routine(const void *filters, char *const *source_and_target, int threads);

/* For all workers together. */
int64_t mx_winograd_scratch_bytes(const mx_winograd *convolution);

/* The operands are the input, transformed filters, bias, scales for int8, addend if any, result
 * and scratch. The result may be the addend. */
int mx_winograd_routine(const void *convolution, char *const *operands, int threads);

#endif
