"""Frees a graph from the sizes that it was traced at, by tracing it at many others.

Tracing only infers shapes, so it is cheap at any size. A template is fitted to some traces, and is
believed once it has foretold further ones. Those that it gets wrong join the next fit.
"""

import math
import random
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeAlias

import numpy as np

from .._ir.fields import find
from .._ir.graph import Pass
from .._ir.op import DType, Spec
from .._ir.symbol import Symbol, lift, placeholder, spec_of
from .._native.errors import Error, ShapeError
from .._runtime.network import Network, Port
from .merging import Mismatch, agree, merge, outline
from .sizes import Integer, Size
from .template import Constant, Recording, Template, record

Signature: TypeAlias = Mapping[Port, Spec]
Place: TypeAlias = tuple[int, int]
"""An input's position, and one of its axes."""
_Point: TypeAlias = tuple[tuple[int, ...], ...]
"""The shape of each input."""

_LARGE = 4096
_MODEST_ELEMENTS = 2**21
_DRAWS = 8
_ROUNDS = 6
_LONGEST_SWEEP = 256


class Outline(NamedTuple):
    """A Spec in which each size that varies is a Size."""

    shape: tuple[Integer, ...]
    dtype: DType


class General(NamedTuple):
    """A template that holds at every size of the inputs' free axes."""

    template: Template
    results: list[list[Outline]]
    """Those of each step. An axis that always equals one of an input is given as that one."""


class _DynamicDimension(NamedTuple):
    """Axes that vary together, each by its own multiple of an offset."""

    units: dict[Place, int]
    offsets: list[int]
    """Some that the graph is known to take."""


