/* The square tiles that cover the result of a 3x3 convolution at stride 1, on channels-last
 * images. They are numbered row by row through the batch. */
#ifndef MX_TILING_H
#define MX_TILING_H

#include <stdbool.h>
#include <stddef.h>

#include "core/counting.h"

enum { MX_MOST_CELLS = 36 };

typedef struct {
    int side; /* of a tile of the result: 2 or 4 */
    int64_t batch, height, width, out_height, out_width, top, left;
} mx_tiling;

/* A tile's first cell in the result. */
typedef struct {
    int64_t image, row, column;
} mx_corner;

static inline int64_t mx_tile_count(const mx_tiling *tiling) {
    return tiling->batch * mx_divide_up(tiling->out_height, tiling->side) *
           mx_divide_up(tiling->out_width, tiling->side);
}

static inline mx_corner mx_corner_of(const mx_tiling *tiling, int64_t tile) {
    int64_t rows = mx_divide_up(tiling->out_height, tiling->side);
    int64_t columns = mx_divide_up(tiling->out_width, tiling->side), line = tile / columns;
    return (mx_corner){line / rows, line % rows * tiling->side, tile % columns * tiling->side};
}

static inline mx_corner mx_next_corner(const mx_tiling *tiling, mx_corner at) {
    if ((at.column += tiling->side) >= tiling->out_width) at.column = 0, at.row += tiling->side;
    if (at.row >= tiling->out_height) at.row = 0, at.image++;
    return at;
}

/* Points to each of the (side + 2)^2 pixels that a tile reads, row by row, or to `padding`. */
static inline void mx_tile_inputs(const mx_tiling *tiling, int side, mx_corner at,
                                  const void *input, int64_t pixel_bytes, const void *padding,
                                  const void **restrict cells) {
    const int64_t top = at.row - tiling->top, left = at.column - tiling->left;
    const int64_t height = tiling->height, width = tiling->width;
    for (int y = 0; y < side + 2; y++) {
        const int64_t columns = top + y >= 0 && top + y < height ? width : 0;
        const int64_t first = (at.image * height + top + y) * width + left;
        for (int x = 0; x < side + 2; x++)
            *cells++ = (uint64_t)(left + x) < (uint64_t)columns
                           ? (const char *)input + (first + x) * pixel_bytes
                           : padding;
    }
}

/* The part of a tile that lies within the result, counted in pixels. */
typedef struct {
    int64_t first, rows, columns;
} mx_patch;

static inline mx_patch mx_tile_result(const mx_tiling *tiling, mx_corner at) {
    return (mx_patch){(at.image * tiling->out_height + at.row) * tiling->out_width + at.column,
                      mx_smaller(tiling->side, tiling->out_height - at.row),
                      mx_smaller(tiling->side, tiling->out_width - at.column)};
}

#endif
