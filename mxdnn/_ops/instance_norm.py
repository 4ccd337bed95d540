"""Normalisation of each channel of each sample by its own statistics."""

import math
from typing import Any

import numpy as np

from .._ir import dtypes
from .._ir.dispatch import call
from .._ir.immutable import immutable
from .._ir.op import Call, Data, Gradients, Op, Spec, Tensor
from . import reduce
from .activation import activation
from .arguments import all_but, along, positive, require_axes, require_shape

__all__ = ["instance_norm"]


@immutable
class InstanceNorm(Op):
    name = "instance_norm"
    weights = (1, 2)
    takes_epilogue = takes_addend = True

    eps: float = 1e-5

    def infer(self, x: Spec, gamma: Spec, beta: Spec) -> Spec:
        require_axes("x", x, 3, "batch, channels and at least one spatial axis")
        for name, vector in (("gamma", gamma), ("beta", beta)):
            require_shape(name, vector, x.shape[1:2], f"one for each channel of shape {x.shape}")
        return Spec(x.shape, dtypes.inexact(dtypes.real(x, gamma, beta)))

    def terms(self, x: Spec, gamma: Spec, beta: Spec) -> int:
        return 8

    def population(self, x: Spec, *others: Spec) -> int:
        return math.prod(x.shape[2:])

    def reference(self, x: Data, gamma: Data, beta: Data) -> Data:
        spatial, channels = tuple(range(2, x.ndim)), along(1, x.ndim)
        scale = gamma.reshape(channels) / np.sqrt(x.var(spatial, keepdims=True) + self.eps)
        return np.asarray((x - x.mean(spatial, keepdims=True)) * scale + beta.reshape(channels))

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        x, gamma, _ = call.inputs

        def average(array: Tensor) -> Tensor:
            return reduce.mean(array, tuple(range(2, x.ndim)), keepdims=True)

        centred = x - average(x)
        deviation = activation(average(centred * centred) + self.eps, "sqrt")
        normal = centred / deviation
        weighted, others = dy * normal, all_but(1, x.ndim)
        scale = gamma.reshape(along(1, x.ndim)) / deviation
        dx = (dy - average(dy) - normal * average(weighted)) * scale
        return [dx, reduce.sum(weighted, others), reduce.sum(dy, others)]


def _parse(eps: object) -> InstanceNorm:
    return InstanceNorm(positive("eps", eps, or_zero=True))


def instance_norm(
    x: Any, gamma: Any, beta: Any, *, eps: float = 1e-5, out: Any = None, req: str = "write"
) -> Tensor:
    """Normalises each channel of each sample over its spatial axes, then scales and shifts it."""
    return call("instance_norm", _parse, (x, gamma, beta), (eps,), out, req)
