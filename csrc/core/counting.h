/* Arithmetic on counts. */
#ifndef MX_COUNTING_H
#define MX_COUNTING_H

#include <stdint.h>

static inline int64_t mx_smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t mx_larger(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t mx_divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
static inline int64_t mx_round_up(int64_t a, int64_t b) { return mx_divide_up(a, b) * b; }

#endif
