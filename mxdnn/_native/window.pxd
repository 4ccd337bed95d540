# Makes csrc/core/window.h's axes from descriptors, and checks that a kernel stays within them.

from libc.stdint cimport int64_t

from .layout cimport Desc


cdef extern from "core/window.h" nogil:
    ctypedef struct mx_window_axis:
        int64_t size, positions, kernel, stride, dilate, before
        int64_t input_stride, addend_stride, result_stride


cdef inline int64_t stride_of(Desc desc, int axis) noexcept:
    """In elements."""
    return desc.layout.strides[axis] // desc.layout.itemsize if desc.layout.shape[axis] > 1 else 0


cdef inline bint channels_adjoin(Desc desc) noexcept:
    if desc.is_blocked or desc.is_opaque:
        return False
    for axis in range(desc.layout.ndim):
        if desc.layout.strides[axis] < 0 or desc.layout.strides[axis] % desc.layout.itemsize:
            return False
    return desc.layout.shape[1] == 1 or stride_of(desc, 1) == 1


cdef inline int describe(mx_window_axis *axes, int count, tuple windows, Desc source,
                         Desc result, Desc addend) except -1:
    """The batch, then the spatial axes, of which the outer ones may be absent."""
    cdef mx_window_axis *axis
    cdef int spatial = len(windows), number
    if addend is None:
        addend = result
    for desc in source, result, addend:
        if not channels_adjoin(desc) or (<Desc>desc).layout.ndim != 2 + spatial:
            raise SystemError(f"cannot slide {windows} over {desc}")
    if addend.shape != result.shape or source.shape[0] != result.shape[0] or spatial >= count:
        raise SystemError(f"cannot make {result} from {source} and {addend}")
    for number in range(count):
        axes[number] = mx_window_axis(1, 1, 1, 1, 1, 0, 0, 0, 0)
    for number in range(2 + spatial):
        if number == 1:
            continue
        axis = &axes[number and count - spatial + number - 2]
        if number:
            axis.kernel, axis.stride, axis.dilate, axis.before = windows[number - 2][:4]
        axis.size, axis.positions = source.layout.shape[number], result.layout.shape[number]
        axis.input_stride = stride_of(source, number)
        axis.addend_stride = stride_of(addend, number)
        axis.result_stride = stride_of(result, number)
    return 0
