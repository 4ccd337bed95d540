/* Direct convolutions from channels-last bytes to channels-last bytes, for AVX-512 with VNNI.
 *
 * They take the layers with few products for each result, where oneDNN spends much of its time
 * around the sums. A result is the nearest byte to
 *
 *     sum * scale + bias + shift + addend * addend_scale
 *
 * with a scale and a bias for each filter. Saturation is the only activation. */
#ifndef MX_INT8_H
#define MX_INT8_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int64_t channels, filters, height, width; /* of the weights: a depthwise has one channel */
    int64_t filter_stride, channel_stride, row_stride, column_stride;
    uint8_t zero; /* the input's zero point */
    float shift;
} mx_int8_weights;

typedef struct {
    int64_t size, out_size, stride, before;
} mx_int8_axis;

typedef struct {
    mx_int8_weights weights;
    int64_t batch;
    mx_int8_axis down, across;
    int64_t block; /* in a task: pixels for a dense convolution, rows for a depthwise */
    int workers;
    bool has_addend;
    float addend_scale;
} mx_int8_convolution;

/* A packing routine's operands are the weights, scales, bias and its result. A convolution's are
 * the input, what was packed, the addend if any, the result, and scratch. The result may be the
 * addend. */

/* Any window without dilation, and one group. */
int64_t mx_int8_dense_packed_bytes(const mx_int8_weights *weights);
int64_t mx_int8_dense_scratch_bytes(const mx_int8_convolution *convolution);
int mx_int8_dense_pack_routine(const void *weights, char *const *operands, int threads);
int mx_int8_dense_routine(const void *convolution, char *const *operands, int threads);

/* A 3x3 window for each channel, at a stride of 1 or 2 across, with no addend and no scratch. */
int64_t mx_int8_depthwise_packed_bytes(const mx_int8_weights *weights);
int mx_int8_depthwise_pack_routine(const void *weights, char *const *operands, int threads);
int mx_int8_depthwise_routine(const void *convolution, char *const *operands, int threads);

#endif
