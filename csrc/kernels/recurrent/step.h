/* One step in time, for some sequences in one direction. */
#ifndef MX_RECURRENT_STEP_H
#define MX_RECURRENT_STEP_H

#include "recurrent.h"

typedef struct {
    const mx_recurrent *layer;
    const mx_gate_function *functions;
    const float *weights;
    int64_t time, rows;
    const float *lengths, *input; /* like the arrays below, from the first of the rows on */
    float *y;
    int64_t input_stride, y_stride;

    /* Their rows are padded to whole vectors. */
    const float *h;
    float *next_h, *c;
    /* A GRU that resets before its product takes two stages, and the first leaves these. */
    float *update, *reset_h;
    bool is_second_stage;
} mx_recurrent_step;

/* Computes blocks of hidden units. */
typedef void mx_recurrent_blocks_function(const void *step, int64_t begin, int64_t end);
MX_VARIANTS(mx_recurrent_blocks_function, mx_recurrent_blocks);

#endif
