/* Copies the windows of a convolution into rows, which makes it a matrix product. */
#ifndef MX_UNFOLD_H
#define MX_UNFOLD_H

#include "core/counting.h"
#include "direct.h"

enum { MX_UNFOLD_SLACK = 32 }; /* bytes after the last row that may be written */

/* A row is a window's cells in the order of the image, then zeros to a whole word. */
static inline int64_t mx_row_bytes(const mx_direct_weights *form) {
    return mx_round_up(form->height * form->width * form->channels * form->type, 4);
}

/* Whether the input's pixels are the rows, just as they lie. */
bool mx_lies_unfolded(const mx_direct_convolution *convolution);

/* The rows of `count` pixels of the result, which are numbered through the batch. */
void mx_unfold(const mx_direct_convolution *convolution, const uint8_t *input, int64_t first,
               int64_t count, uint8_t *rows);

#endif
