"""Concatenation in place: a part lives in its slice of the result from the start."""

cimport cython
from libc.stdint cimport int64_t

from .csrc cimport mx_layout, mx_layout_normalize
from .layout cimport Desc, desc_of_layout
from .steps cimport Block, Step, Value

from .errors import Declined

cdef extern from "core/layout.h" nogil:
    bint mx_layout_is_nested(const mx_layout *)

cdef int64_t SHORTEST_RUN = 32  # bytes; kernels lose more on shorter ones than a copy costs


def write_into_slices(list steps, outputs):
    """Drops each step that `is_part`, if all that use its input can use its slice instead.

    That is sound because no step writes a block after one has read it, and none other writes the
    slice. A kernel that can take other strides has a method `restrided(reads, result)`.
    """
    cdef Step step
    cdef Value value
    cdef list parts = [position for position, step in enumerate(steps) if step.is_part]
    if not parts:
        return steps
    cdef set movable = {value.block for step in steps for value in step.writes.values()}
    cdef dict users = {}
    movable.difference_update(outputs)
    for position, step in enumerate(steps):
        for block in step.blocks():
            users.setdefault(block, set()).add(position)

    steps = steps.copy()
    for position in reversed(parts):  # so that a nested result has its place before its parts move
        step = steps[position]
        (value,) = step.reads.values()
        if value.block not in movable or not value.fills_block:
            continue
        try:
            move = Move(value, step.main_result())
            changed = {at: move.step(steps[at]) for at in users[value.block] if at != position}
        except Declined:
            continue
        movable.discard(step.main_result().block)  # as `users` does not know its new ones
        steps[position] = None
        for at, step in changed.items():
            steps[at] = step
    return [step for step in steps if step is not None]


@cython.final
cdef class Move:
    """Takes a block into a slice, where each `run` of its bytes starts `pitch` after the last."""

    cdef Block block
    cdef Value target
    cdef int64_t run, pitch

    def __init__(self, Value source not None, Value target not None):
        self.block, self.target = source.block, target
        self.run = self.pitch = source.block.nbytes
        if source.desc == target.desc:
            return
        for axis in source.desc.order:
            run, pitch = source.desc.layout.strides[axis], target.desc.layout.strides[axis]
            if source.desc.layout.shape[axis] > 1 and run != pitch:
                self.run, self.pitch = run, pitch
        if self.run < SHORTEST_RUN or self.value(source) != target:
            raise Declined("the slice does not lie in runs")

    cdef Value value(self, Value x):
        if x.block is not self.block:
            return x
        cdef int64_t start = x.offset, end = start % self.run + x.desc.layout.itemsize
        offset = self.target.offset + start // self.run * self.pitch + start % self.run
        if self.run == self.pitch:
            return Value(self.target.block, offset, x.desc)
        if x.desc.is_blocked or x.desc.is_opaque:
            raise Declined("the layout has no plain strides")
        cdef mx_layout layout = x.desc.layout
        for axis in range(layout.ndim):
            if layout.strides[axis] % self.run == 0:
                layout.strides[axis] = layout.strides[axis] // self.run * self.pitch
            else:
                end += (layout.shape[axis] - 1) * layout.strides[axis]
            if end > self.run or layout.strides[axis] < 0:
                raise Declined("an axis of the view goes from one run into another")
        mx_layout_normalize(&layout)
        return Value(self.target.block, offset, desc_of_layout(&layout, x.desc.dtype))

    cdef Step step(self, Step old):
        cdef Step step = old.renamed({})
        cdef Value x
        step.reads = {role: self.value(x) for role, x in old.reads.items()}
        step.writes = {role: self.value(x) for role, x in old.writes.items()}
        if self.run != self.pitch:
            if not hasattr(old.kernel, "restrided"):
                raise Declined(f"{old.kernel.impl} takes no other strides")
            step.kernel = old.kernel.restrided(
                [x.desc for x in step.reads.values()], step.main_result().desc)
            if len(step.writes) > 1:
                scratch = step.kernel.scratch
                step.writes[1] = Value(Block(scratch.nbytes), 0, scratch)
        return step


def joined(Value a not None, Value b not None, int axis):
    """One view of both, if `b` goes on where `a` ends along `axis`. Otherwise None."""
    cdef mx_layout layout = a.desc.layout
    if a.block is not b.block or a.dtype != b.dtype or layout.shape[axis] == 1:
        return None
    if a.desc.is_blocked or a.desc.is_opaque or b.desc.is_blocked or b.desc.is_opaque:
        return None
    if b.offset != a.offset + layout.shape[axis] * layout.strides[axis]:
        return None
    for each in range(layout.ndim):
        if b.desc.layout.shape[each] > 1 and b.desc.layout.strides[each] != layout.strides[each]:
            return None
    layout.shape[axis] += b.desc.layout.shape[axis]
    mx_layout_normalize(&layout)
    cdef Desc desc = desc_of_layout(&layout, a.desc.dtype)
    return Value(a.block, a.offset, desc) if mx_layout_is_nested(&layout) else None
