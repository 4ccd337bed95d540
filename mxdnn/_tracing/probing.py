"""Frees a function's graph from the sizes that it was traced at, by tracing it at many others.

Tracing only infers shapes, so it is cheap at any size. A template is fitted to some traces, and is
believed once it has predicted further ones. Those that it gets wrong join the next fit.
"""

import math
import random
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeAlias

import numpy as np

from .._ir.dim import Dim, dim
from .._ir.fields import find
from .._ir.graph import Graph
from .._ir.op import Spec
from .._ir.symbol import Symbol, lift, placeholder
from .._native.errors import Error, ShapeError
from .._runtime.network import Network, Port
from .general import General, Shapes
from .merging import Mismatch, agree, merge, outline
from .sizes import Size
from .template import Recording, Template, TemplateConstant, record

Signature: TypeAlias = Mapping[Port, Spec]
Place: TypeAlias = tuple[int, int]
"""An input's position, and one of its axes."""

_LARGE = 4096
_MODEST_ELEMENTS = 2**21
_DRAWS = 8
_ROUNDS = 6
_LONGEST_SWEEP = 256


class _DynamicDimension(NamedTuple):
    """Axes that vary together, each by its own multiple of an offset."""

    units: dict[Place, int]
    offsets: list[int]
    """Some that the graph is known to take."""