class Prober:
    """Traces a network at shapes near those of `signature`, at which it must work."""

    def __init__(self, network: Network, signature: Signature, finish: Pass = tuple) -> None:
        self._network, self._signature, self._finish = network, signature, finish
        self._base: _Point = tuple(spec.shape for spec in signature.values())
        self._constants: dict[Constant, Constant] = {}
        self._record(self._base)  # a function's first trace is special: it names the parameters
        self.recording = self._record(self._base)
        self._traces: dict[_Point, Recording | None] = {self._base: self.recording}
        self._most_elements = math.inf

    def generalize(
        self,
        required: Collection[Place] = (),
        optional: Collection[Place] = (),
        known: Iterable[Signature] = (),
        require: Callable[[General], object] = id,
    ) -> General:
        """Frees every `required` axis or raises, and as many `optional` ones as it can.

        `known` are more signatures to hold for. `require` may refuse a result by raising Mismatch.
        """
        for other in known:
            kinds = [
                [(p, s.ndim, p.accepts(s.dtype)) for p, s in each.items()]
                for each in (other, self._signature)
            ]
            if kinds[0] == kinds[1]:
                point = tuple(spec.shape for spec in other.values())
                self._traces[point] = self._traces.get(point) or self._record(point)
        try:
            return self._greatest(required, [*required, *optional], require)
        finally:
            self._record(self._base)  # a function's outputs are those of its latest trace

    def _greatest(
        self,
        required: Collection[Place],
        places: Sequence[Place],
        require: Callable[[General], object],
    ) -> General:
        freedoms: list[_DynamicDimension] = []
        for place in places:
            if not any(place in freedom.units for freedom in freedoms):
                try:
                    freedoms.append(self._explore(place, places))
                except Mismatch as misfit:
                    self._refuse_if_required([place], required, misfit)

        def attempt(chosen: list[_DynamicDimension]) -> General:
            require(general := self._fit(chosen))
            return general

        with suppress(Mismatch):
            return attempt(freedoms)
        kept: list[_DynamicDimension] = []
        best = attempt(kept)
        for freedom in freedoms:
            try:
                best = attempt([*kept, freedom])
                kept.append(freedom)
            except Mismatch as misfit:
                self._refuse_if_required(freedom.units, required, misfit)
        return best

    def _refuse_if_required(
        self, places: Iterable[Place], required: Collection[Place], misfit: Mismatch
    ) -> None:
        for position, axis in (place for place in places if place in required):
            name = list(self._signature)[position].name
            raise ShapeError(
                f"axis {axis} of input {name!r} cannot be free: {misfit}. Give it a size in "
                f"shapes, such as {self._base[position][axis]}"
            ) from None

    def _explore(self, place: Place, places: Sequence[Place]) -> _DynamicDimension:
        """Varies an axis alone, or else with its like in other inputs, or with its equals."""
        sizes = {(n, axis): self._base[n][axis] for n, axis in places}
        if not sizes[place]:
            raise Mismatch("it is empty")
        alike = [other for other in places if other[1] == place[1]]
        equal = [other for other in places if sizes[other] == sizes[place]]
        expected = outline(self.recording)
        for group in ([place], [other for other in alike if other in equal], alike, equal):
            size = math.gcd(*(sizes[other] for other in group))
            freedom = _DynamicDimension({other: sizes[other] // size for other in group}, [0])
            near = {1 - size, 2 - size, -(size // 2), -1, 1, 2, 3, 8, 32, 64, 256, 2 * size}
            for offset in (size, *sorted(near - {0, size}), -(-_LARGE // size) * size):
                if size + offset < 1:
                    continue
                point = self._moved([(freedom, offset)])
                if (recording := self._probe(point)) is None:
                    if offset == size and self._probe(self._moved([(freedom, 2 * size)])) is None:
                        break
                elif outline(recording) != expected:
                    raise Mismatch(f"the graph has other operators for shapes {list(point)}")
                elif offset < _LARGE:
                    freedom.offsets.append(offset)
            else:
                return freedom
        raise Mismatch("the graph does not take it at twice or three times the size")

    def _fit(self, freedoms: list[_DynamicDimension]) -> General:
        free = {place for freedom in freedoms for place in freedom.units}
        for point in self._draws(freedoms, 0):
            self._probe(point)
        for attempt in range(1, _ROUNDS):
            template = merge(list(self._within(free).values()), len(self._base))
            for point in (*self._draws(freedoms, attempt), *self._sweeps(freedoms, template)):
                self._probe(point)
            replays = []
            for point, recording in self._within(free).items():
                if (specs := self._replay(template, point, recording)) is None:
                    break
                replays.append(specs)
            else:
                return General(template, _outlines(replays, len(self._base)))
        raise Mismatch(f"the graph is built in another way for shapes {list(point)}")

    def _draws(self, freedoms: list[_DynamicDimension], attempt: int) -> Iterator[_Point]:
        """Moves all the axes at once. Every other time, like axes of the inputs move alike."""
        for draw in range(_DRAWS):
            moves = []
            for freedom in freedoms:
                place = next(iter(freedom.units))
                dice = random.Random(f"{attempt} {draw} {place[1] if draw % 2 else place}")
                moves.append((freedom, dice.choice(freedom.offsets)))
            yield self._moved(moves)
        # Fresh sizes, of which a graph may well refuse some.
        dice = random.Random(attempt)
        for freedom in freedoms:
            yield self._moved([(freedom, dice.randrange(4, 200))])
            yield self._moved([(freedom, dice.randrange(2, 6) * max(freedom.offsets))])

    def _sweeps(self, freedoms: list[_DynamicDimension], template: Template) -> Iterator[_Point]:
        """Rounding may tell two rules apart at just one size in each stride of the graph."""
        sizes = list(find(Size, template.steps))
        if all(size.kind == "axis" and size.operands[0] < len(self._base) for size in sizes):
            return
        period = max(map(_period, sizes))
        for freedom in freedoms:
            for step in range(min(2 * self._stride(freedom) * period, _LONGEST_SWEEP)):
                yield self._moved([(freedom, step + 1)])

    def _stride(self, freedom: _DynamicDimension) -> int:
        """Roughly how far the axes must move for the slowest of the graph's sizes to change."""
        before, strides = _axis_sizes(self.recording), []
        for offset in freedom.offsets:
            after = _axis_sizes(self._traces[self._moved([(freedom, offset)])] or self.recording)
            if offset > 0 and len(after) == len(before):
                strides += [offset // abs(m - n) for n, m in zip(before, after) if m != n]
        return max(1, *strides) if strides else _LONGEST_SWEEP

    def _moved(self, moves: Iterable[tuple[_DynamicDimension, int]]) -> _Point:
        shapes = [list(shape) for shape in self._base]
        for freedom, offset in moves:
            for (position, axis), unit in freedom.units.items():
                shapes[position][axis] = self._base[position][axis] + unit * offset
        return tuple(map(tuple, shapes))

    def _within(self, free: Collection[Place]) -> dict[_Point, Recording]:
        """The traces so far in which only `free` axes have moved."""
        fixed = [
            (n, axis)
            for n, shape in enumerate(self._base)
            for axis in range(len(shape))
            if (n, axis) not in free
        ]
        return {
            point: recording
            for point, recording in self._traces.items()
            if recording and all(point[n][axis] == self._base[n][axis] for n, axis in fixed)
        }

    def _symbols(self, point: _Point) -> dict[str, Symbol]:
        return {
            port.name: placeholder(Spec(shape, port.accepts(spec.dtype)), port.name)
            for (port, spec), shape in zip(self._signature.items(), point)
        }

    def _record(self, point: _Point) -> Recording:
        inputs = self._symbols(point)
        outputs = self._finish(
            self._network.graph(dict(zip(self._signature, inputs.values()))).outputs
        )
        return record(outputs, inputs, self._network.params, self._constants)

    def _probe(self, point: _Point) -> Recording | None:
        """None where the graph refuses, which a user's function may do with any exception."""
        if point not in self._traces:
            self._traces[point] = None
            with suppress(Exception), np.errstate(all="ignore"):
                if _elements(point) <= self._most_elements:
                    self._traces[point] = recording = self._record(point)
                    if _constant_bytes(recording) > _constant_bytes(self.recording) + 2**16:
                        # It makes arrays that grow with the input, so tracing is not free.
                        self._most_elements = max(_MODEST_ELEMENTS, 8 * _elements(self._base))
        return self._traces[point]

    def _replay(
        self, template: Template, point: _Point, truth: Recording
    ) -> Sequence[Sequence[Spec]] | None:
        """The specs of each step's results, if the template gives the true graph."""
        if template == truth.template:
            return truth.specs
        inputs, params = self._symbols(point), self._network.params
        values = {name: lift(array, name) for name, array in params.items()} | inputs
        with suppress(Error, IndexError, ValueError):
            outputs, results = template.build(values, np.asarray)
            if agree(record(outputs, inputs, params), truth):
                return [list(map(spec_of, symbols)) for symbols in results]
        return None


def _axis_sizes(recording: Recording) -> list[int]:
    return [size for specs in recording.specs for spec in specs for size in spec.shape]


def _elements(point: _Point) -> int:
    return sum(map(math.prod, point))


def _constant_bytes(recording: Recording) -> int:
    whats = (step.what for step in recording.template.steps)
    return sum(what.values.nbytes for what in whats if isinstance(what, Constant))


def _period(size: object) -> int:
    """After how many steps of an axis the expression's roundings have all occurred."""
    if not isinstance(size, Size) or size.kind == "axis":
        return 1
    divisor = size.operands[1] if size.kind in ("divide", "remainder") else 1
    return int(divisor * max(map(_period, size.operands)))


def _outlines(replays: Sequence[Sequence[Sequence[Spec]]], input_count: int) -> list[list[Outline]]:
    given: dict[tuple[int, ...], Size] = {}

    def axis(trials: tuple[int, ...], step: int, *rest: int) -> Integer:
        if len(set(trials)) == 1:
            return trials[0]
        own = Size("axis", (step, *rest))
        return given.setdefault(trials, own) if step < input_count else given.get(trials, own)

    def result(step: int, output: int, specs: Sequence[Spec]) -> Outline:
        if len({(spec.ndim, spec.dtype) for spec in specs}) > 1:
            raise Mismatch("the number of axes or the type of a result depends on it")
        columns = enumerate(zip(*(spec.shape for spec in specs)))
        return Outline(tuple(axis(t, step, output, n) for n, t in columns), specs[0].dtype)

    return [
        [result(step, output, specs) for output, specs in enumerate(zip(*versions))]
        for step, versions in enumerate(zip(*replays))
    ]
