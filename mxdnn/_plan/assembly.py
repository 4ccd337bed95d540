"""Turns a builder's steps into a Plan: prune, fold constants, work in place, place in memory."""

from collections.abc import Hashable, MutableMapping, Sequence

import numpy as np

from .._native import constants, liveness, slices
from .._native.layout import packed
from .._native.plan import Constant, Plan
from .steps import Block, Step, Value


def assemble(
    steps: list[Step],
    inputs: Sequence[Value],
    outputs: Sequence[Value],
    known: MutableMapping[Hashable, Constant],
    accumulates: bool = False,
    flushes_denormals: bool = False,
) -> Plan:
    """Each output has a block to itself, which is not constant and not an input.

    `known` has the constants of other plans on the same weights, and gets this one's.
    """
    running, folded = constants.fold(liveness.live_steps(steps, (v.block for v in outputs)))
    position = {value.block: index for index, value in enumerate(inputs)}
    kept = {}
    for block, its_steps, its_inputs, recipe in folded:
        sources = tuple(map(position.__getitem__, its_inputs))
        if (constant := known.get((recipe, sources))) is None:
            raw = Value(block, 0, packed((block.nbytes,), np.uint8))
            maker = link(its_steps, [inputs[index] for index in sources], {}, [raw])
            constant = known[recipe, sources] = Constant(recipe, sources, maker)
        kept[block] = constant
    return link(running, inputs, kept, outputs, accumulates, flushes_denormals)


def link(
    steps: list[Step],
    inputs: Sequence[Value],
    kept: dict[Block, Constant],
    outputs: Sequence[Value],
    accumulates: bool = False,
    flushes_denormals: bool = False,
) -> Plan:
    sources, results = [value.block for value in inputs], [value.block for value in outputs]
    steps = liveness.work_in_place(slices.write_into_slices(steps, results), results)
    slots = {block: slot for slot, block in enumerate([*sources, *kept, *results])}
    offsets, arena_bytes = liveness.place(steps, slots)
    return Plan(
        steps,
        slots,
        offsets,
        [value.desc for value in inputs],
        list(kept.values()),
        [value.desc for value in outputs],
        arena_bytes,
        liveness.overlap_rules(steps, sources, results[0] if results else None),
        accumulates,
        flushes_denormals,
    )
