/* Random layouts and views, and where their elements lie, worked out one element at a time. */
#ifndef SAMPLES_H
#define SAMPLES_H

#include "check.h"
#include "core/view.h"

enum { SAMPLE_AXES = 4, SAMPLE_SIZE = 6, SAMPLE_COUNT = 6 * 6 * 6 * 6, TRIALS = 3000 };

/* Dense, with the axes in any order and up to `most_blocks` blocks. */
static inline mx_layout random_layout(int most_blocks) {
    static const int itemsizes[] = {1, 2, 4, 8, 16};
    mx_layout layout = {.itemsize = itemsizes[random_int(0, 4)]};
    layout.ndim = random_int(1, SAMPLE_AXES);
    layout.nblocks = random_int(0, most_blocks);
    for (int axis = 0; axis < layout.ndim; axis++) layout.shape[axis] = random_int(1, SAMPLE_SIZE);
    for (int i = 0; i < layout.nblocks; i++) {
        layout.block_axes[i] = random_int(0, layout.ndim - 1);
        layout.block_sizes[i] = random_int(2, 4);
    }
    int order[MX_MAX_AXES];
    random_permutation(layout.ndim, order);
    CHECK(mx_layout_pack(&layout, order));
    return layout;
}

/* Any strides that NumPy allows: with gaps, overlapping, negative or zero. */
static inline mx_layout random_strided_layout(void) {
    mx_layout layout = random_layout(0);
    for (int axis = 0; axis < layout.ndim; axis++) layout.strides[axis] *= random_int(-1, 2);
    return layout;
}

/* The byte offset of the element that comes `index`th in row-major order. */
static inline int64_t address_of(const mx_layout *layout, int64_t index) {
    int64_t address = 0;
    for (int axis = layout->ndim - 1; axis >= 0; index /= layout->shape[axis--])
        address += mx_layout_offset(layout, axis, index % layout->shape[axis]);
    return address;
}

/* Which of the storage's elements comes `index`th in the view. */
static inline int64_t element_of(const mx_view *view, int64_t index) {
    int64_t element = view->offset;
    for (int axis = view->ndim - 1; axis >= 0; index /= view->shape[axis--])
        element += index % view->shape[axis] * view->strides[axis];
    return element;
}

/* Splits a positive `count` into factors, and returns how many. */
static inline int random_shape(int64_t count, int64_t *shape) {
    int ndim = random_int(1, SAMPLE_AXES + 1);
    for (int axis = 0; axis < ndim - 1; count /= shape[axis++]) {
        do shape[axis] = random_int(1, 12);
        while (count % shape[axis] != 0);
    }
    shape[ndim - 1] = count;
    return ndim;
}

static inline void slice_at_random(mx_view *view, int axis) {
    int last = (int)view->shape[axis] - 1, start = random_int(0, last), stop = random_int(0, last);
    int step = random_int(1, 3) * (stop < start ? -1 : 1);
    mx_view_slice(view, axis, start, step, (stop - start) / step + 1);
}

/* What a few slices, selections, new axes, transposes and reshapes leave of `storage`. */
static inline mx_view random_view(const mx_layout *storage) {
    mx_view view;
    mx_view_whole(&view, storage->ndim, storage->shape);
    for (int steps = random_int(0, 4); steps > 0 && view.ndim > 0; steps--) {
        int axis = random_int(0, view.ndim - 1), axes[MX_MAX_AXES], kind = random_int(0, 5);
        int64_t shape[MX_MAX_AXES];
        if (kind == 0) {
            mx_view_select(&view, axis, random_int(0, (int)view.shape[axis] - 1));
        } else if (kind == 1) {
            mx_view_insert(&view, axis);
        } else if (kind == 2) {
            random_permutation(view.ndim, axes);
            mx_view_transpose(&view, axes);
        } else if (kind == 3) {
            mx_view_reshape(&view, random_shape(mx_view_count(&view), shape), shape);
        } else {
            slice_at_random(&view, axis);
        }
    }
    return view;
}

/* float32 in oneDNN's nChw8c. */
static inline mx_layout nChw8c(int64_t n, int64_t c, int64_t h, int64_t w) {
    mx_layout layout = {.itemsize = 4, .ndim = 4, .shape = {n, c, h, w},
                        .nblocks = 1, .block_axes = {1}, .block_sizes = {8}};
    CHECK(mx_layout_pack(&layout, 0));
    return layout;
}

#endif
