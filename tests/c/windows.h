/* For the tests of kernels that take four mx_window_axis. */
#ifndef WINDOWS_H
#define WINDOWS_H

#include "core/window.h"

static inline void make_dense(mx_window_axis *axes, int64_t channels, int64_t filters) {
    for (mx_window_axis *axis = axes + 4; axis-- > axes;) {
        axis->input_stride = channels, axis->addend_stride = axis->result_stride = filters;
        channels *= axis->size, filters *= axis->positions;
    }
}

#endif
