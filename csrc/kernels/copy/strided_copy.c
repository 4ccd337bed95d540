#include "strided_copy.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const mx_view *view;
    mx_layout storage;
    mx_view whole;
    int row_axis;     /* the storage axis along which the view's last axis moves */
    int64_t row_step; /* and by how much; 0 where it moves along several at once */
    char *data, *dense;
    bool from_dense;
} transfer;

static inline void copy_items(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                              int64_t count, size_t itemsize) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_stride, from + i * from_stride, itemsize);
}

static void copy_run(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                     int64_t count, int64_t itemsize) {
    if (to_stride == itemsize && from_stride == itemsize)
        memcpy(to, from, (size_t)(count * itemsize));
    else if (itemsize == 1) /* a constant size compiles to one move */
        copy_items(to, to_stride, from, from_stride, count, 1);
    else if (itemsize == 2)
        copy_items(to, to_stride, from, from_stride, count, 2);
    else if (itemsize == 4)
        copy_items(to, to_stride, from, from_stride, count, 4);
    else if (itemsize == 8)
        copy_items(to, to_stride, from, from_stride, count, 8);
    else
        copy_items(to, to_stride, from, from_stride, count, (size_t)itemsize);
}

/* Moves the view's last axis, in runs that are evenly spaced in memory. */
static void move_row(transfer *t, int64_t index, int64_t count, int64_t index_step) {
    const mx_layout *storage = &t->storage;
    int64_t itemsize = storage->itemsize, stride = t->row_step * storage->strides[t->row_axis];
    while (count > 0) {
        char *cell = t->data;
        int64_t run = index_step == 0 ? count : 1;
        for (int axis = 0; axis < storage->ndim; axis++) {
            int64_t position = index / t->whole.strides[axis] % storage->shape[axis];
            cell += mx_layout_offset(storage, axis, position);
            if (axis != t->row_axis || t->row_step == 0) continue;
            int64_t room = t->row_step > 0 ? storage->shape[axis] - 1 - position : position;
            run = room / llabs(t->row_step) + 1;
        }
        if (run > count) run = count;
        if (t->from_dense) copy_run(cell, stride, t->dense, itemsize, run, itemsize);
        else copy_run(t->dense, itemsize, cell, stride, run, itemsize);
        t->dense += run * itemsize;
        index += run * index_step;
        count -= run;
    }
}

static void move_axis(transfer *t, int axis, int64_t index) {
    const mx_view *view = t->view;
    if (axis == view->ndim - 1) {
        move_row(t, index, view->shape[axis], view->strides[axis]);
        return;
    }
    for (int64_t i = 0; i < view->shape[axis]; i++)
        move_axis(t, axis + 1, index + i * view->strides[axis]);
}

/* The same elements in the same order, in rows as long as possible. */
static mx_view lengthen_rows(const mx_view *view) {
    mx_view merged = {.ndim = 1, .offset = view->offset, .shape = {1}, .strides = {1}};
    for (int axis = 0; axis < view->ndim; axis++) {
        int64_t size = view->shape[axis], stride = view->strides[axis];
        int last = merged.ndim - 1;
        if (size == 1) continue;
        if (merged.shape[last] == 1 || merged.strides[last] == size * stride)
            size *= merged.shape[last];
        else
            last = merged.ndim++;
        merged.shape[last] = size;
        merged.strides[last] = stride;
    }
    return merged;
}

static void move(const mx_view *view, const mx_layout *storage, char *data, char *dense,
                 bool from_dense) {
    if (mx_view_count(view) == 0) return;
    mx_view rows = lengthen_rows(view);
    transfer t = {.view = &rows, .data = data, .dense = dense, .from_dense = from_dense};
    mx_storage_coalesce(storage, &t.storage);
    mx_view_whole(&t.whole, t.storage.ndim, t.storage.shape);

    int64_t step = rows.strides[rows.ndim - 1];
    while (step != 0 && t.whole.strides[t.row_axis] > llabs(step)) t.row_axis++;
    int64_t unit = t.whole.strides[t.row_axis];
    if (step % unit == 0 && mx_layout_block(&t.storage, t.row_axis) == 1) t.row_step = step / unit;
    move_axis(&t, 0, rows.offset);
}

void mx_copy_to_dense(const mx_view *view, const mx_layout *storage, const char *data,
                      char *dense) {
    move(view, storage, (char *)data, dense, false);
}

void mx_copy_from_dense(const mx_view *view, const mx_layout *storage, char *data,
                        const char *dense) {
    move(view, storage, data, (char *)dense, true);
}

static void move_whole(const mx_layout *layout, char *data, char *dense, bool from_dense) {
    mx_view whole;
    mx_view_whole(&whole, layout->ndim, layout->shape);
    move(&whole, layout, data, dense, from_dense);
}

int mx_copy_to_dense_routine(const void *layout, char *const *source_and_dense, int threads) {
    (void)threads;
    move_whole(layout, source_and_dense[0], source_and_dense[1], false);
    return 0;
}

int mx_copy_from_dense_routine(const void *layout, char *const *dense_and_target, int threads) {
    (void)threads;
    move_whole(layout, dense_and_target[1], dense_and_target[0], true);
    return 0;
}

int mx_zero_padding_routine(const void *layout, char *const *target, int threads) {
    (void)threads;
    mx_layout_zero_padding(layout, target[0]);
    return 0;
}
