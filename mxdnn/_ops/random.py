"""Random numbers, which are new on every call."""

import functools

import numpy as np

from .._ir.guards import violated
from .._ir.immutable import immutable
from .._ir.op import Call, Data, DType, Gradients, Op, Shape, Spec, Tensor
from .._native.errors import ParameterError, ShapeError
from .arguments import has_empty_axis

_default_seed: int | None = None


def set_default_seed(seed: int | None) -> None:
    """For the nodes that have no seed of their own, and have not drawn with one yet."""
    global _default_seed
    _default_seed = seed


@immutable
class RandomStream:
    """Where a node's numbers come from. The plans for all sizes draw from the one object."""

    seed: float | None = None
    owner: str = ""
    """Tells it from another node's with the same seed."""

    @property
    def generator(self) -> "np.random.Generator | np.random.RandomState":
        # Without a seed nothing is kept, so that forked workers do not repeat each other.
        is_seeded = self.seed is not None or _default_seed is not None
        return self._seeded if is_seeded else np.random.default_rng()

    @functools.cached_property
    def _seeded(self) -> "np.random.RandomState":
        """Unlike a Generator's, its numbers are the same in every release of NumPy."""
        if self.seed is not None:
            return np.random.RandomState(int(self.seed) % 2**32)
        return np.random.RandomState([(_default_seed or 0) % 2**32, *self.owner.encode()])


@immutable
class Random(Op):
    name = "random"
    promotes = False
    is_pure = False

    distribution: str
    """Either "uniform" or "normal"."""
    parameters: tuple[float, float]
    """The low and the high end, or the mean and the standard deviation."""
    shape: Shape
    dtype: DType
    stream: RandomStream

    def infer(self) -> Spec:
        if self.dtype.kind != "f":
            raise ParameterError(f"dtype={self.dtype}, expected a type of floats")
        if any(violated(size < 0) for size in self.shape):
            raise ShapeError(f"shape={self.shape}, expected sizes of at least 0")
        return Spec(self.shape, self.dtype)

    def reference(self) -> Data:
        generator = self.stream.generator
        if self.distribution == "normal":
            mean, deviation = self.parameters
            return np.asarray(mean + deviation * generator.standard_normal(self.shape), self.dtype)
        low, high = np.array(self.parameters, self.dtype)
        y = np.asarray(low + (high - low) * generator.random(self.shape), self.dtype)
        return np.where(y == high, np.nextafter(high, low), y)  # rounding can reach the open end


@immutable
class Multinomial(Op):
    """For each row of logits, `count` classes drawn with replacement."""

    name = "multinomial"
    promotes = False
    is_pure = False

    count: int
    dtype: DType
    stream: RandomStream

    def infer(self, logits: Spec) -> Spec:
        if logits.ndim != 2 or has_empty_axis(logits.shape[1:]):
            raise ShapeError(f"logits has shape {logits.shape}, expected (batch, classes)")
        return Spec((logits.shape[0], self.count), self.dtype)

    def reference(self, logits: Data) -> Data:
        with np.errstate(all="ignore"):
            bounds = np.exp(logits - logits.max(1, keepdims=True), dtype=np.float64).cumsum(1)
        draws = self.stream.generator.random((len(logits), self.count)) * bounds[:, -1:]
        classes = [np.searchsorted(row[:-1], each, "right") for row, each in zip(bounds, draws)]
        return np.array(classes, self.dtype).reshape(draws.shape)

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        return [None]
