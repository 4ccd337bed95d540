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

INLINE void finish_lanes(mx_activation_function function, const mx_epilogue *epilogue,
                         const mx_sums *rows, int64_t at, int64_t count) {
    floats y = activated(function, epilogue->activation, load(rows->sums + at));
    y = clamped(&epilogue->before_addend, y);
    if (epilogue->has_addend)
        y = clamped(&epilogue->after_addend, y + load_part(rows->addend + at, count));
    store_part(rows->result + at, y * epilogue->output.scale + epilogue->output.shift, count);
}

INLINE void finish_as(mx_activation_function function, mx_epilogue epilogue, mx_sums rows) {
    for (; rows.count--; rows.sums += rows.sums_stride, rows.result += rows.result_stride) {
        int64_t at = 0;
        for (; at + LANES <= rows.length; at += LANES)
            finish_lanes(function, &epilogue, &rows, at, LANES);
        if (at < rows.length) finish_lanes(function, &epilogue, &rows, at, rows.length - at);
        if (epilogue.has_addend) rows.addend += rows.addend_stride;
    }
}

void VARIANT(mx_finish)(const mx_epilogue *epilogue, const mx_sums *rows) {
    UNROLLED (mx_activation_function function = MX_IDENTITY; function <= MX_TANH; function++)
        if (function == epilogue->activation.function) finish_as(function, *epilogue, *rows);
}
