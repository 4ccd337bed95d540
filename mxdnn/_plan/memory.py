"""Liveness: dropping dead steps, working in place, and laying blocks out in one arena."""

from bisect import bisect_left, insort
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from .steps import Block, Step, Value

ALIGNMENT = 64


def live_steps(steps: Sequence[Step], wanted: Iterable[Block]) -> list[Step]:
    """The steps that have effects, or that lead to a `wanted` block."""
    needed, kept = set(wanted), []
    for step in reversed(steps):
        if step.has_effects or any(value.block in needed for value in step.writes.values()):
            needed.update(value.block for value in step.reads.values())
            kept.append(step)
    return kept[::-1]


def last_uses(steps: Sequence[Step]) -> dict[Block, int]:
    return {block: position for position, step in enumerate(steps) for block in step.blocks()}


def work_in_place(
    steps: Sequence[Step], outputs: Collection[Block], made: Collection[Block]
) -> list[Step]:
    """Lets a step overwrite an input that the plan `made` and that nothing needs afterwards.

    This is the only place where memory is shared, and so the only proof that a fused sum, which
    starts as a copy of its addend, may skip the copy.
    """
    last_use, seen = last_uses(steps), set[Block]()
    heirs: dict[Block, Block] = {}
    kept = []
    for position, step in enumerate(steps):
        donors = (
            value.block
            for value in step.reads.values()
            if value.block in made
            and value.block not in outputs
            and last_use[value.block] == position
            and value.fills_block
            and step.may_overwrite(value.block)
        )
        donor = next(donors, None) if step.in_place else None
        if donor is not None and step.result.fills_block and step.result.block not in seen:
            heirs[donor] = step.result.block
            if step.is_copy:
                seen.update(step.blocks())
                continue
        seen.update(step.blocks())
        kept.append(step)

    for donor in reversed(heirs):
        heirs[donor] = heirs.get(heirs[donor], heirs[donor])

    def inherited(values: dict[int, Value]) -> dict[int, Value]:
        return {
            role: value._replace(block=heirs[value.block]) if value.block in heirs else value
            for role, value in values.items()
        }

    return [
        replace(step, reads=inherited(step.reads), writes=inherited(step.writes))
        if any(block in heirs for block in step.blocks())
        else step
        for step in kept
    ]


class _Arena:
    """Best fit among the gaps, growing at the end only where none is large enough."""

    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[tuple[int, int]] = []  # (start, end), sorted

    def take(self, nbytes: int) -> int:
        fitting = [gap for gap in self._gaps if gap[1] - gap[0] >= nbytes]
        if fitting:
            start, end = min(fitting, key=lambda gap: gap[1] - gap[0])
            self._gaps.remove((start, end))
            if start + nbytes < end:
                insort(self._gaps, (start + nbytes, end))
            return start
        ends_in_gap = self._gaps and self._gaps[-1][1] == self.size
        start = self._gaps.pop()[0] if ends_in_gap else self.size
        self.size = start + nbytes
        return start

    def give(self, start: int, nbytes: int) -> None:
        end, index = start + nbytes, bisect_left(self._gaps, (start, start))
        if index < len(self._gaps) and self._gaps[index][0] == end:
            end = self._gaps.pop(index)[1]
        if index and self._gaps[index - 1][1] == start:
            index -= 1
            start = self._gaps.pop(index)[0]
        self._gaps.insert(index, (start, end))


def place(steps: Sequence[Step], elsewhere: Collection[Block]) -> tuple[dict[Block, int], int]:
    """An offset for every block that is not `elsewhere`, and the size of the arena."""
    last_use, arena = last_uses(steps), _Arena()
    offsets: dict[Block, int] = {}
    for position, step in enumerate(steps):
        blocks = [block for block in dict.fromkeys(step.blocks()) if block not in elsewhere]
        for block in blocks:
            if block not in offsets:
                offsets[block] = arena.take(_padded(block))
        for block in blocks:
            if last_use[block] == position:
                arena.give(offsets[block], _padded(block))
    return offsets, arena.size


def _padded(block: Block) -> int:
    return -(-max(block.nbytes, 1) // ALIGNMENT) * ALIGNMENT
