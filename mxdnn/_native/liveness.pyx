"""Liveness: dropping dead steps, working in place, and laying blocks out in one arena."""

cimport cython

from .steps cimport Block, Step, Value

from bisect import bisect_left

from .plan import OVERLAP_EXACTLY, OVERLAP_FREELY, OVERLAP_NEVER

cdef int ALIGNMENT = 64


def live_steps(list steps, wanted):
    """The steps that have effects, or that lead to a `wanted` block."""
    cdef set needed = set(wanted)
    cdef list kept = []
    cdef Step step
    cdef Value value
    for step in reversed(steps):
        if step.has_effects or writes_any(step, needed):
            for value in step.reads.values():
                needed.add(value.block)
            kept.append(step)
    return kept[::-1]


cdef bint writes_any(Step step, set blocks) except -1:
    cdef Value value
    for value in step.writes.values():
        if value.block in blocks:
            return True
    return False


cdef dict last_uses(list steps):
    cdef Step step
    return {block: position for position, step in enumerate(steps) for block in step.blocks()}


def work_in_place(list steps, outputs):
    """Lets a step overwrite an input that the plan made and that nothing needs afterwards.

    This is the only place where memory is shared, and so the only proof that a fused sum, which
    starts as a copy of its addend, may skip the copy.
    """
    cdef Step step
    cdef Value value, result
    cdef set made = {value.block for step in steps for value in step.writes.values()}
    cdef set spare = made.difference(outputs)
    cdef dict last_use = last_uses(steps), heirs = {}
    cdef set seen = set()
    cdef list kept = []
    for position, step in enumerate(steps):
        donor, result = None, step.main_result()
        if step.in_place and result.fills_block and result.block not in seen:
            for value in step.reads.values():
                is_spent = value.block in spare and last_use[value.block] == position
                if is_spent and value.fills_block and step.may_overwrite(value.block):
                    donor = value.block
                    heirs[donor] = result.block
                    break
        seen.update(step.blocks())
        if donor is None or not step.is_copy:
            kept.append(step)

    for donor in reversed(heirs):
        heirs[donor] = heirs.get(heirs[donor], heirs[donor])
    donors = heirs.keys()
    return [step if donors.isdisjoint(step.blocks()) else step.renamed(heirs) for step in kept]


@cython.final
cdef class Arena:
    """Best fit among the gaps, growing at the end only where none is large enough."""

    cdef object size
    cdef list gaps  # (start, end), sorted

    def __init__(self):
        self.size, self.gaps = 0, []

    cdef object take(self, nbytes):
        best = least = None
        for index, (start, end) in enumerate(self.gaps):
            if end - start >= nbytes and (best is None or end - start < least):
                best, least = index, end - start
        if best is not None:
            start, end = self.gaps.pop(best)
            if start + nbytes < end:
                self.gaps.insert(best, (start + nbytes, end))
            return start
        ends_in_gap = self.gaps and self.gaps[-1][1] == self.size
        start = self.gaps.pop()[0] if ends_in_gap else self.size
        self.size = start + nbytes
        return start

    cdef int give(self, start, nbytes) except -1:
        end, index = start + nbytes, bisect_left(self.gaps, (start, start))
        if index < len(self.gaps) and self.gaps[index][0] == end:
            end = self.gaps.pop(index)[1]
        if index and self.gaps[index - 1][1] == start:
            index -= 1
            start = self.gaps.pop(index)[0]
        self.gaps.insert(index, (start, end))
        return 0


def place(list steps, dict elsewhere):
    """An offset for every block that is not `elsewhere`, and the size of the arena."""
    cdef dict last_use = last_uses(steps), offsets = {}
    cdef Arena arena = Arena()
    cdef Step step
    for position, step in enumerate(steps):
        blocks = {block: None for block in step.blocks() if block not in elsewhere}
        for block in blocks:
            if block not in offsets:
                offsets[block] = arena.take(padded(block))
        for block in blocks:
            if last_use[block] == position:
                arena.give(offsets[block], padded(block))
    return offsets, arena.size


cdef object padded(Block block):
    return -(-max(block.nbytes, 1) // ALIGNMENT) * ALIGNMENT


def overlap_rules(list steps, inputs, Block out):
    """How far each input block may share memory with `out`, and still be read intact."""
    cdef dict last_use = last_uses(steps)
    cdef Py_ssize_t first_write = 0, last_read
    cdef set outs = {out}
    cdef list rules = []
    cdef Step step
    while first_write < len(steps) and not writes_any(steps[first_write], outs):
        first_write += 1
    for block in inputs:
        last_read = last_use.get(block, -1)
        if last_read < first_write:
            rules.append(OVERLAP_FREELY)
            continue
        step = steps[last_read]
        result = step.main_result()
        is_exact = last_read == first_write and result.block is out and result.offset == 0
        rules.append(OVERLAP_EXACTLY if is_exact and step.may_overwrite(block) else OVERLAP_NEVER)
    return rules
