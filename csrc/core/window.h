/* A window that slides over channels-last data, whose other axes may have any strides. */
#ifndef MX_WINDOW_H
#define MX_WINDOW_H

#include <stdint.h>

typedef struct {
    int64_t size, positions; /* of the input, and of the result */
    int64_t kernel, stride, dilate, before;
    int64_t input_stride, addend_stride, result_stride; /* in elements */
} mx_window_axis;

/* The cell that a tap of the window meets, which may lie in the padding. */
static inline int64_t mx_cell(const mx_window_axis *axis, int64_t position, int64_t tap) {
    return position * axis->stride - axis->before + tap * axis->dilate;
}

static inline int mx_is_inside(const mx_window_axis *axis, int64_t cell) {
    return (uint64_t)cell < (uint64_t)axis->size;
}

#endif
