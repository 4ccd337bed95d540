#include "view.h"

#include <stdlib.h>
#include <string.h>

void mx_view_whole(mx_view *view, int ndim, const int64_t *shape) {
    int64_t stride = 1;
    view->ndim = ndim;
    view->offset = 0;
    for (int axis = ndim - 1; axis >= 0; axis--) {
        view->shape[axis] = shape[axis];
        view->strides[axis] = stride;
        if (shape[axis] > 0) stride *= shape[axis];
    }
}

int64_t mx_view_count(const mx_view *view) {
    int64_t count = 1;
    for (int axis = 0; axis < view->ndim; axis++) count *= view->shape[axis];
    return count;
}

void mx_view_slice(mx_view *view, int axis, int64_t start, int64_t step, int64_t count) {
    if (count > 0) view->offset += start * view->strides[axis];
    if (count > 1) view->strides[axis] *= step; /* a lone step may be too large to multiply */
    view->shape[axis] = count;
}

void mx_view_select(mx_view *view, int axis, int64_t index) {
    view->offset += index * view->strides[axis];
    view->ndim--;
    for (; axis < view->ndim; axis++) {
        view->shape[axis] = view->shape[axis + 1];
        view->strides[axis] = view->strides[axis + 1];
    }
}

void mx_view_insert(mx_view *view, int axis) {
    for (int i = view->ndim++; i > axis; i--) {
        view->shape[i] = view->shape[i - 1];
        view->strides[i] = view->strides[i - 1];
    }
    view->shape[axis] = 1;
    view->strides[axis] = 0;
}

void mx_view_transpose(mx_view *view, const int *axes) {
    mx_view old = *view;
    for (int axis = 0; axis < view->ndim; axis++) {
        view->shape[axis] = old.shape[axes[axis]];
        view->strides[axis] = old.strides[axes[axis]];
    }
}

bool mx_view_reshape(mx_view *view, int ndim, const int64_t *shape) {
    mx_view result;
    mx_view_whole(&result, ndim, shape);
    result.offset = view->offset;

    /* From the inside out, cut each new axis from a run of evenly spaced elements. */
    int old = view->ndim;
    int64_t run = 1, stride = 1;
    for (int axis = mx_view_count(view) > 0 ? ndim - 1 : -1; axis >= 0; axis--) {
        while (run % shape[axis] != 0) {
            if (view->shape[--old] == 1) continue;
            if (run == 1) stride = view->strides[old];
            else if (view->strides[old] != stride * run) return false;
            run *= view->shape[old];
        }
        result.strides[axis] = stride;
        stride *= shape[axis];
        run /= shape[axis];
    }
    *view = result;
    return true;
}

void mx_storage_coalesce(const mx_layout *storage, mx_layout *merged) {
    *merged = *storage;
    merged->ndim = 0;
    bool follows_plain = false;
    for (int axis = 0; axis < storage->ndim; axis++) {
        bool plain = true;
        for (int i = 0; i < storage->nblocks; i++) {
            if (storage->block_axes[i] != axis) continue;
            merged->block_axes[i] = merged->ndim;
            plain = false;
        }
        int64_t size = storage->shape[axis], stride = storage->strides[axis];
        if (plain && size == 1) continue;
        if (plain && follows_plain && merged->strides[merged->ndim - 1] == size * stride)
            size *= merged->shape[--merged->ndim];
        merged->shape[merged->ndim] = size;
        merged->strides[merged->ndim++] = stride;
        follows_plain = plain;
    }
    if (merged->ndim == 0) {
        merged->shape[0] = 1;
        merged->strides[merged->ndim++] = storage->itemsize;
    }
}

/* Each view axis must move along one storage axis, and never run off its end. */
static bool describe_plain(const mx_view *view, const mx_layout *storage, mx_layout *layout,
                           int64_t *offset) {
    mx_layout merged;
    mx_storage_coalesce(storage, &merged);
    mx_view whole;
    mx_view_whole(&whole, merged.ndim, merged.shape);

    int64_t lowest[MX_MAX_AXES], highest[MX_MAX_AXES];
    for (int axis = 0; axis < merged.ndim; axis++) {
        lowest[axis] = highest[axis] = view->offset / whole.strides[axis] % merged.shape[axis];
        *offset += lowest[axis] * merged.strides[axis];
    }
    for (int i = 0; i < view->ndim; i++) {
        if (view->shape[i] == 1 || view->strides[i] == 0) continue;
        int axis = 0;
        while (whole.strides[axis] > llabs(view->strides[i])) axis++;
        if (view->strides[i] % whole.strides[axis] != 0) return false;
        int64_t step = view->strides[i] / whole.strides[axis];
        (step < 0 ? lowest : highest)[axis] += step * (view->shape[i] - 1);
        if (lowest[axis] < 0 || highest[axis] >= merged.shape[axis]) return false;
        layout->strides[i] = step * merged.strides[axis];
    }
    mx_layout_normalize(layout);
    return true;
}

/* The view must be a gapless box of whole blocks, whose padding is the storage's own. */
static bool describe_blocked(const mx_view *view, const mx_layout *storage, mx_layout *layout,
                             int64_t *offset) {
    if (view->ndim != storage->ndim) return false;
    mx_view whole;
    mx_view_whole(&whole, storage->ndim, storage->shape);
    layout->nblocks = storage->nblocks;
    memcpy(layout->block_axes, storage->block_axes, sizeof layout->block_axes);
    memcpy(layout->block_sizes, storage->block_sizes, sizeof layout->block_sizes);
    int order[MX_MAX_AXES];
    mx_layout_order(storage, order);
    if (!mx_layout_pack(layout, order)) return false;

    for (int axis = 0; axis < view->ndim; axis++) {
        int64_t size = view->shape[axis], block = mx_layout_block(storage, axis);
        int64_t start = view->offset / whole.strides[axis] % storage->shape[axis];
        if (size > 1 && view->strides[axis] != whole.strides[axis]) return false;
        if (size > block && layout->strides[axis] != storage->strides[axis]) return false;
        if (start % block != 0 || start + size > storage->shape[axis]) return false;
        if (size % block != 0 && start + size != storage->shape[axis]) return false;
        *offset += mx_layout_offset(storage, axis, start);
    }
    return true;
}

bool mx_view_describe(const mx_view *view, const mx_layout *storage, mx_layout *layout,
                      int64_t *offset) {
    *layout = (mx_layout){.itemsize = storage->itemsize, .ndim = view->ndim};
    memcpy(layout->shape, view->shape, (size_t)view->ndim * sizeof *view->shape);
    *offset = 0;
    if (mx_view_count(view) == 0) return mx_layout_pack(layout, NULL);
    if (storage->nblocks > 0) return describe_blocked(view, storage, layout, offset);
    return describe_plain(view, storage, layout, offset);
}
