/* The element-wise functions of integers and booleans, with NumPy's results: they wrap around, and
 * a division by zero gives 0. These seldom take much of a model's time, so one build serves. */
#include <stddef.h>

#include "elements.h"

/* Unsigned numbers may overflow, and `1u` keeps the narrow ones from being promoted to int. */
#define BITS(U, value) (1u * (U)(value))
#define IS_SIGNED(T) ((T)-1 < 1)
#define IS_NEGATIVE(value) ((value) < 1 && (value) != 0)
/* The processor traps on the lowest number divided by this. */
#define IS_MINUS_ONE(T, value) (IS_SIGNED(T) && (value) == (T)-1)
#define REMAINDER(T) (B == 0 || IS_MINUS_ONE(T, B) ? 0 : A % B)
#define SHIFTS_ALL_OUT(T, U) ((U)B >= 8 * sizeof(T))
#define LARGER(p, q) ((p) > (q) ? (p) : (q))
#define SMALLER(p, q) ((p) < (q) ? (p) : (q))

/* Each row has the function, and the types of its result and of its first input. */
#define FUNCTIONS(F, name, T, U)                                                                   \
    F(name, T, add, U, T, BITS(U, A) + BITS(U, B))                                                 \
    F(name, T, subtract, U, T, BITS(U, A) - BITS(U, B))                                            \
    F(name, T, multiply, U, T, BITS(U, A) * BITS(U, B))                                            \
    F(name, T, square, U, T, BITS(U, A) * BITS(U, A))                                              \
    F(name, T, truncated_divide, U, T,                                                             \
      B == 0 ? 0 : IS_MINUS_ONE(T, B) ? -BITS(U, A) : BITS(U, A / B))                              \
    F(name, T, fmod, T, T, REMAINDER(T))                                                           \
    F(name, T, mod, T, T,                                                                          \
      REMAINDER(T) + (REMAINDER(T) && IS_NEGATIVE(A) != IS_NEGATIVE(B) ? B : 0))                   \
    F(name, T, maximum, T, T, LARGER(A, B))                                                        \
    F(name, T, minimum, T, T, SMALLER(A, B))                                                       \
    F(name, T, clamp, T, T, SMALLER(LARGER(A, B), C))                                              \
    F(name, T, relu, T, T, A > 0 ? A : 0)                                                          \
    F(name, T, abs, U, T, A > 0 ? BITS(U, A) : IS_SIGNED(T) ? -BITS(U, A) : 0)                     \
    F(name, T, sign, T, T, (A > 0) - IS_NEGATIVE(A))                                               \
    F(name, T, invert, T, T, ~A)                                                                   \
    F(name, T, bitwise_and, T, T, A & B)                                                           \
    F(name, T, bitwise_or, T, T, A | B)                                                            \
    F(name, T, bitwise_xor, T, T, A ^ B)                                                           \
    F(name, T, left_shift, U, T, SHIFTS_ALL_OUT(T, U) ? 0 : BITS(U, A) << B)                       \
    F(name, T, right_shift, T, T, SHIFTS_ALL_OUT(T, U) ? (T)-IS_NEGATIVE(A) : A >> B)              \
    F(name, T, where, T, uint8_t, (B & (T)-(A != 0)) | (C & (T)-(A == 0)))                         \
    F(name, T, equal, uint8_t, T, A == B)                                                          \
    F(name, T, not_equal, uint8_t, T, A != B)                                                      \
    F(name, T, less, uint8_t, T, A < B)                                                            \
    F(name, T, less_equal, uint8_t, T, A <= B)                                                     \
    F(name, T, greater, uint8_t, T, A > B)                                                         \
    F(name, T, greater_equal, uint8_t, T, A >= B)

/* Any byte but 0 is true. */
#define LOGIC(F, name, T)                                                                          \
    F(name, T, logical_not, T, T, !A)                                                              \
    F(name, T, logical_and, T, T, !!A & !!B)                                                       \
    F(name, T, logical_or, T, T, !!A | !!B)                                                        \
    F(name, T, logical_xor, T, T, !A != !B)                                                        \
    F(name, T, equal, T, T, !A == !B)

#define ALL(F)                                                                                     \
    LOGIC(F, bool, uint8_t)                                                                        \
    FUNCTIONS(F, int8, int8_t, uint8_t) FUNCTIONS(F, uint8, uint8_t, uint8_t)                      \
    FUNCTIONS(F, int16, int16_t, uint16_t) FUNCTIONS(F, uint16, uint16_t, uint16_t)                \
    FUNCTIONS(F, int32, int32_t, uint32_t) FUNCTIONS(F, uint32, uint32_t, uint32_t)                \
    FUNCTIONS(F, int64, int64_t, uint64_t) FUNCTIONS(F, uint64, uint64_t, uint64_t)

#define DEFINE(name, T, function, result_type, first_type, expression)                             \
    ELEMENTS(function##_##name, result_type, first_type, T, expression)
#define LIST(name, T, function, ...) {#function ":" #name, function##_##name},

ALL(DEFINE)

mx_function_list mx_integer_functions = {
    ALL(LIST)
    {"invert:bool", logical_not_bool},
    {"bitwise_and:bool", logical_and_bool},
    {"bitwise_or:bool", logical_or_bool},
    {"bitwise_xor:bool", logical_xor_bool},
    {"not_equal:bool", logical_xor_bool},
    {"where:bool", where_uint8},
    {NULL, NULL},
};
