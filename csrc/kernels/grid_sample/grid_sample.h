/* Reads channels-last images at computed points, with up to three spatial axes. */
#ifndef MX_GRID_SAMPLE_H
#define MX_GRID_SAMPLE_H

#include <stdint.h>

enum { MX_GRID_MOST_AXES = 3 };

/* Each is the number of cells that a point reads along an axis. */
typedef enum { MX_GRID_NEAREST = 1, MX_GRID_LINEAR = 2, MX_GRID_CUBIC = 4 } mx_grid_mode;
typedef enum { MX_GRID_ZEROS, MX_GRID_BORDER, MX_GRID_REFLECTION } mx_grid_padding;
/* -1 and 1 are the image's edges, or its outer cells' centres. Or coordinates are positions. */
typedef enum { MX_GRID_HALF_PIXEL, MX_GRID_ALIGN_CORNERS, MX_GRID_CELLS } mx_grid_coordinates;

typedef struct {
    mx_grid_mode mode;
    mx_grid_padding padding;
    mx_grid_coordinates coordinates;
    int rank;
    int64_t batch, channels, points;
    int64_t sizes[MX_GRID_MOST_AXES]; /* each from 1 to 2^23, so that floats count its cells */
} mx_grid_sample;

/* The operands are the images, the grid as (batch, points, rank) with the last axis's coordinate
 * first, and the target as (batch, points, channels). */
int mx_grid_sample_routine(const void *sample, char *const *operands, int threads);

#endif
