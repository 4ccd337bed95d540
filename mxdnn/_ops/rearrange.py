"""Operators that move elements about: padding, tiling, depth to space, and remapping in general."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._ir.composite import Composite
from .._ir.dispatch import apply, call
from .._ir.guards import violated
from .._ir.immutable import immutable
from .._ir.op import Call, Data, Gradients, Op, Shape, Spec, Tensor
from .._ir.quantization import QuantParams
from .._native.errors import ParameterError, ShapeError
from .._native.index_map import IndexMap, Linear, padded, tiled
from . import reduce
from .arguments import LARGEST, choice, has_empty_axis, integer, is_sequence, number

__all__ = ["depth_to_space", "pad"]

_PAD_MODES = "constant", "edge", "reflect", "symmetric", "wrap"


@immutable
class Reindex(Op):
    """An operator whose result takes, along each axis, positions of the same axis of its input."""

    promotes = False

    def index_maps(self, shape: Shape) -> list[IndexMap]:
        """For each axis, the input's position for each of the result's."""
        raise NotImplementedError

    @property
    def fill(self) -> float:
        return 0

    def keeps(self, qparams: QuantParams) -> bool:
        return self.fill == 0 and qparams.zero_points == (0,)

    def reference(self, x: Data) -> Data:
        maps = self.index_maps(x.shape)
        if not x.size:
            return np.full([len(index_map) for index_map in maps], self.fill, x.dtype)
        for axis, index_map in enumerate(maps):
            if not index_map.is_whole(x.shape[axis]):
                x = x.take(positions := index_map.positions(), axis)
                np.moveaxis(x, axis, 0)[positions < 0] = self.fill
        return x

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        return [apply(RemapGradient(self, call.inputs[0].shape), dy)]


@immutable
class RemapGradient(Op):
    name = "remap_gradient"

    forward: Reindex
    shape: Shape

    def infer(self, dy: Spec) -> Spec:
        return Spec(self.shape, dy.dtype)

    def reference(self, dy: Data) -> Data:
        for axis, (index_map, size) in enumerate(
            zip(self.forward.index_maps(self.shape), self.shape)
        ):
            if not index_map.is_whole(size):
                parts = np.moveaxis(dy, axis, 0)
                totals = np.zeros((size + 1, *parts.shape[1:]), dy.dtype)  # the last is for -1
                _add_by_runs(totals, index_map, parts)
                dy = np.moveaxis(totals[:-1], 0, axis)
        return dy


def _add_by_runs(totals: Data, index_map: IndexMap, parts: Data) -> None:
    """Padding is a few slices, which need no array of positions."""
    runs = [run for run in index_map.runs if isinstance(run, Linear) and run.divisor == 1]
    if len(runs) < len(index_map.runs) or index_map.length > 4 * sum(run.length for run in runs):
        add_at(totals, index_map.positions(), parts)
        return
    for run in itertools.islice(itertools.cycle(runs), 4 * len(runs)):
        part, parts = parts[: run.length], parts[run.length :]
        if run.step:
            totals[run.start :: run.step][: len(part)] += part
        else:
            totals[run.start] += part.sum(0)


def add_at(totals: Data, positions: Data, parts: Data) -> None:
    """`np.add.at`, which is quick only on vectors. This loops along or across, as is shorter."""
    if len(parts) ** 2 <= parts.size:
        for position, part in zip(positions, parts):
            totals[position] += part
    else:
        for lane in np.ndindex(parts.shape[1:]):
            np.add.at(totals[:, *lane], positions, parts[:, *lane])


@immutable
class Remap(Reindex):
    """Takes positions that a model lists. Those that follow from sizes have other operators."""

    name = "remap"

    positions: tuple[tuple[int, ...] | None, ...]
    """For each axis, or None to leave it as it is."""

    def index_maps(self, shape: Shape) -> list[IndexMap]:
        pairs = zip(self.positions, shape)
        return [IndexMap.of(range(size) if listed is None else listed) for listed, size in pairs]

    def infer(self, x: Spec) -> Spec:
        pairs = list(zip(self.positions, x.shape))
        fits = (not listed or not violated(max(listed) >= size) for listed, size in pairs)
        if len(self.positions) != x.ndim or not all(fits):
            raise ShapeError(f"the positions to take do not fit shape {x.shape}")
        return Spec(
            tuple(size if listed is None else len(listed) for listed, size in pairs), x.dtype
        )


@immutable
class Tile(Reindex):
    name = "tile"

    repeats: tuple[int, ...]
    """For each axis."""

    def index_maps(self, shape: Shape) -> list[IndexMap]:
        return list(map(tiled, shape, self.repeats))

    def infer(self, x: Spec) -> Spec:
        pairs = list(zip(x.shape, self.repeats))
        if len(self.repeats) != x.ndim or any(
            violated(k < 0) or violated((k > 1) * (n * k > LARGEST)) for n, k in pairs
        ):
            raise ShapeError(f"an input of shape {x.shape} cannot be repeated {self.repeats} times")
        return Spec(tuple(n * k for n, k in pairs), x.dtype)

    def keeps(self, qparams: QuantParams) -> bool:
        return True

    def reference(self, x: Data) -> Data:
        return np.tile(x, self.repeats)

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        for axis, (size, count) in enumerate(zip(call.inputs[0].shape, self.repeats)):
            if count != 1:
                copies = dy.reshape(*dy.shape[:axis], count, size, *dy.shape[axis + 1 :])
                dy = reduce.sum(copies, axis)
        return [dy]


@immutable
class Pad(Reindex):
    name = "pad"

    width: tuple[tuple[int, int], ...]
    """One pair for all axes, or one for each."""
    mode: str = "constant"
    """Or "edge", "reflect", "symmetric" or "wrap"."""
    value: float = 0.0

    @property
    def fill(self) -> float:
        return self.value

    def pairs(self, shape: Shape) -> tuple[tuple[int, int], ...]:
        if len(self.width) not in (1, len(shape)):
            raise ShapeError(
                f"width={self.width} has {len(self.width)} pairs, expected 1 or {len(shape)}: "
                f"one for each axis of x, whose shape is {shape}"
            )
        return self.width * len(shape) if len(self.width) == 1 else self.width

    def index_maps(self, shape: Shape) -> list[IndexMap]:
        return [padded(size, *pair, self.mode) for size, pair in zip(shape, self.pairs(shape))]

    def infer(self, x: Spec) -> Spec:
        pairs = self.pairs(x.shape)
        extended = tuple(size for size, pair in zip(x.shape, pairs) if pair != (0, 0))
        if self.mode != "constant" and has_empty_axis(extended):
            raise ShapeError(f"mode={self.mode!r} cannot extend an empty axis of shape {x.shape}")
        if (
            x.dtype.kind in "iu"
            and not np.iinfo(x.dtype).min <= self.value <= np.iinfo(x.dtype).max
        ):
            raise ParameterError(f"value={self.value} does not fit in dtype {x.dtype}")
        return Spec(tuple(size + sum(pair) for size, pair in zip(x.shape, pairs)), x.dtype)

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        if self.mode != "constant":
            return super().gradient(call, dy)
        shape = call.inputs[0].shape
        return [dy[tuple(slice(b, b + n) for n, (b, _) in zip(shape, self.pairs(shape)))]]


@immutable
class DepthToSpace(Op):
    name = "depth_to_space"
    promotes = False

    block: int
    mode: str = "DCR"

    def unfolded(self, shape: Shape) -> tuple[Shape, tuple[int, ...]]:
        """The input with its channels as three axes, and the order that the result has them in."""
        n, channels, h, w = shape
        block, depth = self.block, channels // self.block**2
        if self.mode == "DCR":
            return (n, block, block, depth, h, w), (0, 3, 4, 1, 5, 2)
        return (n, depth, block, block, h, w), (0, 1, 4, 2, 5, 3)

    def infer(self, x: Spec) -> Spec:
        if x.ndim != 4 or violated(x.shape[1] % self.block**2):
            raise ShapeError(
                f"x has shape {x.shape}, expected 4 axes and, for block={self.block}, "
                f"channels that are a multiple of {self.block**2}"
            )
        n, channels, h, w = x.shape
        return Spec((n, channels // self.block**2, h * self.block, w * self.block), x.dtype)

    def keeps(self, qparams: QuantParams) -> bool:
        return True

    def reference(self, x: Data) -> Data:
        shape, axes = self.unfolded(x.shape)
        return x.reshape(shape).transpose(axes).reshape(self.infer(Spec(x.shape, x.dtype)).shape)

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        shape, axes = self.unfolded(call.inputs[0].shape)
        parts = dy.reshape([shape[axis] for axis in axes]).transpose(np.argsort(axes))
        return [parts.reshape(call.inputs[0].shape)]


@immutable
class SpaceToDepth(Composite):
    name = "space_to_depth"
    promotes = False

    block: int
    mode: str = "DCR"

    def keeps(self, qparams: QuantParams) -> bool:
        return True

    def decompose(self, x: Tensor) -> Tensor:
        if self.block < 1 or x.ndim != 4 or any(violated(n % self.block) for n in x.shape[2:]):
            raise ShapeError(
                f"x has shape {x.shape}, expected an image of whole {self.block}-blocks"
            )
        (n, channels), (h, w) = x.shape[:2], (size // self.block for size in x.shape[2:])
        blocks = x.reshape(n, channels, h, self.block, w, self.block)
        order = (0, 3, 5, 1, 2, 4) if self.mode == "DCR" else (0, 1, 3, 5, 2, 4)
        return blocks.transpose(order).reshape(n, channels * self.block**2, h, w)


def _parse_pad(width: Any, mode: object, value: object) -> Pad:
    def pair(item: object) -> tuple[int, int]:
        sizes = item if is_sequence(item) else [item]
        if len(sizes) not in (1, 2):
            raise ParameterError(f"width={width!r}, expected (before, after) pairs, as in np.pad")
        before, after = (integer("width", sizes[end], 0, within=width) for end in (0, -1))
        return before, after

    nested = is_sequence(width) and any(map(is_sequence, width))
    pairs = tuple(map(pair, width)) if nested else (pair(width),)
    return Pad(pairs, choice("mode", mode, _PAD_MODES), _fill(value))


def _fill(value: object) -> float:
    if isinstance(value, float | np.floating) and np.isnan(value):
        return np.nan
    if isinstance(value, int | np.integer | np.bool_) and -(2**63) <= value < 2**64:
        return int(value)  # a float would lose the last digits of an int64
    return number("value", value, finite=False)


def _parse_depth_to_space(block: object, mode: object) -> DepthToSpace:
    return DepthToSpace(integer("block", block, 1), choice("mode", mode, ("DCR", "CRD")))


def pad(
    x: Any,
    width: int | Sequence[int] | Sequence[Sequence[int]],
    mode: str = "constant",
    value: float = 0.0,
    *,
    out: Any = None,
    req: str = "write",
) -> Tensor:
    """`np.pad` with the mode "constant", "edge", "reflect", "symmetric" or "wrap"."""
    return call("pad", _parse_pad, (x,), (width, mode, value), out, req)


def depth_to_space(
    x: Any, block: int, mode: str = "DCR", *, out: Any = None, req: str = "write"
) -> Tensor:
    """Turns each `block * block` channels into a square of pixels. "CRD" is PyTorch's order."""
    return call("depth_to_space", _parse_depth_to_space, (x,), (block, mode), out, req)
