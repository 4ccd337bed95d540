#include "activations.h"

INLINE floats activated(mx_activation_function function, mx_activation activation, floats x) {
    switch (function) {
    case MX_ELU: return elu(x, activation.alpha);
    case MX_GELU: return gelu(x);
    case MX_GELU_TANH: return gelu_tanh(x);
    case MX_HARD_SIGMOID: return hard_sigmoid(x, activation.alpha, activation.beta);
    case MX_HARD_SWISH: return x * hard_sigmoid(x, activation.alpha, activation.beta);
    case MX_MISH: return mish(x);
    case MX_SIGMOID: return sigmoid(x);
    case MX_SWISH: return swish(x, activation.alpha);
    case MX_TANH: return hyperbolic_tangent(x);
    default: return x;
    }
}

INLINE void finish_lanes(mx_activation_function function, bool only_activates,
                         const mx_epilogue *epilogue, const mx_sums *rows, int64_t at,
                         int64_t count) {
    floats y = activated(function, epilogue->activation, load(rows->sums + at));
    if (!only_activates) {
        y = clamped(&epilogue->before_addend, y);
        if (epilogue->has_addend)
            y = clamped(&epilogue->after_addend, y + load_part(rows->addend + at, count));
        y = y * epilogue->output.scale + epilogue->output.shift;
    }
    store_part(rows->result + at, y, count);
}

INLINE void finish_rows(mx_activation_function function, bool only_activates, mx_epilogue epilogue,
                        mx_sums rows) {
    for (; rows.count--; rows.sums += rows.sums_stride, rows.result += rows.result_stride) {
        int64_t at = 0;
        for (; at + LANES <= rows.length; at += LANES)
            finish_lanes(function, only_activates, &epilogue, &rows, at, LANES);
        if (at < rows.length)
            finish_lanes(function, only_activates, &epilogue, &rows, at, rows.length - at);
        if (!only_activates && epilogue.has_addend) rows.addend += rows.addend_stride;
    }
}

#define CASE(function)                                      \
    case function:                                          \
        if (only_activates)                                 \
            finish_rows(function, true, *epilogue, *rows);  \
        else                                                \
            finish_rows(function, false, *epilogue, *rows); \
        break

void VARIANT(mx_finish)(const mx_epilogue *epilogue, const mx_sums *rows) {
    const bool only_activates = !epilogue->has_addend && !epilogue->before_addend.applies &&
                                epilogue->output.scale == 1 && epilogue->output.shift == 0;
    switch (epilogue->activation.function) {
        CASE(MX_IDENTITY);
        CASE(MX_ELU);
        CASE(MX_GELU);
        CASE(MX_GELU_TANH);
        CASE(MX_HARD_SIGMOID);
        CASE(MX_HARD_SWISH);
        CASE(MX_MISH);
        CASE(MX_SIGMOID);
        CASE(MX_SWISH);
        CASE(MX_TANH);
    }
}