class Prober:
    """Traces a function at shapes near those of `signature`, at which it must work."""

    def __init__(
        self, network: Network, signature: Signature, finish: Callable[[Graph], Graph] | None = None
    ) -> None:
        self._network, self._signature, self._finish = network, signature, finish
        self._base: Shapes = tuple(spec.shape for spec in signature.values())
        self._constants: dict[TemplateConstant, TemplateConstant] = {}
        self._record(self._base)  # a function's first trace is special: it names the parameters
        self.recording = self._record(self._base)
        self._traces: dict[Shapes, Recording | None] = {self._base: self.recording}
        self._most_elements = math.inf

    def generalize(
        self,
        required: Collection[Place] = (),
        optional: Collection[Place] = (),
        known: Iterable[Signature] = (),
    ) -> General:
        """Frees every `required` axis or raises, and as many `optional` ones as it can.

        `known` are more signatures to hold for.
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
            return self._greatest(required, [*required, *optional])
        finally:
            self._record(self._base)  # a function's outputs are those of its latest trace

    def _greatest(self, required: Collection[Place], places: Sequence[Place]) -> General:
        dimensions: list[_DynamicDimension] = []
        for place in places:
            if not any(place in dimension.units for dimension in dimensions):
                try:
                    dimensions.append(self._explore(place, places))
                except Mismatch as mismatch:
                    self._refuse_if_required([place], required, mismatch)
        with suppress(Mismatch):
            return self._fit(dimensions)
        kept: list[_DynamicDimension] = []
        best = self._fit(kept)
        for dimension in dimensions:
            try:
                best = self._fit([*kept, dimension])
                kept.append(dimension)
            except Mismatch as mismatch:
                self._refuse_if_required(dimension.units, required, mismatch)
        return best

    def _refuse_if_required(
        self, places: Iterable[Place], required: Collection[Place], mismatch: Mismatch
    ) -> None:
        for position, axis in (place for place in places if place in required):
            port = list(self._signature)[position]
            raise cannot_be_free(port, axis, self._base[position][axis], str(mismatch)) from None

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
            dimension = _DynamicDimension({other: sizes[other] // size for other in group}, [0])
            near = {1 - size, 2 - size, -(size // 2), -1, 1, 2, 3, 8, 32, 64, 256, 2 * size}
            for offset in (size, *sorted(near - {0, size}), -(-_LARGE // size) * size):
                if size + offset < 1:
                    continue
                point = self._moved([(dimension, offset)])
                if (recording := self._probe(point)) is None:
                    if offset == size and self._probe(self._moved([(dimension, 2 * size)])) is None:
                        break
                elif outline(recording) != expected:
                    raise Mismatch(f"the graph has other operators for shapes {list(point)}")
                elif offset < _LARGE:
                    dimension.offsets.append(offset)
            else:
                return dimension
        raise Mismatch("the graph does not take it at twice or three times the size")

    def _fit(self, dimensions: list[_DynamicDimension]) -> General:
        free = {place for dimension in dimensions for place in dimension.units}
        for point in self._draws(dimensions, 0):
            self._probe(point)
        for attempt in range(1, _ROUNDS):
            template = merge(list(self._within(free).values()), len(self._base))
            for point in (*self._draws(dimensions, attempt), *self._sweeps(dimensions, template)):
                self._probe(point)
            traces = self._within(free)
            for point, recording in traces.items():
                if not self._predicts(template, point, recording):
                    break
            else:
                return self._general(template, list(traces))
        raise Mismatch(f"the graph is built in another way for shapes {list(point)}")

    def _general(self, template: Template, points: list[Shapes]) -> General:
        named: dict[tuple[int, ...], int] = {}
        inputs = {}
        for (port, spec), shapes in zip(self._signature.items(), zip(*points)):
            shape = tuple(
                named.setdefault(sizes, dim(port.size_name(a))) if len(set(sizes)) > 1 else sizes[0]
                for a, sizes in enumerate(zip(*shapes))
            )
            inputs[port] = Spec(shape, port.accepts(spec.dtype))
        return General(template, self._network.params, inputs, points)

    def _draws(self, dimensions: list[_DynamicDimension], attempt: int) -> Iterator[Shapes]:
        """Moves all the axes at once. Every other time, like axes of the inputs move alike."""
        for draw in range(_DRAWS):
            moves = []
            for dimension in dimensions:
                place = next(iter(dimension.units))
                dice = random.Random(f"{attempt} {draw} {place[1] if draw % 2 else place}")
                moves.append((dimension, dice.choice(dimension.offsets)))
            yield self._moved(moves)
        # Fresh sizes, of which a graph may well refuse some.
        dice = random.Random(attempt)
        for dimension in dimensions:
            yield self._moved([(dimension, dice.randrange(4, 200))])
            yield self._moved([(dimension, dice.randrange(2, 6) * max(dimension.offsets))])

    def _sweeps(self, dimensions: list[_DynamicDimension], template: Template) -> Iterator[Shapes]:
        """Rounding may tell two rules apart at just one size in each stride of the graph."""
        sizes = list(find(Size, template.steps))
        if all(size.kind == "axis" and size.operands[0] < len(self._base) for size in sizes):
            return
        period = max(map(_period, sizes))
        for dimension in dimensions:
            for step in range(min(2 * self._stride(dimension) * period, _LONGEST_SWEEP)):
                yield self._moved([(dimension, step + 1)])

    def _stride(self, dimension: _DynamicDimension) -> int:
        """Roughly how far the axes must move for the slowest of the graph's sizes to change."""
        before, strides = _axis_sizes(self.recording), []
        for offset in dimension.offsets:
            after = _axis_sizes(self._traces[self._moved([(dimension, offset)])] or self.recording)
            if offset > 0 and len(after) == len(before):
                strides += [offset // abs(m - n) for n, m in zip(before, after) if m != n]
        return max(1, *strides) if strides else _LONGEST_SWEEP

    def _moved(self, moves: Iterable[tuple[_DynamicDimension, int]]) -> Shapes:
        shapes = [list(shape) for shape in self._base]
        for dimension, offset in moves:
            for (position, axis), unit in dimension.units.items():
                shapes[position][axis] = self._base[position][axis] + unit * offset
        return tuple(map(tuple, shapes))

    def _within(self, free: Collection[Place]) -> dict[Shapes, Recording]:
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

    def _symbols(self, point: Shapes) -> dict[str, Symbol]:
        return {
            port.name: placeholder(Spec(shape, port.accepts(spec.dtype)), port.name)
            for (port, spec), shape in zip(self._signature.items(), point)
        }

    def _record(self, point: Shapes) -> Recording:
        inputs = self._symbols(point)
        graph = self._network.graph(dict(zip(self._signature, inputs.values())))
        outputs = (self._finish(graph) if self._finish else graph).outputs
        return record(outputs, inputs, self._network.params, self._constants)

    def _probe(self, point: Shapes) -> Recording | None:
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

    def _predicts(self, template: Template, point: Shapes, truth: Recording) -> bool:
        if template == truth.template:
            return True
        inputs, params = self._symbols(point), self._network.params
        values = {name: lift(array, name) for name, array in params.items()} | inputs
        with suppress(Error, IndexError, ValueError):
            return agree(record(template.build(values, np.asarray).outputs, inputs, params), truth)
        return False


def cannot_be_free(port: Port, axis: int, size: int | None, reason: str) -> ShapeError:
    return ShapeError(
        f"axis {axis} of input {port.name!r} cannot be free: {reason}. Give it a size in shapes, "
        f"such as {size}"
    )


def _axis_sizes(recording: Recording) -> list[int]:
    return [
        size
        for specs in recording.specs
        for spec in specs
        for size in spec.shape
        if type(size) is not Dim
    ]


def _elements(point: Shapes) -> int:
    return sum(map(math.prod, point))


def _constant_bytes(recording: Recording) -> int:
    whats = (step.what for step in recording.template.steps)
    return sum(what.values.nbytes for what in whats if isinstance(what, TemplateConstant))


def _period(size: object) -> int:
    """After how many steps of an axis the expression's roundings have all occurred."""
    if not isinstance(size, Size) or size.kind == "axis":
        return 1
    divisor = size.operands[1] if size.kind in ("divide", "remainder") else 1
    return int(divisor * max(map(_period, size.operands)))
