/* Resizes channels-last images along both axes in one pass, linearly or to the nearest pixel. */
#ifndef MX_RESIZE_H
#define MX_RESIZE_H

#include <stdbool.h>

#include "coordinates.h"
#include "core/cpu.h"
#include "core/window.h"

/* Of the axes, which are the batch, down and across, only the sizes and strides count. */
typedef struct {
    int64_t channels;
    mx_window_axis axes[3];
    mx_coordinates down, across;
    bool is_linear; /* or else coordinates are rounded down */
} mx_resize;

typedef int mx_resize_routine(const void *resize, char *const *source_and_target, int threads);
MX_VARIANTS(mx_resize_routine, mx_resize_routine);

#endif
