"""Dropout: a seed that is drawn on every call, and a mask that follows from the seed alone."""

from typing import Any

import numpy as np

from .._ir import dtypes
from .._ir.compiling import is_compiling
from .._ir.dispatch import apply, call
from .._ir.immutable import immutable
from .._ir.op import Call, Data, Gradients, Op, Spec, Tensor
from .._ir.symbol import Symbol, trace
from .._native.errors import ParameterError
from .arguments import fraction

__all__ = ["dropout"]


@immutable
class Seed(Op):
    name = "seed"
    promotes = False
    is_pure = False

    rng: "np.random.Generator"

    def infer(self) -> Spec:
        return Spec((), np.dtype(np.int64))

    def reference(self) -> Data:
        return np.asarray(self.rng.integers(2**63))


@immutable
class Dropout(Op):
    """It takes an array and a seed."""

    name = "dropout"
    promotes = False

    rate: float

    @property
    def threshold(self) -> int:
        """An element is kept if its 32 random bits are at least this."""
        return round(self.rate * 2**32)

    @property
    def scale(self) -> float:
        return 1 / (1 - self.rate) if self.rate < 1 else 0.0

    def infer(self, x: Spec, seed: Spec) -> Spec:
        return Spec(x.shape, dtypes.inexact(dtypes.real(x)))

    def terms(self, x: Spec, seed: Spec) -> int:
        return 8

    def reference(self, x: Data, seed: Data) -> Data:
        bits = _split_mix(int(seed), x.size).reshape(x.shape) >> 32
        return np.where(bits >= self.threshold, x * self.scale, 0)

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        return [apply(self, dy, call.inputs[1]), None]


def _split_mix(seed: int, count: int) -> Data:
    """The first numbers of SplitMix64, each of which can be had without those before it."""
    z = np.arange(1, count + 1, dtype=np.uint64) * 0x9E3779B97F4A7C15 + seed
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9
    z = (z ^ z >> 27) * 0x94D049BB133111EB
    return z ^ z >> 31


def _parse(rate: object) -> Dropout:
    return Dropout(fraction("rate", rate))


def dropout(
    x: Any, rate: float, *, rng: "np.random.Generator", out: Any = None, req: str = "write"
) -> Tensor:
    """Zeroes each element with probability `rate`, and divides the others by `1 - rate`.

    Every call draws a new mask from `rng`, as does every call of a compiled function.
    """
    if not isinstance(rng, np.random.Generator):
        raise ParameterError(f"dropout: rng={rng!r:.60}, expected np.random.default_rng(...)")
    is_traced = isinstance(x, Symbol) or is_compiling.get()
    seed = trace(Seed(rng), [])[0] if is_traced else Seed(rng).reference()
    return call("dropout", _parse, (x, seed), (rate,), out, req)
