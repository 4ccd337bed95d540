"""What a plan is made of before it has any memory: steps that read and write virtual blocks.

None of these can be part of a cycle, so they spare the garbage collector thousands of visits.
"""

cimport cython

Spec = None  # the IR's, which lies above this package, so `_plan.steps` sets it


@cython.final
@cython.no_gc
cdef class Block:
    """A stretch of memory. Every step that writes it comes before any that only reads it.

    It `is_constant` if its contents follow from weights alone, so that they can be kept between
    calls, and `is_input` if the caller supplies it.
    """

    def __init__(self, nbytes, bint is_constant=False, bint is_input=False):
        self.nbytes, self.is_constant, self.is_input = nbytes, is_constant, is_input


@cython.final
@cython.no_gc
cdef class Value:
    """An array within a block. Immutable."""

    def __init__(self, Block block not None, offset, Desc desc not None):
        self.block, self.offset, self.desc = block, offset, desc

    def __hash__(self):
        return hash(self.block) ^ hash(self.offset) ^ hash(self.desc.key)

    def __eq__(self, other):
        if not isinstance(other, Value):
            return NotImplemented
        cdef Value that = other
        return self.block is that.block and self.offset == that.offset and self.desc == that.desc

    def _replace(self, *, Desc desc not None):
        return Value(self.block, self.offset, desc)

    @property
    def shape(self):
        return self.desc.shape

    @property
    def dtype(self):
        return self.desc.dtype

    @property
    def ndim(self):
        return len(self.desc.shape)

    @property
    def size(self):
        return self.desc.size

    @property
    def spec(self):
        return tuple.__new__(Spec, (self.desc.shape, self.desc.dtype))

    @property
    def is_constant(self):
        return self.block.is_constant

    @property
    def fills_block(self):
        return self.desc.is_dense and self.desc.nbytes == self.block.nbytes

    cdef Value renamed(self, dict blocks):
        """In the block that `blocks` maps its own to, if any."""
        cdef Value value = Value.__new__(Value)
        value.block = blocks.get(self.block, self.block)
        value.offset, value.desc = self.offset, self.desc
        return value


@cython.final
@cython.no_gc
cdef class Step:
    """One kernel with its operands, by role. The first of `writes` is its main result.

    `op` is empty for housekeeping, which profiles leave out. `in_place` has the roles of the reads
    that may be the very memory of the main result. A step that `is_copy` then has nothing to do.
    One that `is_part` copies its one input to a slice of a block, which no other step writes.
    """

    def __init__(self, Kernel kernel not None, dict reads not None, dict writes not None, str op,
                 double nanoseconds=0, int threads=1, node=None):
        self.kernel, self.reads, self.writes, self.op = kernel, reads, writes, op
        self.nanoseconds, self.threads, self.node, self.in_place = nanoseconds, threads, node, ()

    @property
    def is_constant(self):
        return self.runs_once()

    cdef Value main_result(self):
        for value in self.writes.values():
            return value

    cdef bint runs_once(self) except -1:
        return not self.has_effects and self.main_result().block.is_constant

    cdef list blocks(self):
        cdef Value value
        cdef list blocks = [value.block for value in self.reads.values()]
        for value in self.writes.values():
            blocks.append(value.block)
        return blocks

    cdef bint may_overwrite(self, Block block) except -1:
        """Whether the main result could take the place of `block`, for all this step cares."""
        cdef Value value
        cdef bint is_read = False
        for role, value in self.reads.items():
            if value.block is block:
                is_alike = value.offset == 0 and value.desc == self.main_result().desc
                if role not in self.in_place or not is_alike:
                    return False
                is_read = True
        return is_read

    cdef Step renamed(self, dict blocks):
        """A copy, whose operands lie in the blocks that `blocks` maps theirs to."""
        cdef Step step = Step.__new__(Step)
        cdef Value value
        cdef int role  # a dict with a `Role` for a key would be the garbage collector's to visit
        step.reads = {role: value.renamed(blocks) for role, value in self.reads.items()}
        step.writes = {role: value.renamed(blocks) for role, value in self.writes.items()}
        step.kernel, step.op, step.node, step.reason = self.kernel, self.op, self.node, self.reason
        step.nanoseconds, step.threads = self.nanoseconds, self.threads
        step.in_place, step.is_copy = self.in_place, self.is_copy
        step.is_part, step.has_effects = self.is_part, self.has_effects
        return step
