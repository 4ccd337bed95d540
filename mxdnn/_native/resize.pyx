"""The kernels of csrc/kernels/resample."""

from libc.stdint cimport int64_t

from .csrc cimport mx_coordinates, mx_routine
from .kernel cimport Kernel
from .layout cimport Desc
from .window cimport describe, mx_window_axis

from .cpu_info import CPU
from .errors import Declined

cdef extern from "kernels/resample/resample.h" nogil:
    enum:
        MX_RESAMPLE_MOST_TAPS

    ctypedef struct mx_resample:
        int64_t outer, size, length, inner
        mx_coordinates coordinates
        int radius
        double squeeze, coefficient
        bint is_cubic, excludes_outside

    int mx_resample_routine(const void *, char **, int)

cdef extern from "kernels/resample/resize.h" nogil:
    """
    #define mx_resize_for(instructions) MX_CHOOSE(mx_resize_routine, instructions)
    """
    ctypedef struct mx_resize:
        int64_t channels
        mx_window_axis axes[3]
        mx_coordinates down, across
        bint is_linear

    mx_routine mx_resize_for(int instructions)


cdef class ResampleRoutine(Kernel):
    """Interpolates (outer, size, inner) floats at `length` coordinates of the middle axis."""

    cdef mx_resample resample

    def __init__(self, tuple shape, int64_t length, coordinates, radius, double squeeze, cubic,
                 bint excludes_outside):
        if 2 * radius > MX_RESAMPLE_MOST_TAPS:
            raise Declined(f"mxdnn's own kernel does not take a filter of {2 * radius} cells")
        cdef mx_resample *resample = &self.resample
        resample.outer, resample.size, resample.inner = shape
        resample.length, resample.coordinates = length, coordinates._asdict()
        resample.radius, resample.squeeze = radius, squeeze
        resample.is_cubic, resample.coefficient = cubic is not None, cubic or 0
        resample.excludes_outside = excludes_outside
        self.routine, self.parameters = <mx_routine>mx_resample_routine, resample
        self.impl = "mxdnn:resample"
        self.key = self.impl, shape, length, coordinates, squeeze, cubic, excludes_outside


cdef class ResizeRoutine(Kernel):
    """For images of floats whose channels lie side by side. `coordinates` are down and across."""

    cdef mx_resize resize
    cdef tuple coordinates

    def __init__(self, Desc source not None, Desc result not None, tuple coordinates,
                 bint is_linear):
        cdef mx_resize *resize = &self.resize
        if source.shape[1] != result.shape[1] or not source.dtype == result.dtype == "float32":
            raise SystemError(f"cannot resize {source} to {result}")
        describe(resize.axes, 3, ((1, 1, 1, 0),) * 2, source, result, None)
        down, across = self.coordinates = coordinates
        resize.down, resize.across = down._asdict(), across._asdict()
        resize.channels, resize.is_linear = source.shape[1], is_linear
        self.routine, self.parameters = mx_resize_for(CPU.instructions), resize
        self.impl = "mxdnn:resize"
        self.key = self.impl, source, result, coordinates, is_linear

    def restrided(self, list reads, Desc result):
        return ResizeRoutine(reads[0], result, self.coordinates, self.resize.is_linear)
