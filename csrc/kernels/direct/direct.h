/* Direct convolutions on int8 or bfloat16 channels-last data, for AVX-512.
 *
 * They take the layers with few products for each result, where oneDNN spends much of its time
 * around the sums. With a scale and a bias for each filter, a result is
 *
 *     from int8      the nearest byte to  sum * scale + bias + shift + addend * its scale
 *     from bfloat16  clip(sum + bias + addend)
 *
 * So of the epilogue, int8 takes the addend's scale, and bfloat16 the limits of the last clamp.
 * Its shifts are added up in the weights' `shift`, which is packed with the bias. */
#ifndef MX_DIRECT_H
#define MX_DIRECT_H

#include <stdbool.h>
#include <stdint.h>

#include "core/epilogue.h"

/* Each type's size. Data in int8 is unsigned, and its weights are signed. */
typedef enum { MX_INT8 = 1, MX_BFLOAT16 = 2, MX_FLOAT32 = 4 } mx_direct_type;

typedef struct {
    int64_t channels, filters, height, width; /* of the weights: a depthwise has one channel */
    int64_t filter_stride, channel_stride, row_stride, column_stride; /* in bytes */
    mx_direct_type type; /* the input's too: int8, with VNNI, or bfloat16, with BF16 */
    uint8_t zero;        /* the input's zero point */
    float shift;
} mx_direct_weights;

typedef struct {
    int64_t size, out_size, stride, before;
} mx_direct_axis;

typedef struct {
    mx_direct_weights weights;
    int64_t batch;
    mx_direct_axis down, across;
    int64_t block; /* in a task: pixels for a dense convolution, rows for a depthwise */
    int workers;
    mx_direct_type result; /* the input's type, or from bfloat16 floats */
    mx_epilogue epilogue;
} mx_direct_convolution;

/* A packing routine's operands are the weights, scales, bias and its result. A convolution's are
 * the input, what was packed, the addend if any, the result, and scratch. The result may be the
 * addend. */

/* Any window without dilation, and one group. */
int64_t mx_dense_packed_bytes(const mx_direct_weights *weights);
int64_t mx_dense_scratch_bytes(const mx_direct_convolution *convolution);
int mx_dense_pack_routine(const void *weights, char *const *operands, int threads);
int mx_dense_routine(const void *convolution, char *const *operands, int threads);

/* On int8, a 3x3 window for each channel, at a stride of 1 or 2 across, with no addend and no
 * scratch. */
int64_t mx_depthwise_packed_bytes(const mx_direct_weights *weights);
int mx_depthwise_pack_routine(const void *weights, char *const *operands, int threads);
int mx_depthwise_routine(const void *convolution, char *const *operands, int threads);

#endif
