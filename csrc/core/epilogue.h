/* What a kernel does to each result before it stores it:
 *
 *     output(after_addend(before_addend(activation(y)) + addend_affine(addend)))
 *
 * Without an addend the sum and `after_addend` are left out. Each kernel's header says which parts
 * it applies. The addend has the result's type, and may be the result's very memory. */
#ifndef MX_EPILOGUE_H
#define MX_EPILOGUE_H

#include <math.h>
#include <stdbool.h>

#include "cpu.h"

typedef enum {
    MX_IDENTITY,
    MX_ELU,
    MX_GELU,
    MX_GELU_TANH,
    MX_HARD_SIGMOID,
    MX_HARD_SWISH,
    MX_MISH,
    MX_SIGMOID,
    MX_SWISH,
    MX_TANH,
} mx_activation_function;

/* The parameters mean what they do to oneDNN. */
typedef struct {
    mx_activation_function function;
    float alpha, beta;
} mx_activation;

/* clip(x > 0 ? x : slope * x, low, high): relu, leaky relu and clipping. */
typedef struct {
    bool applies;
    float slope, low, high;
} mx_clamp;

typedef struct {
    float scale, shift;
} mx_affine;

typedef struct {
    bool has_addend;
    mx_clamp before_addend, after_addend;
    mx_affine addend_affine, output;
    mx_activation activation;
} mx_epilogue;

/* The clamp that comes last. If none applies, its limits are infinite. */
static inline mx_clamp mx_last_clamp(const mx_epilogue *epilogue) {
    const mx_clamp last = epilogue->has_addend ? epilogue->after_addend : epilogue->before_addend;
    return last.applies ? last : (mx_clamp){false, 1, -INFINITY, INFINITY};
}

/* Whether it is at most a sum and then a clip, which kernels do while a result is in a register. */
static inline bool mx_is_simple(const mx_epilogue *epilogue) {
    return epilogue->activation.function == MX_IDENTITY && mx_last_clamp(epilogue).slope == 1 &&
           !(epilogue->has_addend && epilogue->before_addend.applies) &&
           epilogue->output.scale == 1 && epilogue->output.shift == 0;
}

/* `count` rows of `length` floats. Those of `sums` can be read to the end of their last vector. */
typedef struct {
    int64_t count, length;
    const float *sums, *addend;
    float *result;
    int64_t sums_stride, addend_stride, result_stride;
} mx_sums;

/* Any epilogue on floats, but for `addend_affine`. */
typedef void mx_finish(const mx_epilogue *epilogue, const mx_sums *rows);
MX_VARIANTS(mx_finish, mx_finish);

#endif
