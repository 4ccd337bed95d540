"""Normalisation of each sample over its last axes, or over groups of its channels."""

import math
from typing import Any

import numpy as np

from .._ir import dtypes
from .._ir.composite import Composite
from .._ir.dispatch import apply, call
from .._ir.guards import mismatch, violated
from .._ir.immutable import immutable
from .._ir.op import Spec, Tensor
from .._native.errors import ShapeError
from .arguments import along, axis_of, integer, positive, require_axes
from .broadcast import Broadcast, broadcast_shape
from .instance_norm import instance_norm

__all__ = ["group_norm", "layer_norm", "rms_norm"]

_ONE = np.ones((), bool)
"""The `gamma` beside a lone `beta`. It leaves the result's type as it is."""


@immutable
class RowNorm(Composite):
    """Over `axis` and all after it. The inputs after `x` broadcast to it."""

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

    def mean(self, x: Tensor) -> Tensor:
        return x.mean(tuple(range(axis_of(x.shape, self.axis), x.ndim)), keepdims=True)

    def inverse_rms(self, x: Tensor) -> Tensor:
        return 1 / np.sqrt(self.mean(np.square(x)) + self.eps)


@immutable
class LayerNorm(RowNorm):
    """Takes `x`, and then perhaps `gamma` and `beta`."""

    name = "layer_norm"

    def statistics(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The mean, and the inverse of the deviation."""
        mean = self.mean(x)
        return mean, self.inverse_rms(x - mean)

    def decompose(self, x: Tensor, gamma: Tensor = None, beta: Tensor = None) -> Tensor:
        centred = x - self.mean(x)
        return _affine(centred * self.inverse_rms(centred), gamma, beta)


@immutable
class RmsNorm(RowNorm):
    """Takes `x`, and then perhaps `gamma`."""

    name = "rms_norm"

    def decompose(self, x: Tensor, gamma: Tensor = None) -> Tensor:
        return _affine(x * self.inverse_rms(x), gamma)


@immutable
class GroupNorm(Composite):
    """`gamma` and `beta` are optional, and have an entry for each channel or for each group."""

    name = "group_norm"
    weights = (1, 2)
    takes_epilogue = takes_addend = True

    groups: int
    eps: float = 1e-5

    def infer(self, x: Spec, *vectors: Spec) -> Spec:
        require_axes("x", x, 2, "at least batch and channels")
        if self.groups < 1 or violated(x.shape[1] % self.groups):
            raise ShapeError(f"groups={self.groups} must divide the channels of shape {x.shape}")
        for name, vector in zip(("gamma", "beta"), vectors):
            if vector.shape not in ((), (self.groups,)) and mismatch(vector.shape, x.shape[1:2]):
                raise ShapeError(
                    f"{name} has shape {vector.shape}, expected one for each channel of {x.shape}"
                )
        return Spec(x.shape, dtypes.inexact(dtypes.real(x, *vectors)))

    def terms(self, x: Spec, *vectors: Spec) -> int:
        return 8

    def population(self, x: Spec, *vectors: Spec) -> int:
        return math.prod(x.shape[1:]) // self.groups

    def decompose(self, x: Tensor, *vectors: Tensor) -> Any:
        x = x.astype(self.infer(*(each._spec for each in (x, *vectors))).dtype)
        rows = x.reshape(x.shape[0], self.groups, self.population(x))
        if [vector.shape for vector in vectors] == [(self.groups,)] * 2:
            return instance_norm(rows, *vectors, eps=self.eps).reshape(x.shape)
        ones, zeros = np.ones(self.groups, x.dtype), np.zeros(self.groups, x.dtype)
        y = instance_norm(rows, ones, zeros, eps=self.eps).reshape(x.shape)
        return _affine(y, *(self._by_channel(vector, x) for vector in vectors))

    def _by_channel(self, vector: Tensor, x: Tensor) -> Tensor:
        if vector.shape == (self.groups,) != x.shape[1:2]:
            vector = apply(Broadcast((self.groups, x.shape[1] // self.groups)), vector[:, None])
        return vector.reshape(along(1, x.ndim))


def _affine(y: Tensor, gamma: Tensor = None, beta: Tensor = None) -> Tensor:
    y = y if gamma is None else y * gamma
    return y if beta is None else y + beta


def _operands(x: Any, gamma: Any, beta: Any = None) -> tuple[Any, ...]:
    if beta is not None:
        return x, _ONE if gamma is None else gamma, beta
    return (x,) if gamma is None else (x, gamma)


def _parse(is_centred: bool, axis: object, eps: object) -> RowNorm:
    kind = LayerNorm if is_centred else RmsNorm
    return kind(integer("axis", axis), positive("eps", eps, or_zero=True))


def _parse_groups(groups: object, eps: object) -> GroupNorm:
    return GroupNorm(integer("groups", groups, 1), positive("eps", eps, or_zero=True))


def layer_norm(
    x: Any,
    gamma: Any = None,
    beta: Any = None,
    *,
    axis: int = -1,
    eps: float = 1e-5,
    out: Any = None,
    req: str = "write",
) -> Tensor:
    """`(x - mean) / sqrt(var + eps) * gamma + beta`, over `axis` and all the axes after it."""
    return call("layer_norm", _parse, _operands(x, gamma, beta), (True, axis, eps), out, req)


def rms_norm(
    x: Any,
    gamma: Any = None,
    *,
    axis: int = -1,
    eps: float = 1e-6,
    out: Any = None,
    req: str = "write",
) -> Tensor:
    """`x / sqrt(mean(x ** 2) + eps) * gamma`, over `axis` and all the axes after it."""
    return call("rms_norm", _parse, _operands(x, gamma), (False, axis, eps), out, req)


def group_norm(
    x: Any,
    groups: int,
    gamma: Any = None,
    beta: Any = None,
    *,
    eps: float = 1e-5,
    out: Any = None,
    req: str = "write",
) -> Tensor:
    """Normalises each group of channels of each sample, then scales and shifts each channel."""
    return call("group_norm", _parse_groups, _operands(x, gamma, beta), (groups, eps), out, req)
