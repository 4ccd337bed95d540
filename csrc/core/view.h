/* Views: NumPy's slices, transposes and reshapes, over a storage in any layout.
 *
 * A view never mentions memory. It counts in the storage's logical row-major
 * index space, so it aliases exactly as the same view of a NumPy array would. */
#ifndef MX_VIEW_H
#define MX_VIEW_H

#include "layout.h"

typedef struct {
    int ndim;
    int64_t offset;
    int64_t shape[MX_MAX_AXES];
    int64_t strides[MX_MAX_AXES];
} mx_view;

void mx_view_whole(mx_view *view, int ndim, const int64_t *shape);
int64_t mx_view_count(const mx_view *view);

/* The callers of these four have checked their arguments' ranges. */
void mx_view_slice(mx_view *view, int axis, int64_t start, int64_t step, int64_t count);
void mx_view_select(mx_view *view, int axis, int64_t index);
void mx_view_insert(mx_view *view, int axis);
void mx_view_transpose(mx_view *view, const int *axes);

/* Gives the view another shape of the same count. False, with the view
 * unchanged, where no strides can do that and NumPy would copy. */
bool mx_view_reshape(mx_view *view, int ndim, const int64_t *shape);

/* Restates a view as a layout of its own, `offset` bytes into the storage.
 * False where it has none, and must be gathered and scattered. The strides of a
 * plain result may be negative or zero; a blocked result is always dense. */
bool mx_view_describe(const mx_view *view, const mx_layout *storage, mx_layout *layout,
                      int64_t *offset);

/* The same memory in as few axes as the layout allows. */
void mx_storage_coalesce(const mx_layout *storage, mx_layout *merged);

#endif
