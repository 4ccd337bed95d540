"""What a plan is made of before it has any memory: steps that read and write virtual blocks.

An operand is a `Value` of `_plan.steps`, which is the tuple (block, offset, descriptor).
"""

cimport cython

cdef object new_tuple = tuple.__new__


@cython.final
@cython.no_gc
cdef class Block:
    """A stretch of memory. Every step that writes it comes before any that only reads it.

    It `is_constant` if its contents follow from weights alone, so that they can be kept between
    calls, and `is_given` if the caller supplies it.
    """

    def __init__(self, nbytes, bint is_constant=False, bint is_given=False):
        self.nbytes, self.is_constant, self.is_given = nbytes, is_constant, is_given


@cython.final
cdef class Step:
    """One kernel with its operands, by role. The first of `writes` is its main result.

    `op` is empty for housekeeping, which profiles leave out. `in_place` has the roles of the reads
    that may be the very memory of the main result. A step that `is_copy` then has nothing to do.
    """

    def __init__(self, Kernel kernel not None, dict reads not None, dict writes not None, str op,
                 double nanoseconds=0, int threads=1, node=None):
        self.kernel, self.reads, self.writes, self.op = kernel, reads, writes, op
        self.nanoseconds, self.threads, self.node, self.in_place = nanoseconds, threads, node, ()

    @property
    def result(self):
        return self.main_result()

    @property
    def is_constant(self):
        return self.runs_once()

    cdef object main_result(self):
        for value in self.writes.values():
            return value

    cdef bint runs_once(self) except -1:
        return not self.has_effects and block_of(self.main_result()).is_constant

    cpdef list blocks(self):
        cdef list blocks = [value[0] for value in self.reads.values()]
        for value in self.writes.values():
            blocks.append(value[0])
        return blocks

    cpdef bint may_overwrite(self, Block block) except -1:
        """Whether the main result could take the place of `block`, for all this step cares."""
        cdef bint is_read = False
        for role, value in self.reads.items():
            if value[0] is block:
                if role not in self.in_place or value[1] or value[2] != self.main_result()[2]:
                    return False
                is_read = True
        return is_read

    cpdef Step renamed(self, dict blocks):
        """A copy, whose operands lie in the blocks that `blocks` maps theirs to."""
        cdef Step step = Step.__new__(Step)
        step.reads = {role: renamed(value, blocks) for role, value in self.reads.items()}
        step.writes = {role: renamed(value, blocks) for role, value in self.writes.items()}
        step.kernel, step.op, step.node, step.reason = self.kernel, self.op, self.node, self.reason
        step.nanoseconds, step.threads = self.nanoseconds, self.threads
        step.in_place, step.is_copy = self.in_place, self.is_copy
        step.has_effects = self.has_effects
        return step


cpdef renamed(value, dict blocks):
    """The value in the block that `blocks` maps its own to, if any."""
    block = blocks.get(value[0])
    return value if block is None else new_tuple(type(value), (block, value[1], value[2]))


def signature(values, dict numbers):
    """All that tells the values apart, but for which blocks they are: `numbers` counts those."""
    cdef Block block
    cdef list traits = []
    for value in values:
        block = block_of(value)
        number = numbers.setdefault(block, len(numbers))
        traits += number, block.nbytes, block.is_constant, block.is_given, value[1], value[2]
    return tuple(traits)
