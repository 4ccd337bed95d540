"""Where a max pool found its maxima, and adding up blocks as an image."""

import math

import numpy as np

from .._ir import dtypes
from .._ir.guards import mismatch, violated
from .._ir.immutable import immutable
from .._ir.op import Call, Data, Gradients, Op, Shape, Spec, Tensor
from .._native.errors import ShapeError
from .pooling import Pooling
from .window import Axes, taps


@immutable
class MaxPoolIndices(Op):
    """Given a max pool's input and result, each first maximum's position in the flattened input."""

    name = "max_pool_indices"
    promotes = False

    pool: Pooling
    column_major: bool = False
    """Whether positions within a channel count along the first spatial axis first."""

    def infer(self, x: Spec, y: Spec) -> Spec:
        return Spec(y.shape, np.dtype(np.int64))

    def reference(self, x: Data, y: Data) -> Data:
        sizes, area = x.shape[2:], math.prod(x.shape[2:])
        cells = np.arange(area).reshape(sizes, order="F" if self.column_major else "C")
        found = np.full(y.shape, -1)
        for tap in reversed(list(taps(self.pool.geometry(x.shape)[0], sizes, y.shape[2:]))):
            values = x[tap.cells]
            is_maximum = (values == y[tap.windows]) | (values != values)
            np.copyto(found[tap.windows], cells[tap.cells], where=is_maximum)
        channels = np.arange(math.prod(x.shape[:2])).reshape(x.shape[:2] + (1,) * len(sizes))
        return np.where(found < 0, found, found + area * channels)

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        return [None, None]


@immutable
class Col2Im(Op):
    """Adds each column, which holds one block of every channel, to its place in an image."""

    name = "col2im"

    image: Shape
    axes: Axes

    @property
    def block(self) -> Shape:
        return tuple(axis.kernel for axis in self.axes)

    @property
    def positions(self) -> Shape:
        return tuple(axis.positions(size) for axis, size in zip(self.axes, self.image))

    def infer(self, x: Spec) -> Spec:
        cells, count = math.prod(self.block), math.prod(self.positions)
        if any(violated(n < 1) for n in self.positions):
            raise ShapeError(f"a block of {self.block} does not fit an image of {self.image}")
        if x.ndim != 3 or violated(x.shape[1] % cells) or mismatch(x.shape[2], count):
            raise ShapeError(
                f"x has shape {x.shape}, expected (batch, {cells} * channels, {count})"
            )
        return Spec((x.shape[0], x.shape[1] // cells, *self.image), dtypes.promoted(x))

    def reference(self, x: Data) -> Data:
        y = np.zeros(*self.infer(Spec(x.shape, x.dtype)))
        blocks = x.reshape(y.shape[:2] + self.block + self.positions)
        for tap in taps(self.axes, self.image, self.positions):
            y[tap.cells] += blocks[:, :, *tap.weight[1:]][tap.windows]
        return y
