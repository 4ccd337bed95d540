/* Pools regions of channels-last images to a fixed size: RoiAlign and MaxRoiPool. */
#ifndef MX_ROI_POOL_H
#define MX_ROI_POOL_H

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    MX_ROI_AVERAGE,      /* the mean of a bin's bilinear samples */
    MX_ROI_LARGEST_TERM, /* the largest of their weighted corners, which is ONNX's mode "max" */
    MX_ROI_LARGEST_CELL, /* the largest cell in a bin that is rounded to whole cells */
} mx_roi_kind;

typedef struct {
    mx_roi_kind kind;
    int64_t images, channels, regions;
    int64_t sizes[2], bins[2]; /* height, then width */
    float scale;
    int64_t samples; /* along each axis of a bin, or 0 for about one to a cell */
    bool is_aligned; /* whether a cell's centre lies at a half */
    int workers;
} mx_roi_pool;

int64_t mx_roi_pool_scratch_bytes(const mx_roi_pool *pool);

/* The operands are the int64 number of each region's image, (regions, 4) boxes as x1, y1, x2, y2,
 * the images, the target and scratch. A number out of range gives dnnl_invalid_arguments. */
int mx_roi_pool_routine(const void *pool, char *const *operands, int threads);

#endif
