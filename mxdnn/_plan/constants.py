"""Constant folding. Packing a weight, folding a batch norm and making a table are all this."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple
from weakref import WeakValueDictionary

from .steps import Block, Step, Value


class Recipe:
    """Stands for a computation. Plans that compute the same get one, and share the result."""


class Folded(NamedTuple):
    """How a constant block is made from the plan's inputs."""

    block: Block
    steps: list[Step]
    sources: list[Block]
    recipe: Recipe


_recipes: WeakValueDictionary[Hashable, Recipe] = WeakValueDictionary()


def fold(steps: Sequence[Step]) -> tuple[list[Step], list[Folded]]:
    """The steps that must run on every call, and the constants that they read."""
    writers: dict[Block, list[int]] = {}
    running = []
    for position, step in enumerate(steps):
        if step.is_constant:
            for value in step.writes.values():
                writers.setdefault(value.block, []).append(position)
        else:
            running.append(step)
    read = dict.fromkeys(value.block for step in running for value in step.reads.values())
    return running, [_extract(block, steps, writers) for block in read if block in writers]


def _extract(block: Block, steps: Sequence[Step], writers: dict[Block, list[int]]) -> Folded:
    positions, pending = set[int](), [block]
    while pending:
        for position in writers.get(pending.pop(), ()):
            if position not in positions:
                positions.add(position)
                pending.extend(value.block for value in steps[position].reads.values())
    needed = [steps[position] for position in sorted(positions)]

    numbers = {block: 0}

    def anonymous(values: Iterable[Value]) -> Hashable:
        return tuple((numbers.setdefault(v.block, len(numbers)), v.offset, v.desc) for v in values)

    structure = tuple(
        (step.kernel.key, anonymous(step.reads.values()), anonymous(step.writes.values()))
        for step in needed
    )
    # The result is kept with the first source, in room that follows that source's size.
    sources = sorted((b for b in numbers if b.is_given), key=lambda b: -b.nbytes)
    return Folded(block, needed, sources, _recipes.setdefault(structure, Recipe()))
