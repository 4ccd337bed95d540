/* For the files that define element-wise functions on one element at a time. */
#ifndef MX_ELEMENTS_H
#define MX_ELEMENTS_H

#include "functions.h"

/* A caller's array may start at any byte. */
#define UNALIGNED __attribute__((aligned(1), may_alias))

/* Defines a function from `expression` of A, B and C, in a loop that the compiler can vectorise. */
#define ELEMENTS(name, result_type, first_type, other_type, expression)                            \
    static void name(const mx_call *arguments) {                                                   \
        typedef result_type UNALIGNED result;                                                      \
        typedef const first_type UNALIGNED first;                                                  \
        typedef const other_type UNALIGNED other;                                                  \
        const mx_call call = *arguments;                                                           \
        for (int64_t at = 0; at < call.count; at += MX_CHUNK) {                                    \
            result *y = (result *)call.target + at;                                                \
            first *a = (first *)call.sources[0] + (at & call.masks[0]);                            \
            other *b = (other *)call.sources[1] + (at & call.masks[1]);                            \
            other *c = (other *)call.sources[2] + (at & call.masks[2]);                            \
            (void)b, (void)c;                                                                      \
            _Pragma("GCC ivdep") _Pragma("GCC unroll 1")                                           \
            for (int lane = 0; lane < MX_CHUNK; lane++) y[lane] = (result_type)(expression);       \
        }                                                                                          \
    }
#define A a[lane]
#define B b[lane]
#define C c[lane]

#endif
