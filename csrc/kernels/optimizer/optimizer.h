/* The updates of SGD and AdamW, in place and in one pass over all of a model's parameters. */
#ifndef MX_OPTIMIZER_H
#define MX_OPTIMIZER_H

#include <stdbool.h>
#include <stdint.h>

#include "core/cpu.h"

/* Arrays of `count` floats in one layout. SGD has no second moment, and its first is the momentum's
 * buffer, if it has a momentum. A moment that is absent is NULL. */
typedef struct {
    float *values;
    const float *gradient;
    float *first, *second;
    int64_t count;
} mx_parameter;

/* With p for the values, g for the gradient, and m and v for the moments:
 *
 *   SGD    m = beta1 m + g + decay p                        p -= rate m
 *   AdamW  m += (1 - beta1) (g - m)    v = beta2 v + (1 - beta2) g g
 *          p -= decay p + rate m / (sqrt(v) + eps)
 *
 * The caller works AdamW's bias corrections into `rate` and `eps`. */
typedef struct {
    double rate, decay, beta1, beta2, eps;
} mx_update_rule;

typedef struct {
    /* Whether no gradient holds an infinity or a NaN. */
    bool (*are_finite)(const mx_parameter *parameters, int64_t count, int threads);
    void (*update)(mx_update_rule rule, const mx_parameter *parameters, int64_t count, int threads);
} mx_optimizer;

MX_VARIANTS(const mx_optimizer, mx_optimizer_kernels);
#define MX_OPTIMIZER(instructions) MX_CHOOSE(mx_optimizer_kernels, instructions)

#endif
