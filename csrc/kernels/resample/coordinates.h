/* Where in the source each cell of a resized axis lies. */
#ifndef MX_COORDINATES_H
#define MX_COORDINATES_H

#include <stdint.h>

/* A ratio, not one factor, so that a cell that lies exactly on another is found there. */
typedef struct {
    double shift, numerator, denominator, offset;
} mx_coordinates;

static inline double mx_coordinate(const mx_coordinates *map, int64_t cell) {
    return ((double)cell + map->shift) * map->numerator / map->denominator + map->offset;
}

/* Without SSE4.1, floor() is a call. */
static inline int64_t mx_floor(double x) { return (int64_t)x - ((double)(int64_t)x > x); }

static inline int64_t mx_clamp_cell(int64_t cell, int64_t size) {
    return cell < 0 ? 0 : cell < size ? cell : size - 1;
}

#endif
