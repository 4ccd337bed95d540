"""Normalisation of each sample over its last axes, or over groups of its channels."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._ir import dtypes
from .._ir.composite import Composite
from .._ir.guards import mismatch, violated
from .._ir.op import Spec, Tensor
from .._native.errors import ShapeError
from .arguments import along, axis_of, require_axes
from .broadcast import broadcast_shape
from .instance_norm import instance_norm


@dataclass(frozen=True)
class LayerNorm(Composite):
    """Takes `x`, and then perhaps `gamma` and `beta`, which broadcast to it."""

    name = "layer_norm"
    weights = (1, 2)

    axis: int = -1
    eps: float = 1e-5

    def infer(self, x: Spec, *vectors: Spec) -> Spec:
        axis_of(x.shape, self.axis)
        for name, vector in zip(("gamma", "beta"), vectors):
            if mismatch(broadcast_shape(x.shape, vector.shape), x.shape):
                raise ShapeError(f"{name} of shape {vector.shape} does not fit shape {x.shape}")
        return Spec(x.shape, dtypes.quotient(dtypes.real(x, *vectors)))

    def terms(self, x: Spec, *vectors: Spec) -> int:
        return 8

    def population(self, x: Spec, *vectors: Spec) -> int:
        return math.prod(x.shape[self.axis :])

    def statistics(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The mean, and the inverse of the deviation."""
        axes = tuple(range(axis_of(x.shape, self.axis), x.ndim))
        mean = x.mean(axes, keepdims=True)
        return mean, 1 / np.sqrt(np.square(x - mean).mean(axes, keepdims=True) + self.eps)

    def decompose(self, x: Tensor, gamma: Tensor = None, beta: Tensor = None) -> Tensor:
        mean, inverse = self.statistics(x)
        y = (x - mean) * inverse
        y = y if gamma is None else y * gamma
        return y if beta is None else y + beta


@dataclass(frozen=True)
class GroupNorm(Composite):
    """`gamma` and `beta` have an entry for each channel, or one for each group."""

    name = "group_norm"
    weights = (1, 2)

    groups: int
    eps: float = 1e-5

    def population(self, x: Spec, *vectors: Spec) -> int:
        return math.prod(x.shape[1:]) // self.groups

    def decompose(self, x: Tensor, gamma: Tensor, beta: Tensor) -> Any:
        require_axes("x", x, 2, "at least batch and channels")
        if self.groups < 1 or violated(x.shape[1] % self.groups):
            raise ShapeError(f"groups={self.groups} must divide the channels of shape {x.shape}")
        rows = x.reshape(x.shape[0], self.groups, self.population(x))
        if gamma.size == self.groups:
            return instance_norm(rows, gamma, beta, eps=self.eps).reshape(x.shape)
        ones, zeros = np.ones(self.groups, x.dtype), np.zeros(self.groups, x.dtype)
        y = instance_norm(rows, ones, zeros, eps=self.eps).reshape(x.shape)
        return y * gamma.reshape(along(1, x.ndim)) + beta.reshape(along(1, x.ndim))
