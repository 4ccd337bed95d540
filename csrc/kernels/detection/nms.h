/* Greedy non-maximum suppression, for each class of each image. */
#ifndef MX_NMS_H
#define MX_NMS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int64_t images, classes, count; /* scores have this shape, and count is under 2^31 */
    int64_t limit;                  /* the length of each row of the result */
    float iou_threshold;
    float score_threshold; /* NaN lets every score through */
    bool is_centred;       /* a box is a centre and two sides, and not two corners */
    bool has_labels;       /* a box suppresses only those with its own label */
    int workers;
} mx_nms;

int64_t mx_nms_scratch_bytes(const mx_nms *nms);

/* The operands are (images, count, 4) boxes, the scores, (images, count) int32 labels if there are
 * any, the (images, classes, limit) int32 result, and scratch. Each row of the result lists the
 * boxes that are kept, the best first, and is filled with -1. */
int mx_nms_routine(const void *nms, char *const *operands, int threads);

#endif
