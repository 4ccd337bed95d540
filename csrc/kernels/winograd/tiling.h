/* The tiles that cover a result, numbered with the last axis innermost. Along a dilated axis a
 * tile's results lie as far apart as the taps do, so that many tiles interleave. */
#ifndef MX_TILING_H
#define MX_TILING_H

#include "core/counting.h"
#include "winograd.h"

enum { MX_TILING_AXES = 4 };

static inline int64_t mx_tile_side(const mx_winograd *conv, int axis) {
    return axis == 3 ? conv->filters.columns : axis == 2 ? conv->filters.rows : 1;
}

static inline int64_t mx_tile_spacing(const mx_winograd *conv, int axis) {
    return mx_tile_side(conv, axis) > 1 ? conv->axes[axis].dilate : 1;
}

static inline int64_t mx_tiles_along(const mx_winograd *conv, int axis) {
    const int64_t spacing = mx_tile_spacing(conv, axis), span = mx_tile_side(conv, axis) * spacing;
    const int64_t positions = conv->axes[axis].positions;
    return positions / span * spacing + mx_smaller(positions % span, spacing);
}

static inline int64_t mx_tile_count(const mx_winograd *conv) {
    int64_t count = 1;
    for (int axis = 0; axis < MX_TILING_AXES; axis++) count *= mx_tiles_along(conv, axis);
    return count;
}

/* A tile's first position in the result, and its place among those that interleave. */
typedef struct {
    int64_t position[MX_TILING_AXES], phase[MX_TILING_AXES];
} mx_corner;

static inline mx_corner mx_corner_of(const mx_winograd *conv, int64_t tile) {
    mx_corner at;
    for (int axis = MX_TILING_AXES - 1; axis >= 0; axis--) {
        const int64_t count = mx_tiles_along(conv, axis), number = tile % count;
        at.phase[axis] = number % mx_tile_spacing(conv, axis);
        at.position[axis] = (number - at.phase[axis]) * mx_tile_side(conv, axis) + at.phase[axis];
        tile /= count;
    }
    return at;
}

static inline void mx_next_corner(const mx_winograd *conv, mx_corner *at) {
    for (int axis = MX_TILING_AXES - 1; axis >= 0; axis--) {
        const int64_t spacing = mx_tile_spacing(conv, axis);
        at->position[axis]++;
        if (++at->phase[axis] == spacing)
            at->phase[axis] = 0, at->position[axis] += (mx_tile_side(conv, axis) - 1) * spacing;
        if (at->position[axis] < conv->axes[axis].positions) return;
        at->position[axis] = at->phase[axis] = 0;
    }
}

/* The part of a tile that lies within the result. Offsets and strides count elements. */
typedef struct {
    int64_t offset, row_stride, column_stride;
} mx_patch_place;

typedef struct {
    int64_t rows, columns;
    mx_patch_place addend, result;
} mx_patch;

static inline int64_t mx_tile_extent(const mx_winograd *conv, const mx_corner *at, int axis) {
    const int64_t left = conv->axes[axis].positions - at->position[axis];
    const int64_t side = mx_tile_side(conv, axis), spacing = mx_tile_spacing(conv, axis);
    return left >= side * spacing ? side : mx_divide_up(left, spacing);
}

static inline mx_patch mx_patch_of(const mx_winograd *conv, const mx_corner *at) {
    const mx_window_axis *down = &conv->axes[2], *across = &conv->axes[3];
    mx_patch patch = {
        mx_tile_extent(conv, at, 2),
        mx_tile_extent(conv, at, 3),
        {0, down->dilate * down->addend_stride, across->dilate * across->addend_stride},
        {0, down->dilate * down->result_stride, across->dilate * across->result_stride},
    };
    for (int axis = 0; axis < MX_TILING_AXES; axis++) {
        patch.addend.offset += at->position[axis] * conv->axes[axis].addend_stride;
        patch.result.offset += at->position[axis] * conv->axes[axis].result_stride;
    }
    return patch;
}

static inline int64_t mx_offset_in(mx_patch_place place, int64_t row, int64_t column) {
    return place.offset + row * place.row_stride + column * place.column_stride;
}

#endif
