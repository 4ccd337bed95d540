"""Lowers a function once for each shape of piece, and runs it on every piece in one step."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from .._ir.op import Data, Shape
from .._ir.quantization import QuantParams
from .._native.array import phantom
from .._native.errors import Declined
from .._native.kernel import HostKernel
from .._native.layout import Desc, channels_last, packed
from .._native.pieces import Pieces
from . import memory
from .assembly import link
from .builder import Builder
from .steps import Block, Step, Value


class Part(NamedTuple):
    """Some images, and of those a stretch of one spatial axis."""

    images: range
    rows: range
    axis: int = 2
    advance: int = 0
    """How far the stretch moves each time that its piece is repeated."""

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
        return Part(range(1), range(self.advance, self.advance + 1), self.axis).of(desc)[1]


class Piece(NamedTuple):
    form: Hashable
    """Pieces of one form have parts of the same shapes, and run the same steps."""
    sources: Sequence[Part]
    result: Part
    repeats: int = 1


class _Program(NamedTuple):
    steps: list[Step]
    sources: list[Value]
    result: Value
    qparams: QuantParams | None


Lowering = Callable[[Piece, list[Value]], Value]


def piecewise(
    plan: Builder, sources: Sequence[Value], shape: Shape, pieces: Sequence[Piece], lower: Lowering
) -> Value:
    """The result of `shape`, of which `lower` computes one piece from its parts of `sources`."""
    stored, all_qparams = zip(*(_as_stored(plan, source) for source in sources))
    examples = {piece.form: piece for piece in pieces}
    programs = [
        _lower_piece(plan, piece, stored, all_qparams, shape, lower) for piece in examples.values()
    ]
    if len({program.qparams for program in programs}) > 1:
        raise Declined("the pieces' results differ in type")

    y = plan.new(channels_last(shape, programs[0].result.dtype))
    steps = [step for program in programs for step in program.steps]
    own = {v.block for step in steps for v in step.writes.values()}
    own.update(source.block for program in programs for source in program.sources)
    read = dict.fromkeys(v.block for step in steps for v in step.reads.values())
    shared = [Value(b, 0, packed((b.nbytes,), np.uint8)) for b in read if b not in own]
    forms = {form: number for number, form in enumerate(examples)}

    def rows(piece: Piece) -> Data:
        parts = [*zip(piece.sources, stored), (piece.result, y)]
        places = [(part.of(value.desc)[1], part.stride(value.desc)) for part, value in parts]
        starts, strides = zip(
            (forms[piece.form], 0), *places[:-1], *[(0, 0)] * len(shared), places[-1]
        )
        return np.asarray(starts + np.arange(piece.repeats)[:, None] * strides)

    kernels = dict.fromkeys(step.kernel.impl for step in steps if step.op == plan.task.op)
    kernel = Pieces(
        [link(p.steps, [*p.sources, *shared], {}, [p.result]) for p in programs],
        np.concatenate([rows(piece) for piece in pieces]),
        [value.desc.nbytes for value in (*stored, *shared, y)],
        plan.threads(),
        f"pieces:{'+'.join(kernels)}",
    )
    plan.add(kernel, [*stored, *shared], [y, plan.new(packed((kernel.scratch_bytes,), np.uint8))])
    return y if programs[0].qparams is None else plan.precision.dequantize(y, programs[0].qparams)


def _as_stored(plan: Builder, x: Value) -> tuple[Value, QuantParams | None]:
    known = plan.precision.source(x)
    value, qparams = known if known and known.qparams.is_uniform else (x, None)
    return plan.unblocked(value), qparams


def _lower_piece(
    plan: Builder,
    piece: Piece,
    stored: Sequence[Value],
    all_qparams: Sequence[QuantParams | None],
    shape: Shape,
    lower: Lowering,
) -> _Program:
    """Takes the piece's steps out of `plan`, but for the constant ones, which it folds as ever."""
    descs = [part.of(source.desc)[0] for part, source in zip(piece.sources, stored)]
    sources = [Value(Block(desc.nbytes, is_given=True), 0, desc) for desc in descs]
    first = len(plan.steps)
    with plan.in_a_piece():
        wide = [
            x if qparams is None else plan.precision.dequantize(x, qparams)
            for x, qparams in zip(sources, all_qparams)
        ]
        y, qparams = _as_stored(plan, lower(piece, wide))
        y = plan.convert(y, piece.result.of(channels_last(shape, y.dtype))[0])
    made = plan.steps[first:]
    plan.steps[first:] = [step for step in made if step.is_constant]
    steps = memory.live_steps([step for step in made if not step.is_constant], [y.block])
    is_own = y.desc.nbytes == y.block.nbytes
    if not is_own or any(isinstance(step.kernel, HostKernel) for step in steps):
        raise Declined("a piece does not run natively")
    return _Program(steps, sources, y, qparams)
