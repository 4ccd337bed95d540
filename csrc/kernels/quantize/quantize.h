/* ONNX's QuantizeLinear: the byte nearest to  round_half_even(x / scale) + zero.
 * oneDNN multiplies by the inverse and rounds last, and either can move a result by a step. */
#ifndef MX_QUANTIZE_H
#define MX_QUANTIZE_H

#include <stdbool.h>
#include <stdint.h>

/* A byte `q` stands for (q - zero) * scale. */
typedef struct {
    float scale;
    int zero;
    bool is_signed;
} mx_qparams;

typedef struct {
    int64_t count;
    bool from_int8; /* with the parameters `source`, and otherwise from floats */
    mx_qparams source, target;
} mx_quantize;

/* A NaN becomes the lowest byte. */
int mx_quantize_routine(const void *quantize, char *const *source_and_target, int threads);

/* The same from floats, with the target's scale and zero point as the second and third operands. */
int mx_quantize_by_routine(const void *quantize, char *const *operands, int threads);

/* ONNX's DynamicQuantizeLinear, whose unsigned bytes span the floats and 0. The operands are the
 * floats, and then the bytes, scale and zero point. A NaN makes the scale NaN. */
int mx_dynamic_quantize_routine(const void *quantize, char *const *operands, int threads);

/* To floats, from bytes with the parameters `source`. */
int mx_dequantize_routine(const void *quantize, char *const *source_and_target, int threads);

#endif
