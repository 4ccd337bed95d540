"""The kernels of csrc/kernels/detection. Their last operand is `scratch_bytes` of scratch."""

from libc.stdint cimport int64_t

from .csrc cimport mx_routine
from .kernel cimport Kernel

cdef extern from "kernels/detection/nms.h" nogil:
    ctypedef struct mx_nms:
        int64_t images, classes, count, limit
        float iou_threshold, score_threshold
        bint is_centred, has_labels
        int workers

    int64_t mx_nms_scratch_bytes(const mx_nms *)
    int mx_nms_routine(const void *, char **, int)

cdef extern from "kernels/detection/roi_pool.h" nogil:
    ctypedef enum mx_roi_kind:
        MX_ROI_AVERAGE, MX_ROI_LARGEST_TERM, MX_ROI_LARGEST_CELL

    ctypedef struct mx_roi_pool:
        mx_roi_kind kind
        int64_t images, channels, regions, samples
        int64_t sizes[2]
        int64_t bins[2]
        float scale
        bint is_aligned
        int workers

    int64_t mx_roi_pool_scratch_bytes(const mx_roi_pool *)
    int mx_roi_pool_routine(const void *, char **, int)

cdef dict ROI_KINDS = {
    "avg": MX_ROI_AVERAGE, "max": MX_ROI_LARGEST_TERM, "cells": MX_ROI_LARGEST_CELL,
}


cdef class NmsRoutine(Kernel):
    """`shape` is that of the scores, and `thresholds` are for the IoU and for the score."""

    cdef mx_nms nms
    cdef readonly int64_t scratch_bytes

    def __init__(self, tuple shape, int64_t limit, tuple thresholds, bint is_centred,
                 bint has_labels, int workers):
        cdef mx_nms *nms = &self.nms
        nms.images, nms.classes, nms.count = shape
        nms.iou_threshold, nms.score_threshold = thresholds
        nms.limit, nms.is_centred, nms.has_labels = limit, is_centred, has_labels
        nms.workers = workers
        self.scratch_bytes = mx_nms_scratch_bytes(nms)
        self.routine, self.parameters = <mx_routine>mx_nms_routine, nms
        self.impl = "mxdnn:nms"
        self.key = self.impl, shape, limit, thresholds, is_centred, has_labels, workers


cdef class RoiPoolRoutine(Kernel):
    """From channels-last floats of shape `source` to those of shape `target`.

    `explain` takes the images' numbers that the routine refused, and raises the reason.
    """

    cdef mx_roi_pool pool
    cdef readonly object explain
    cdef readonly int64_t scratch_bytes

    def __init__(self, str kind, tuple source, tuple target, float scale, int64_t samples,
                 bint is_aligned, int workers, explain):
        cdef mx_roi_pool *pool = &self.pool
        pool.images, pool.channels, pool.sizes[0], pool.sizes[1] = source
        pool.regions, _, pool.bins[0], pool.bins[1] = target
        pool.kind, pool.scale, pool.samples = ROI_KINDS[kind], scale, samples
        pool.is_aligned, pool.workers, self.explain = is_aligned, workers, explain
        self.scratch_bytes = mx_roi_pool_scratch_bytes(pool)
        self.routine, self.parameters = <mx_routine>mx_roi_pool_routine, pool
        self.impl = "mxdnn:roi_pool"
        self.key = self.impl, kind, source, target, scale, samples, is_aligned, workers
