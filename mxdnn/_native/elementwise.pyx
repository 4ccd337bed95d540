"""The programs of csrc/kernels/elementwise/elementwise.h, and the kernel that runs one."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int64_t

from .csrc cimport mx_layout, mx_routine
from .kernel cimport Kernel
from .layout cimport Desc

from .cpu_info import CPU
from .errors import Declined

cdef extern from "core/layout.h" nogil:
    int64_t mx_layout_block(const mx_layout *, int)

cdef extern from "kernels/elementwise/elementwise.h" nogil:
    enum:
        MX_MOST_OPERANDS, MX_MOST_REGISTERS, MX_MOST_INSTRUCTIONS

    ctypedef struct mx_instruction:
        void *function
        int sources[3]
        int target
        float alpha, beta

    ctypedef struct mx_elementwise_program:
        int variant, input_count, register_count, instruction_count
        int itemsizes[MX_MOST_REGISTERS]
        mx_instruction instructions[MX_MOST_INSTRUCTIONS]

    ctypedef struct mx_loop:
        int64_t size
        int64_t strides[MX_MOST_OPERANDS]

    ctypedef struct mx_elementwise:
        const mx_elementwise_program *program
        int loop_count
        mx_loop *loops

    void *mx_find_function(const char *, int)
    void mx_elementwise_prepare(mx_elementwise *)
    int mx_elementwise_routine(const void *, char **, int)

MOST_INPUTS = MX_MOST_OPERANDS - 1
cdef int VARIANT = CPU.instructions


def has_function(str name):
    return mx_find_function(name.encode(), VARIANT) != NULL


@cython.final
cdef class ElementwiseProgram:
    """`dtypes` are the inputs' and then the result's. Further registers have `itemsizes`."""

    cdef mx_elementwise_program program
    cdef readonly tuple dtypes
    cdef bytes key

    def __init__(self, tuple dtypes, tuple itemsizes, tuple instructions):
        self.dtypes, self.key = dtypes, repr((dtypes, instructions)).encode()
        itemsizes = (*[dtype.itemsize for dtype in dtypes], *itemsizes)
        if (len(dtypes) > MX_MOST_OPERANDS or len(itemsizes) > MX_MOST_REGISTERS
                or len(instructions) > MX_MOST_INSTRUCTIONS):
            raise Declined("the element-wise program is too long")
        cdef mx_elementwise_program *program = &self.program
        program.variant, program.input_count = VARIANT, len(dtypes) - 1
        program.register_count, program.instruction_count = len(itemsizes), len(instructions)
        for register, itemsize in enumerate(itemsizes):
            program.itemsizes[register] = itemsize
        cdef mx_instruction *step = program.instructions
        for name, sources, target, parameters in instructions:
            step.function = mx_find_function(name.encode(), VARIANT)
            if step.function == NULL:
                raise SystemError(f"there is no element-wise function {name}")
            step.sources, step.target = (sources * 3)[:3], target
            step.alpha, step.beta = (*parameters, 0, 0)[:2]
            step += 1


cdef class ElementwiseRoutine(Kernel):
    """Broadcasts the sources to the target. Whichever of them are blocked have the same blocks."""

    cdef mx_elementwise op
    cdef ElementwiseProgram program

    def __init__(self, ElementwiseProgram program not None, sources, Desc target not None):
        cdef Desc operand, frame = target  # whose memory the loops follow
        cdef tuple operands = (*sources, target)
        if tuple([operand.dtype for operand in operands]) != program.dtypes or not target.nbytes:
            raise SystemError(f"a program for {program.dtypes} cannot run on {operands}")
        for operand in operands:
            if operand.is_blocked and operand.shape == target.shape and not frame.is_blocked:
                frame = operand
        if frame.has_padding and frame is not target:
            raise Declined(f"the padding of {frame} would be written to {target}")
        cdef tuple order = frame.order
        cdef int ndim = frame.layout.ndim
        self.op.loop_count = ndim + frame.layout.nblocks
        self.op.loops = <mx_loop *>PyMem_Calloc(max(self.op.loop_count, 2), sizeof(mx_loop))
        if self.op.loops == NULL:
            raise MemoryError
        for position, operand in enumerate(operands):
            if not can_follow(operand, frame):
                raise Declined(f"an element-wise program cannot read {operand} beside {frame}")
            set_strides(self.op.loops, position, &operand.layout, &frame.layout, order)
        for loop, axis in enumerate(order):
            self.op.loops[loop].size = -(-frame.shape[axis] // mx_layout_block(&frame.layout, axis))
        for block in range(frame.layout.nblocks):
            self.op.loops[ndim + block].size = frame.layout.block_sizes[block]

        self.program, self.op.program = program, &program.program
        mx_elementwise_prepare(&self.op)
        self.routine, self.parameters = <mx_routine>mx_elementwise_routine, &self.op
        self.impl, self.key = "mxdnn:elementwise", (program.key, operands)

    def __dealloc__(self):
        PyMem_Free(self.op.loops)

    def restrided(self, list reads, Desc result):
        return ElementwiseRoutine(self.program, reads, result)


cpdef bint can_follow(Desc operand, Desc frame) except -1:
    """Whether strides can walk `operand` in step with the memory of `frame`, padding included."""
    cdef int missing = frame.layout.ndim - operand.layout.ndim, axis
    cdef int64_t size, block
    if operand.is_opaque or frame.is_opaque or missing < 0:
        return False
    if operand.is_blocked and (missing or operand.blocks != frame.blocks):
        return False
    for axis in range(missing, frame.layout.ndim):
        size, block = operand.layout.shape[axis - missing], mx_layout_block(&frame.layout, axis)
        if size != frame.layout.shape[axis]:
            if size != 1 or (operand.is_blocked and block > 1):
                return False
        elif size > 1 and size % block and not operand.is_blocked:
            return False
    return True


cdef int set_strides(mx_loop *loops, int position, const mx_layout *operand, const mx_layout *frame,
                     tuple order) except -1:
    cdef int missing = frame.ndim - operand.ndim, loop, axis, block, inner
    cdef int64_t stride, within_blocks = operand.itemsize
    for loop, axis in enumerate(order):
        if axis >= missing and operand.shape[axis - missing] > 1:
            stride = operand.strides[axis - missing]
            loops[loop].strides[position] = (
                stride if operand.nblocks else stride * mx_layout_block(frame, axis))
    for block in reversed(range(frame.nblocks)):
        axis, loop = frame.block_axes[block], frame.ndim + block
        if operand.nblocks:
            loops[loop].strides[position] = within_blocks
            within_blocks *= frame.block_sizes[block]
        elif axis >= missing and operand.shape[axis - missing] > 1:
            stride = operand.strides[axis - missing]
            for inner in range(block + 1, frame.nblocks):
                stride *= frame.block_sizes[inner] if frame.block_axes[inner] == axis else 1
            loops[loop].strides[position] = stride
    return 0
