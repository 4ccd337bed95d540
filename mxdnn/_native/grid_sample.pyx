"""The kernel that reads images at computed points."""

from libc.stdint cimport int64_t

from .csrc cimport mx_routine
from .kernel cimport Kernel


cdef extern from "kernels/grid_sample/grid_sample.h":
    enum:
        MX_GRID_MOST_AXES

    ctypedef enum mx_grid_mode:
        MX_GRID_NEAREST, MX_GRID_LINEAR, MX_GRID_CUBIC

    ctypedef enum mx_grid_padding:
        MX_GRID_ZEROS, MX_GRID_BORDER, MX_GRID_REFLECTION

    ctypedef enum mx_grid_coordinates:
        MX_GRID_HALF_PIXEL, MX_GRID_ALIGN_CORNERS, MX_GRID_CELLS

    ctypedef struct mx_grid_sample:
        mx_grid_mode mode
        mx_grid_padding padding
        mx_grid_coordinates coordinates
        int rank
        int64_t batch, channels, points
        int64_t sizes[MX_GRID_MOST_AXES]

    int mx_grid_sample_routine(const void *, char **, int) noexcept nogil

cdef dict CODES = {
    "nearest": MX_GRID_NEAREST,
    "linear": MX_GRID_LINEAR,
    "cubic": MX_GRID_CUBIC,
    "zeros": MX_GRID_ZEROS,
    "border": MX_GRID_BORDER,
    "reflection": MX_GRID_REFLECTION,
    "half_pixel": MX_GRID_HALF_PIXEL,
    "align_corners": MX_GRID_ALIGN_CORNERS,
    "cells": MX_GRID_CELLS,
}


def can_sample(tuple shape):
    return 2 < len(shape) <= 2 + MX_GRID_MOST_AXES and all(0 < n <= 2**23 for n in shape[2:])


cdef class GridSampleRoutine(Kernel):
    cdef mx_grid_sample sample

    def __init__(self, tuple shape, int64_t points, str mode, str padding, str coordinates):
        if not can_sample(shape):
            raise SystemError(f"cannot sample images of shape {shape}")
        self.sample.mode, self.sample.padding = CODES[mode], CODES[padding]
        self.sample.coordinates, self.sample.points = CODES[coordinates], points
        self.sample.batch, self.sample.channels = shape[:2]
        self.sample.rank = len(shape) - 2
        for axis, size in enumerate(shape[2:]):
            self.sample.sizes[axis] = size
        self.routine, self.parameters = <mx_routine>mx_grid_sample_routine, &self.sample
        self.impl = "mxdnn:grid_sample"
        self.key = "grid_sample", shape, points, mode, padding, coordinates
