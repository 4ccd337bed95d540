"""Which positions of an axis a remap takes, as rules whose size does not grow with the axis."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

FILL = -1
"""In the place of a position, it stands for the fill value."""

_FEW_RUNS = 8


class Coordinates(NamedTuple):
    """Where in the source each cell of a resized axis lies."""

    shift: float
    numerator: float
    denominator: float
    offset: float

    def of(self, length: int) -> NDArray[np.float64]:
        return (np.arange(length) + self.shift) * self.numerator / self.denominator + self.offset


class Linear(NamedTuple):
    """Cell i takes position `(start + i * step) // divisor`."""

    length: int
    start: int = 0
    step: int = 1
    divisor: int = 1
    is_sparse: bool = False
    """Whether cells are filled where the division leaves a remainder."""

    def positions(self) -> NDArray[np.int64]:
        cells = np.arange(self.length)
        cells *= self.step
        cells += self.start
        if self.is_sparse:
            cells[cells % self.divisor != 0] = FILL
        cells //= self.divisor
        return cells

    def fits(self, size: int) -> bool:
        ends = self.start, self.start + (self.length - 1) * self.step
        return self == filled(self.length) or all(0 <= end < size * self.divisor for end in ends)


class Rounded(NamedTuple):
    """Each cell takes its coordinate plus `bias`, rounded and then clamped to an axis of `size`."""

    length: int
    size: int
    coordinates: Coordinates
    bias: float
    rounds_up: bool

    def positions(self) -> NDArray[np.int64]:
        # In float32, like ONNX Runtime, for which 7 / 0.7 is exactly 10.
        biased = self.coordinates.of(self.length).astype(np.float32) + np.float32(self.bias)
        rounded = np.ceil(biased) if self.rounds_up else np.floor(biased)
        return np.asarray(np.clip(rounded.astype(np.int64), 0, self.size - 1))

    def fits(self, size: int) -> bool:
        return 0 < self.size == size


class Listed(NamedTuple):
    """Positions that follow no rule."""

    table: bytes
    """Of int64, which as bytes can be hashed."""

    @property
    def length(self) -> int:
        return len(self.positions())

    def positions(self) -> NDArray[np.int64]:
        return np.frombuffer(self.table, np.int64)

    def fits(self, size: int) -> bool:
        return bool(self.positions().max() < size)


Run: TypeAlias = Linear | Rounded | Listed


def filled(length: int) -> Linear:
    return Linear(length, FILL, 0)


@dataclass(frozen=True)
class IndexMap:
    """Runs that follow each other, and start again until there are `length` cells."""

    runs: tuple[Run, ...]
    length: int

    @classmethod
    def joined(cls, *runs: Run, length: int | None = None) -> Self:
        length = sum(run.length for run in runs) if length is None else length
        return cls(tuple(run for run in runs if run.length), length)

    @classmethod
    def of(cls, positions: "IndexMap | range | ArrayLike") -> "IndexMap":
        if isinstance(positions, IndexMap):
            return positions
        if isinstance(positions, range):
            return cls.joined(
                Linear(len(positions), positions.start, positions.step if len(positions) > 1 else 1)
            )
        table = np.maximum(np.asarray(positions, np.int64).ravel(), FILL)
        continues = np.diff(table) == (table[:-1] != FILL)
        starts = np.flatnonzero(~continues) + 1
        if len(starts) >= _FEW_RUNS or not table.size:
            return cls.joined(Listed(table.tobytes()))
        bounds = itertools.pairwise([0, *starts.tolist(), len(table)])
        return cls.joined(*(Linear(e - b, int(table[b]), int(table[b] != FILL)) for b, e in bounds))

    def __len__(self) -> int:
        return self.length

    def is_whole(self, size: int) -> bool:
        """Whether it leaves an axis of `size` as it is."""
        return self.length == size and (not size or self.runs == (Linear(size),))

    def positions(self) -> NDArray[np.int64]:
        period = np.concatenate([np.empty(0, np.int64), *(run.positions() for run in self.runs)])
        copies = -(-self.length // max(len(period), 1))
        return (np.tile(period, copies) if copies > 1 else period)[: self.length]


def tiled(size: int, repeats: int) -> IndexMap:
    if size == 1 < repeats:
        return IndexMap.joined(Linear(repeats, 0, 0))
    return IndexMap.joined(Linear(size), length=size * repeats)


def padded(size: int, before: int, after: int, mode: str = "constant") -> IndexMap:
    """As `np.pad` with "constant", "edge", "reflect", "symmetric" or "wrap"."""
    whole, length = Linear(size), before + size + after
    if mode == "constant" or length == size:
        return IndexMap.joined(filled(before), whole, filled(after))
    if mode == "edge" or size == 1:
        return IndexMap.joined(Linear(before, 0, 0), whole, Linear(after, size - 1, 0))
    mirrored = Linear(size - 2, size - 2, -1) if mode == "reflect" else Linear(size, size - 1, -1)
    period = [whole] if mode == "wrap" else [whole, mirrored]
    # The period is cut where the padding starts, and its front moved to the back.
    cut, front, back = -before % sum(run.length for run in period), [], []
    for run in period:
        part = min(cut, run.length)
        front.append(run._replace(length=part))
        back.append(run._replace(length=run.length - part, start=run.start + part * run.step))
        cut -= part
    return IndexMap.joined(*back, *front, length=length)


def scattered(size: int, places: range) -> IndexMap:
    """Position i goes to cell `places[i]` of `size`, and the other cells are filled."""
    if not places:
        return IndexMap.joined(filled(size))
    low, high = sorted((places[0], places[-1]))
    step = places.step if len(places) > 1 else 1
    start, direction = (0, 1) if step > 0 else (high - low, -1)
    run = Linear(high - low + 1, start, direction, abs(step), is_sparse=abs(step) > 1)
    return IndexMap.joined(filled(low), run, filled(size - 1 - high))
