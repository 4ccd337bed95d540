/* Exact sums of  (x - x_zero) * (weight - weight_zero)  over bytes of either sign, on any CPU.
 *
 * It is a matrix product for each group, whose rows are the windows of a channels-last input. A
 * plain product has windows of one cell. Zero points and scales are operands, so they may change
 * with each call. */
#ifndef MX_INTEGER_GEMM_H
#define MX_INTEGER_GEMM_H

#include <stdbool.h>
#include <stdint.h>

#include "core/cpu.h"
#include "kernels/quantize/quantize.h"

typedef struct {
    mx_instructions instructions; /* MX_AVX512 needs VNNI too */
    int64_t groups, depth, filters;
    int64_t group_stride, depth_stride, filter_stride;
    bool is_signed;
} mx_integer_weights;

enum { MX_INTEGER_AXES = 3 };

typedef struct {
    int64_t size, out_size, kernel, stride, dilation, before;
} mx_integer_axis;

/* In bytes, from one group or cell to the next. */
typedef struct {
    int64_t group, cell;
} mx_integer_strides;

/* What is stored for each sum. */
typedef struct {
    enum {
        MX_SUMS,   /* the int32 itself */
        MX_SCALED, /* the float  clip(sum * scale + bias, low, high) */
        MX_ROUNDED /* that float as an unsigned byte, rounded as in quantize.h */
    } kind;
    float low, high;
    mx_qparams qparams;
} mx_integer_output;

typedef struct {
    mx_integer_weights weights; /* its depth counts a window's cells, and within them channels */
    int64_t batch;
    mx_integer_axis axes[MX_INTEGER_AXES];
    mx_integer_strides input, result;
    bool is_signed;
    mx_integer_output output;
    int64_t block; /* rows in a task */
    int workers;
} mx_integer_gemm;

int64_t mx_integer_packed_bytes(const mx_integer_weights *weights);
int64_t mx_integer_scratch_bytes(const mx_integer_gemm *gemm);

/* Operands: the weights, a zero point for each filter of each group, and the result. */
int mx_integer_pack_routine(const void *weights, char *const *operands, int threads);

/* Operands: the input, its one zero point, what was packed, then but for MX_SUMS a scale and a
 * bias for each filter of each group, and then the result and scratch. */
int mx_integer_gemm_routine(const void *gemm, char *const *operands, int threads);

#endif
