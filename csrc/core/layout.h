/* Layouts: where each element of a logical array lies in memory. */
#ifndef MX_LAYOUT_H
#define MX_LAYOUT_H

#include <stdbool.h>
#include <stdint.h>

enum { MX_MAX_AXES = 32, MX_MAX_BLOCKS = 12 };

/* oneDNN's blocking model. An axis may be cut into blocks, which lie innermost
 * in the order listed; `strides` then step from one whole block to the next.
 * Unused entries are zero, so that equal layouts have equal bytes. */
typedef struct {
    int64_t itemsize;
    int32_t ndim, nblocks;
    int32_t block_axes[MX_MAX_BLOCKS];
    int32_t block_sizes[MX_MAX_BLOCKS];
    int64_t shape[MX_MAX_AXES];
    int64_t strides[MX_MAX_AXES]; /* in bytes, so that any NumPy array fits */
} mx_layout;

/* Sets gapless strides, with the axes in `order` (outermost first; NULL for
 * row-major). False if the size does not fit in 63 bits. */
bool mx_layout_pack(mx_layout *layout, const int *order);

/* The stride of an axis of size one says nothing. Gives such axes fixed
 * strides, so that plain layouts of the same memory become equal. */
void mx_layout_normalize(mx_layout *layout);

/* The axes from outermost to innermost. */
void mx_layout_order(const mx_layout *layout, int *order);

/* The product of an axis's block sizes: 1 where it is not blocked. */
int64_t mx_layout_block(const mx_layout *layout, int axis);

/* The byte offset that `index` along `axis` contributes to an element. */
int64_t mx_layout_offset(const mx_layout *layout, int axis, int64_t index);

int64_t mx_layout_count(const mx_layout *layout);

/* Bytes from the first element to the end of the last, padding included. */
int64_t mx_layout_span(const mx_layout *layout);

/* Exactly dense row-major, ignoring axes of size one. */
bool mx_layout_is_default(const mx_layout *layout);

/* No gaps, other than the padding that fills blocks. */
bool mx_layout_is_dense(const mx_layout *layout);

/* Positive strides that nest, so that no two elements share a byte. */
bool mx_layout_is_nested(const mx_layout *layout);

bool mx_layout_has_padding(const mx_layout *layout);

/* Kernels compute on whole blocks, so padding must never hold a NaN. */
void mx_layout_zero_padding(const mx_layout *layout, char *data);

#endif
