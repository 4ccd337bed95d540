"""Lowers a function once for each shape of tile, and runs it on every tile in one step."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from .._ir.op import Data, Shape
from .._ir.quantization import QuantParams
from .._native.array import phantom
from .._native.errors import Declined
from .._native.kernel import HostKernel
from .._native.layout import Desc, channels_last, packed
from .._native.liveness import live_steps
from .._native.tiles import TileLoop
from .assembly import link
from .builder import Builder
from .steps import Block, Step, Value


class Region(NamedTuple):
    """Some images, and of those a stretch of one spatial axis."""

    images: range
    rows: range
    axis: int = 2
    advance: int = 0
    """How far the stretch moves each time that its tile is repeated."""

    def of(self, desc: Desc) -> tuple[Desc, int]:
        """Its descriptor and offset within an unblocked array."""
        index = [self.images, *map(range, desc.shape[1:])]
        index[self.axis] = self.rows
        view = phantom(desc)._index(index)
        assert view._desc is not None
        return view._desc, view._offset

    def stride(self, desc: Desc) -> int:
        """`advance` in bytes."""
        if not self.advance:
            return 0
        return Region(range(1), range(self.advance, self.advance + 1), self.axis).of(desc)[1]


class TileTask(NamedTuple):
    form: Hashable
    """Tiles of one form have regions of the same shapes, and run the same steps."""
    sources: Sequence[Region]
    result: Region
    repeats: int = 1


class _TileProgram(NamedTuple):
    steps: list[Step]
    sources: list[Value]
    result: Value
    qparams: QuantParams | None


Lowering = Callable[[TileTask, list[Value]], Value]


def lower_tiled(
    plan: Builder,
    sources: Sequence[Value],
    shape: Shape,
    tiles: Sequence[TileTask],
    lower: Lowering,
) -> Value:
    """The result of `shape`, of which `lower` computes one tile from its regions of `sources`."""
    stored, all_qparams = zip(*(_as_stored(plan, source) for source in sources))
    examples = {tile.form: tile for tile in tiles}
    programs = [
        _lower_tile(plan, tile, stored, all_qparams, shape, lower) for tile in examples.values()
    ]
    if len({program.qparams for program in programs}) > 1:
        raise Declined("the tiles' results differ in type")

    y = plan.new(channels_last(shape, programs[0].result.dtype))
    steps = [step for program in programs for step in program.steps]
    own = {v.block for step in steps for v in step.writes.values()}
    own.update(source.block for program in programs for source in program.sources)
    read = dict.fromkeys(v.block for step in steps for v in step.reads.values())
    shared = [Value(b, 0, packed((b.nbytes,), np.uint8)) for b in read if b not in own]
    forms = {form: number for number, form in enumerate(examples)}

    def rows(tile: TileTask) -> Data:
        regions = [*zip(tile.sources, stored), (tile.result, y)]
        places = [
            (region.of(value.desc)[1], region.stride(value.desc)) for region, value in regions
        ]
        starts, strides = zip(
            (forms[tile.form], 0), *places[:-1], *[(0, 0)] * len(shared), places[-1]
        )
        return np.asarray(starts + np.arange(tile.repeats)[:, None] * strides)

    kernels = dict.fromkeys(step.kernel.impl for step in steps if step.op == plan.task.op)
    kernel = TileLoop(
        [link(p.steps, [*p.sources, *shared], {}, [p.result]) for p in programs],
        np.concatenate([rows(tile) for tile in tiles]),
        [value.desc.nbytes for value in (*stored, *shared, y)],
        plan.threads(),
        f"tiles:{'+'.join(kernels)}",
    )
    plan.add(kernel, [*stored, *shared], [y, plan.new(packed((kernel.scratch_bytes,), np.uint8))])
    return y if programs[0].qparams is None else plan.precision.dequantize(y, programs[0].qparams)


def _as_stored(plan: Builder, x: Value) -> tuple[Value, QuantParams | None]:
    known = plan.precision.source(x)
    value, qparams = known if known and known.qparams.is_uniform else (x, None)
    return plan.unblocked(value), qparams


def _lower_tile(
    plan: Builder,
    tile: TileTask,
    stored: Sequence[Value],
    all_qparams: Sequence[QuantParams | None],
    shape: Shape,
    lower: Lowering,
) -> _TileProgram:
    """Takes the tile's steps out of `plan`, but for the constant ones, which it folds as ever."""
    descs = [region.of(source.desc)[0] for region, source in zip(tile.sources, stored)]
    sources = [Value(Block(desc.nbytes, is_input=True), 0, desc) for desc in descs]
    first = len(plan.steps)
    with plan.in_a_tile():
        dequantized = [
            x if qparams is None else plan.precision.dequantize(x, qparams)
            for x, qparams in zip(sources, all_qparams)
        ]
        y, qparams = _as_stored(plan, lower(tile, dequantized))
        y = plan.convert(y, tile.result.of(channels_last(shape, y.dtype))[0])
    made = plan.steps[first:]
    plan.steps[first:] = [step for step in made if step.is_constant]
    steps = live_steps([step for step in made if not step.is_constant], [y.block])
    is_own = y.desc.nbytes == y.block.nbytes
    if not is_own or any(isinstance(step.kernel, HostKernel) for step in steps):
        raise Declined("a tile does not run natively")
    return _TileProgram(steps, sources, y, qparams)
