#include "core/epilogue.h"

#include "check.h"
#include "variants.h"

TEST(the_last_clamp_follows_any_addend) {
    mx_epilogue epilogue = {.before_addend = {true, 1, 0, 6}, .after_addend = {true, 1, -1, 1}};
    CHECK(mx_last_clamp(&epilogue).high == 6);
    epilogue.has_addend = true;
    CHECK(mx_last_clamp(&epilogue).high == 1);
}

TEST(an_absent_clamp_has_no_limits) {
    const mx_clamp none = mx_last_clamp(&(mx_epilogue){0});
    CHECK(none.slope == 1 && none.low == -INFINITY && none.high == INFINITY);
}

static double unit_clip(double x) { return fmin(fmax(x, 0), 1); }

static double definition(mx_activation activation, double x) {
    const double alpha = activation.alpha, beta = activation.beta;
    switch (activation.function) {
    case MX_ELU: return x > 0 ? x : alpha * expm1(x);
    case MX_GELU: return x * erfc(-x / sqrt(2)) / 2;
    case MX_GELU_TANH: return x * (1 + tanh(sqrt(2 / acos(-1)) * (x + 0.044715 * x * x * x))) / 2;
    case MX_HARD_SIGMOID: return unit_clip(alpha * x + beta);
    case MX_HARD_SWISH: return x * unit_clip(alpha * x + beta);
    case MX_MISH: return x * tanh(log1p(exp(x)));
    case MX_SIGMOID: return 1 / (1 + exp(-x));
    case MX_SWISH: return x / (1 + exp(-alpha * x));
    case MX_TANH: return tanh(x);
    default: return x;
    }
}

TEST(activations_match_their_definitions) {
    enum { COUNT = 4096 };
    FOR_EACH_VARIANT (variant) {
        for (int function = MX_IDENTITY; function <= MX_TANH; function++) {
            const mx_activation activation = {function, 0.25f, 0.5f};
            const bool is_relative = function == MX_TANH || function == MX_SIGMOID;
            float x[COUNT], y[COUNT];
            for (int i = 0; i < COUNT; i++) {
                const int exponent = i % 4 ? random_int(-12, -6) : random_int(-60, 60);
                x[i] = y[i] = ldexpf((float)random_int(-999, 999), exponent);
            }
            y[0] = NAN;
            const mx_epilogue epilogue = {.activation = activation, .output.scale = 1};
            MX_CHOOSE(mx_finish, variant)(&epilogue, &(mx_sums){1, COUNT, y, .result = y});
            CHECK(isnan(y[0]));
            for (int i = 1; i < COUNT; i++) {
                const double expected = definition(activation, x[i]);
                CHECK(fabs(y[i] - expected) <=
                      3e-7 * fabs(expected) + (is_relative ? 1e-38 : 3e-7));
            }
        }
    }
}
