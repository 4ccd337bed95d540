"""The kernels of csrc/kernels/normalize/normalize.h, which gives their operands."""

from libc.stdint cimport int64_t

from .csrc cimport mx_epilogue, mx_routine
from .epilogue cimport as_epilogue
from .kernel cimport Kernel
from .layout cimport Desc, packed

import math

from .cpu_info import CPU

cdef extern from "kernels/normalize/normalize.h" nogil:
    """
    #define mx_normalize_for(instructions) MX_CHOOSE(mx_normalize_routine, instructions)
    #define mx_group_norm_for(instructions) MX_CHOOSE(mx_group_norm_routine, instructions)
    """
    ctypedef struct mx_normalize:
        int64_t outer, channels, inner
        mx_epilogue epilogue

    ctypedef struct mx_group_norm:
        mx_normalize normalize
        int64_t images, pixels, groups
        float eps

    int64_t mx_group_norm_scratch_floats(const mx_group_norm *)
    mx_routine mx_normalize_for(int instructions)
    mx_routine mx_group_norm_for(int instructions)


cdef mx_normalize by_channel(Desc x, int axis, epilogue) except *:
    if not x.is_dense or x.is_blocked or x.dtype != "float32" or not x.size:
        raise SystemError(f"cannot normalise {x}")
    sizes, at = [x.shape[each] for each in x.order], x.order.index(axis)
    return mx_normalize(
        math.prod(sizes[:at]), sizes[at], math.prod(sizes[at + 1:]), as_epilogue(epilogue))


cdef class NormalizeRoutine(Kernel):
    """Centres, scales and shifts the channels, which lie along `axis`."""

    cdef mx_normalize normalize

    def __init__(self, Desc x not None, int axis, epilogue):
        self.normalize = by_channel(x, axis, epilogue)
        self.routine, self.parameters = mx_normalize_for(CPU.instructions), &self.normalize
        self.impl, self.key = "mxdnn:normalize", ("normalize", x, axis, epilogue)


cdef class GroupNormRoutine(Kernel):
    """For the default layout, or channels-last."""

    cdef mx_group_norm norm
    cdef readonly Desc scratch

    def __init__(self, Desc x not None, int64_t groups, float eps, epilogue):
        cdef mx_group_norm *norm = &self.norm
        norm.normalize, norm.groups, norm.eps = by_channel(x, 1, epilogue), groups, eps
        norm.images, norm.pixels = x.shape[0], math.prod(x.shape[2:])
        if x.is_default:
            norm.normalize.outer, norm.normalize.inner = norm.images, norm.pixels
        elif norm.normalize.inner != 1:
            raise SystemError(f"cannot normalise {x}")
        if x.shape[1] % groups:
            raise SystemError(f"{x} does not have {groups} groups")
        self.scratch = packed((mx_group_norm_scratch_floats(norm),), "float32")
        self.routine, self.parameters = mx_group_norm_for(CPU.instructions), norm
        self.impl, self.key = "mxdnn:group_norm", ("group_norm", x, groups, eps, epilogue)
