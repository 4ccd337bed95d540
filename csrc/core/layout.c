#include "layout.h"

#include <string.h>

int64_t mx_layout_block(const mx_layout *layout, int axis) {
    int64_t size = 1;
    for (int i = 0; i < layout->nblocks; i++)
        if (layout->block_axes[i] == axis) size *= layout->block_sizes[i];
    return size;
}

/* How many times the axis's stride is taken: its size in whole blocks. */
static int64_t outer_size(const mx_layout *layout, int axis) {
    int64_t block = mx_layout_block(layout, axis), size = layout->shape[axis];
    return block == 1 ? size : size / block + (size % block != 0);
}

static int64_t inner_bytes(const mx_layout *layout) {
    int64_t bytes = layout->itemsize;
    for (int i = 0; i < layout->nblocks; i++) bytes *= layout->block_sizes[i];
    return bytes;
}

bool mx_layout_pack(mx_layout *layout, const int *order) {
    int64_t stride = layout->itemsize;
    for (int i = 0; i < layout->nblocks; i++)
        if (__builtin_mul_overflow(stride, layout->block_sizes[i], &stride)) return false;
    for (int i = layout->ndim - 1; i >= 0; i--) {
        int axis = order ? order[i] : i;
        int64_t size = outer_size(layout, axis);
        layout->strides[axis] = stride;
        if (size > 0 && __builtin_mul_overflow(stride, size, &stride)) return false;
    }
    return true;
}

/* Takes the gapless strides of `order` if they address the same memory. */
static bool adopt_order(mx_layout *layout, const int *order) {
    mx_layout packed = *layout;
    if (!mx_layout_pack(&packed, order)) return false;
    for (int axis = 0; axis < layout->ndim; axis++)
        if (layout->shape[axis] > 1 && layout->strides[axis] != packed.strides[axis]) return false;
    *layout = packed;
    return true;
}

void mx_layout_normalize(mx_layout *layout) {
    if (layout->nblocks > 0) return;
    if (mx_layout_count(layout) == 0 && mx_layout_pack(layout, NULL)) return;
    if (adopt_order(layout, NULL)) return;

    int channels_last[MX_MAX_AXES] = {0};
    for (int i = 1; i < layout->ndim; i++) channels_last[i] = i + 1 < layout->ndim ? i + 1 : 1;
    if (adopt_order(layout, channels_last)) return;

    int64_t outermost = 0;
    for (int axis = 0; axis < layout->ndim; axis++) {
        int64_t extent = layout->shape[axis] * layout->strides[axis];
        if (layout->shape[axis] > 1 && extent > outermost) outermost = extent;
    }
    for (int axis = 0; axis < layout->ndim; axis++)
        if (layout->shape[axis] == 1) layout->strides[axis] = outermost;
}

static bool lies_outside(const mx_layout *layout, int axis, int other) {
    if (layout->strides[axis] != layout->strides[other])
        return layout->strides[axis] > layout->strides[other];
    /* Strides tie only where the inner axis has a single step. */
    return outer_size(layout, axis) > 1 && outer_size(layout, other) <= 1;
}

void mx_layout_order(const mx_layout *layout, int *order) {
    for (int axis = 0; axis < layout->ndim; axis++) {
        int place = axis;
        for (; place > 0 && lies_outside(layout, axis, order[place - 1]); place--)
            order[place] = order[place - 1];
        order[place] = axis;
    }
}

int64_t mx_layout_offset(const mx_layout *layout, int axis, int64_t index) {
    int64_t offset = 0, stride = layout->itemsize;
    for (int i = layout->nblocks - 1; i >= 0; i--) {
        int64_t size = layout->block_sizes[i];
        if (layout->block_axes[i] == axis) {
            offset += index % size * stride;
            index /= size;
        }
        stride *= size;
    }
    return offset + index * layout->strides[axis];
}

int64_t mx_layout_count(const mx_layout *layout) {
    int64_t count = 1;
    for (int axis = 0; axis < layout->ndim; axis++) count *= layout->shape[axis];
    return count;
}

int64_t mx_layout_span(const mx_layout *layout) {
    if (mx_layout_count(layout) == 0) return 0;
    int64_t span = inner_bytes(layout);
    for (int axis = 0; axis < layout->ndim; axis++)
        span += (outer_size(layout, axis) - 1) * layout->strides[axis];
    return span;
}

bool mx_layout_is_default(const mx_layout *layout) {
    mx_layout copy = *layout;
    return layout->nblocks == 0 && (mx_layout_count(layout) == 0 || adopt_order(&copy, NULL));
}

bool mx_layout_is_nested(const mx_layout *layout) {
    int order[MX_MAX_AXES];
    mx_layout_order(layout, order);
    int64_t covered = inner_bytes(layout);
    for (int i = layout->ndim - 1; i >= 0; i--) {
        int64_t size = outer_size(layout, order[i]), stride = layout->strides[order[i]];
        if (size <= 1) continue;
        if (stride < covered) return false;
        covered = stride * size;
    }
    return true;
}

bool mx_layout_is_dense(const mx_layout *layout) {
    int64_t bytes = inner_bytes(layout);
    for (int axis = 0; axis < layout->ndim; axis++) bytes *= outer_size(layout, axis);
    return bytes == mx_layout_span(layout) && mx_layout_is_nested(layout);
}

bool mx_layout_has_padding(const mx_layout *layout) {
    for (int i = 0; i < layout->nblocks; i++) {
        int axis = layout->block_axes[i];
        if (layout->shape[axis] % mx_layout_block(layout, axis) != 0) return true;
    }
    return false;
}

/* Zeroes the cells past the end of `padded`, for every index of axes `axis` and up. */
static void zero_tail(const mx_layout *layout, int padded, int axis, char *data) {
    if (axis == padded) {
        zero_tail(layout, padded, axis + 1, data);
    } else if (axis < layout->ndim) {
        int64_t size = outer_size(layout, axis) * mx_layout_block(layout, axis);
        for (int64_t i = 0; i < size; i++)
            zero_tail(layout, padded, axis + 1, data + mx_layout_offset(layout, axis, i));
    } else {
        int64_t size = layout->shape[padded];
        int64_t end = outer_size(layout, padded) * mx_layout_block(layout, padded);
        int64_t run = layout->nblocks == 1 ? end - size : 1; /* a lone block is contiguous */
        for (int64_t i = size; i < end; i += run)
            memset(data + mx_layout_offset(layout, padded, i), 0, (size_t)(run * layout->itemsize));
    }
}

void mx_layout_zero_padding(const mx_layout *layout, char *data) {
    for (int axis = 0; axis < layout->ndim; axis++)
        if (layout->shape[axis] % mx_layout_block(layout, axis) != 0)
            zero_tail(layout, axis, 0, data);
}
