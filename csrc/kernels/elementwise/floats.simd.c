/* The element-wise functions that give or compare float32, under the names of _ops/functions.py. */
#include "elementary.h"
#include "elements.h"

typedef int8_t bytes __attribute__((vector_size(LANES)));

INLINE floats source_at(const mx_call *call, int source, int64_t at) {
    floats lanes;
    memcpy(&lanes, call->sources[source] + (at & call->masks[source]) * 4, sizeof lanes);
    return lanes;
}

INLINE void put(const mx_call *call, int64_t at, floats lanes) {
    memcpy(call->target + at * 4, &lanes, sizeof lanes);
}

INLINE void put_truths(const mx_call *call, int64_t at, ints holds) {
#if LANES == 16 /* the compiler would narrow them in several steps */
    const bytes truths = (bytes)_mm512_cvtepi32_epi8((__m512i)holds) & 1;
#elif LANES == 8
    const __m128i halves = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)holds),
                                           _mm256_extracti128_si256((__m256i)holds, 1));
    const bytes truths = (bytes)_mm_cvtsi128_si64(_mm_packs_epi16(halves, halves)) & 1;
#else
    const bytes truths = CONVERTED(holds, bytes) & 1;
#endif
    memcpy(call->target + at, &truths, sizeof truths);
}

INLINE ints truths_at(const mx_call *call, int64_t at) {
    bytes truths;
    memcpy(&truths, call->sources[0] + (at & call->masks[0]), sizeof truths);
#if LANES == 16
    return (ints)_mm512_cvtepi8_epi32((__m128i)truths) != 0;
#elif LANES == 8
    return (ints)_mm256_cvtepi8_epi32(_mm_cvtsi64_si128((int64_t)truths)) != 0;
#else
    return CONVERTED(truths, ints) != 0;
#endif
}

#define x source_at(&call, 0, at)
#define second source_at(&call, 1, at)
#define third source_at(&call, 2, at)

#define DEFINE(name, write, expression)                                                            \
    static void name##_floats(const mx_call *arguments) {                                          \
        const mx_call call = *arguments;                                                           \
        _Pragma("GCC unroll 2")                                                                    \
        for (int64_t at = 0; at < call.count; at += LANES) write(&call, at, expression);           \
    }

#define FUNCTIONS(F)                                                                               \
    F(add, put, x + second)                                                                        \
    F(subtract, put, x - second)                                                                   \
    F(multiply, put, x * second)                                                                   \
    F(divide, put, x / second)                                                                     \
    F(maximum, put, maximum(x, second))                                                            \
    F(minimum, put, minimum(x, second))                                                            \
    F(clamp, put, minimum(maximum(x, second), third))                                              \
    F(prelu, put, choose(x > 0, x, x * second))                                                    \
    F(where, put, choose(truths_at(&call, at), second, third))                                     \
    F(relu, put, at_least(x, splat(0)))                                                            \
    F(relu6, put, clipped(x, 0, 6))                                                                \
    F(clip, put, clipped(x, call.alpha, call.beta))                                                \
    F(leaky_relu, put, choose(x > 0, x, x * call.alpha))                                           \
    F(elu, put, elu(x, call.alpha))                                                                \
    F(selu, put, 1.05070099f * elu(x, 1.67326324f))                                                \
    F(sigmoid, put, sigmoid(x))                                                                    \
    F(log_sigmoid, put, -softplus(-x))                                                             \
    F(tanh, put, hyperbolic_tangent(x))                                                            \
    F(softrelu, put, softplus(x))                                                                  \
    F(softsign, put, x / (1 + magnitude(x)))                                                       \
    F(gelu, put, gelu(x))                                                                          \
    F(gelu_tanh, put, gelu_tanh(x))                                                                \
    F(swish, put, swish(x, call.alpha))                                                            \
    F(mish, put, mish(x))                                                                          \
    F(hard_sigmoid, put, hard_sigmoid(x, call.alpha, call.beta))                                   \
    F(hard_swish, put, x * hard_sigmoid(x, 1.f / 6, 0.5f))                                         \
    F(abs, put, magnitude(x))                                                                      \
    F(square, put, x * x)                                                                          \
    F(sqrt, put, square_root(x))                                                                   \
    F(exp, put, exponential(x))                                                                    \
    F(log, put, logarithm(x))                                                                      \
    F(log1p, put, log_of_one_plus(x))                                                              \
    F(erf, put, error_function(x))                                                                 \
    F(sin, put, sine_or_cosine(x, false))                                                          \
    F(cos, put, sine_or_cosine(x, true))                                                           \
    F(tan, put, sine_or_cosine(x, false) / sine_or_cosine(x, true))                                \
    F(arctan, put, arctangent(x))                                                                  \
    F(rint, put, rounded(x))                                                                       \
    F(floor, put, rounded_down(x))                                                                 \
    F(ceil, put, -rounded_down(-x))                                                                \
    F(sign, put, choose(magnitude(x) > 0, with_sign_of(splat(1), x), magnitude(x)))                \
    F(equal, put_truths, x == second)                                                              \
    F(not_equal, put_truths, x != second)                                                          \
    F(less, put_truths, x < second)                                                                \
    F(less_equal, put_truths, x <= second)                                                         \
    F(greater, put_truths, x > second)                                                             \
    F(greater_equal, put_truths, x >= second)                                                      \
    F(isnan, put_truths, x != x)                                                                   \
    F(isinf, put_truths, magnitude(x) == INFINITY)

FUNCTIONS(DEFINE)
DEFINE(cube, put, x * x * x)
DEFINE(any_power, put, power(x, second))
DEFINE(from_bool, put, choose(truths_at(&call, at), splat(1), splat(0)))

static void power_floats(const mx_call *call) {
    float exponent = call->masks[1] == -1 ? NAN : source_at(call, 1, 0)[0];
    for (int64_t at = 0; at < MX_CHUNK; at += LANES)
        if (any_lane(source_at(call, 1, at) != exponent)) exponent = NAN;
    if (exponent == 2) square_floats(call);
    else if (exponent == 3) cube_floats(call);
    else if (exponent == 0.5f) sqrt_floats(call);
    else any_power_floats(call);
}

/* The remainder that has the divisor's sign. */
static float modulo(float a, float b) {
    const float rest = fmodf(a, b);
    return rest == 0 ? copysignf(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

ELEMENTS(fmod_floats, float, float, float, fmodf(A, B))
ELEMENTS(mod_floats, float, float, float, modulo(A, B))
ELEMENTS(from_uint8_floats, float, uint8_t, uint8_t, A)
ELEMENTS(from_int8_floats, float, int8_t, int8_t, A)
ELEMENTS(from_int32_floats, float, int32_t, int32_t, A)
ELEMENTS(from_int64_floats, float, int64_t, int64_t, A)

#define LIST(name, ...) {#name ":float32", name##_floats},
#define LIST_CAST(type) {"float32:" #type, from_##type##_floats},

mx_function_list VARIANT(mx_float_functions) = {
    FUNCTIONS(LIST) LIST(power, ) LIST(fmod, ) LIST(mod, )
    LIST_CAST(bool) LIST_CAST(uint8) LIST_CAST(int8) LIST_CAST(int32) LIST_CAST(int64) {0},
};
