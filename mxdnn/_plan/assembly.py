"""Turns a builder's steps into a Plan: prune, fold constants, work in place, place in memory."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._native.kernel import Kernel
from .._native.layout import Desc, packed
from .._native.plan import OVERLAP_EXACTLY, OVERLAP_FREELY, OVERLAP_NEVER, Constant, Plan
from . import constants, memory
from .steps import Block, Step, Value

Operand = tuple[int, int, int, Desc]
"""Role, slot, offset and descriptor."""


class PlacedStep(NamedTuple):
    kernel: Kernel
    reads: list[Operand]
    writes: list[Operand]
    op: str
    nanoseconds: float
    threads: int
    node: str | None
    reason: str | None


def assemble(
    steps: Sequence[Step],
    inputs: Sequence[Value],
    outputs: Sequence[Value],
    accumulates: bool = False,
    flushes_denormals: bool = False,
) -> Plan:
    """Each output has a block to itself, which is not constant and not an input."""
    running, folded = constants.fold(memory.live_steps(steps, (v.block for v in outputs)))
    position = {value.block: index for index, value in enumerate(inputs)}
    kept = {}
    for constant in folded:
        sources = tuple(position[block] for block in constant.sources)
        raw = Value(constant.block, 0, packed((constant.block.nbytes,), np.uint8))
        maker = link(constant.steps, [inputs[index] for index in sources], {}, [raw])
        kept[constant.block] = Constant(constant.recipe, sources, maker)
    return link(running, inputs, kept, outputs, accumulates, flushes_denormals)


def link(
    steps: Sequence[Step],
    inputs: Sequence[Value],
    kept: dict[Block, Constant],
    outputs: Sequence[Value],
    accumulates: bool = False,
    flushes_denormals: bool = False,
) -> Plan:
    results = [value.block for value in outputs]
    made = {value.block for step in steps for value in step.writes.values()}
    steps = memory.work_in_place(steps, set(results), made)
    slots = {
        block: slot for slot, block in enumerate([*(v.block for v in inputs), *kept, *results])
    }
    offsets, arena_bytes = memory.place(steps, slots)

    def operands(values: dict[int, Value]) -> list[Operand]:
        return [
            (role, slots.get(block, len(slots)), offsets.get(block, 0) + offset, desc)
            for role, (block, offset, desc) in values.items()
        ]

    placed = [
        PlacedStep(
            step.kernel,
            operands(step.reads),
            operands(step.writes),
            step.op,
            step.nanoseconds,
            step.threads,
            step.node,
            step.reason,
        )
        for step in steps
    ]
    return Plan(
        placed,
        [value.desc for value in inputs],
        list(kept.values()),
        [value.desc for value in outputs],
        arena_bytes,
        _overlap_rules(steps, inputs, results[0] if results else None),
        accumulates,
        flushes_denormals,
    )


def _overlap_rules(steps: Sequence[Step], inputs: Sequence[Value], out: Block | None) -> list[int]:
    """How far each input may share memory with the first output, and still be read intact."""
    writes = (
        n for n, step in enumerate(steps) if any(v.block is out for v in step.writes.values())
    )
    first_write, last_use = next(writes, len(steps)), memory.last_uses(steps)

    def rule(block: Block) -> int:
        last_read = last_use.get(block, -1)
        if last_read < first_write:
            return OVERLAP_FREELY
        step = steps[last_read]
        exact = last_read == first_write and step.result.block is out and step.may_overwrite(block)
        return OVERLAP_EXACTLY if exact and step.result.offset == 0 else OVERLAP_NEVER

    return [rule(value.block) for value in inputs]
