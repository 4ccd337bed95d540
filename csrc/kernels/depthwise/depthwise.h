/* Depthwise convolution of channels-last floats, for sizes that are given at run time.
 *
 * It does little arithmetic on a network's largest values, so its time goes on moving them. It can
 * therefore take the product before it and the one after it along: a worker then runs all three on
 * a few lines at a time, and what passes between them stays in its core's cache. */
#ifndef MX_DEPTHWISE_H
#define MX_DEPTHWISE_H

#include "kernels/gemm/gemm.h"

enum { MX_DEPTHWISE_MOST_LINES = 64 };

typedef struct {
    mx_instructions instructions;
    int64_t channels;
    mx_window_axis batch, down, across; /* `down` has a kernel of at most the lines above */
    mx_epilogue epilogue;               /* without `addend_affine` */

    /* Either may be NULL. What they pass to and from this one is dense, and has no addend. */
    const mx_gemm *before, *after;
    int64_t band; /* lines of the result in a task */
    int workers;
} mx_depthwise;

int64_t mx_depthwise_worker_bytes(const mx_depthwise *convolution);

/* The operands are the input; the weights and any bias of `before`; this one's weights; the weights
 * and any bias of `after`; any addend; the result; and scratch for each worker.
 *
 * Its own weights are (vectors of channels, 1 + taps, lanes), with the bias first. The result may
 * be the addend. */
int mx_float_depthwise_routine(const void *convolution, char *const *operands, int threads);

/* One line of results, from the lines that its window meets, or NULL for those of the padding. */
typedef void mx_depthwise_line(const mx_depthwise *convolution, const float *const *lines,
                               const float *weights, const float *addend, float *result);
MX_VARIANTS(mx_depthwise_line, mx_depthwise_line);

#endif
