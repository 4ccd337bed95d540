"""Batch normalisation, with stored statistics or the batch's own, and its gradient."""

import math
from typing import Any

import numpy as np

from .._ir import dtypes
from .._ir.dispatch import apply, call
from .._ir.immutable import immutable
from .._ir.op import Call, Data, Gradients, Op, Spec, Tensor
from .._native.dispatch import Traced, as_output
from .._native.errors import ParameterError
from .add_n import add_n
from .arguments import all_but, along, axis_of, flag, fraction, integer, positive, require_shape

__all__ = ["batch_norm"]

_VECTORS = ("gamma", "beta", "mean", "var")


@immutable
class BatchNorm(Op):
    """With stored statistics."""

    name = "batch_norm"
    weights = (1, 2, 3, 4)
    takes_epilogue = True

    eps: float = 1e-5
    axis: int = 1

    def infer(self, x: Spec, *vectors: Spec) -> Spec:
        channels = x.shape[axis_of(x.shape, self.axis)]
        reason = f"one for each entry of axis={self.axis} of x, whose shape is {x.shape}"
        for name, vector in zip(_VECTORS, vectors):
            require_shape(name, vector, (channels,), reason)
        return Spec(x.shape, dtypes.inexact(dtypes.real(x, *vectors)))

    def cells_per_channel(self, x: Spec) -> int:
        return math.prod(x.shape[axis] for axis in all_but(self.axis % x.ndim, x.ndim))

    def reference(self, x: Data, *vectors: Data) -> Data:
        gamma, beta, mean, var = (v.reshape(along(self.axis % x.ndim, x.ndim)) for v in vectors)
        return np.asarray((x - mean) * (gamma / np.sqrt(var + self.eps)) + beta)

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        x, gamma, _, mean, var = call.inputs
        return [*apply(BatchNormGradient(self, False), x, dy, gamma, mean, var), None, None]


@immutable
class BatchNormTraining(Op):
    """With the batch's statistics, which are its second and third results."""

    name = "batch_norm"

    norm: BatchNorm
    momentum: float = 0.9

    @property
    def output_count(self) -> int:
        return 3

    def infer(self, x: Spec, *vectors: Spec) -> tuple[Spec, ...]:
        y = self.norm.infer(x, *vectors)
        for name, vector in zip(_VECTORS[2:], vectors[2:]):
            if not dtypes.is_floating(vector.dtype):
                raise ParameterError(f"{name} has dtype {vector.dtype}, which cannot be updated")
        return y, *(Spec(vector.shape, y.dtype) for vector in vectors[2:])

    def population(self, x: Spec, *others: Spec) -> int:
        return self.norm.cells_per_channel(x)

    def reference(self, x: Data, gamma: Data, beta: Data, *stored: Data) -> tuple[Data, ...]:
        others = all_but(self.norm.axis % x.ndim, x.ndim)
        if not x.size:
            return x, *stored
        mean, var = (f(others, np.float64).astype(x.dtype) for f in (x.mean, x.var))
        return self.norm.reference(x, gamma, beta, mean, var), mean, var

    def gradient(self, call: Call, dy: Tensor, *_: Tensor) -> Gradients:
        x, gamma = call.inputs[:2]
        return [
            *apply(BatchNormGradient(self.norm, True), x, dy, gamma, *call.outputs[1:]),
            None,
            None,
        ]

    def updates(self, call: Call) -> dict[int, Tensor]:
        scales = self.momentum, 1 - self.momentum
        return {n + 2: add_n(call.inputs[n + 2], call.outputs[n], scales=scales) for n in (1, 2)}

    def for_inference(self) -> Op:
        return self.norm


@immutable
class BatchNormGradient(Op):
    """Of `x`, `gamma` and `beta`."""

    name = "batch_norm_gradient"

    norm: BatchNorm
    training: bool

    @property
    def output_count(self) -> int:
        return 3

    def infer(self, x: Spec, dy: Spec, gamma: Spec, *statistics: Spec) -> tuple[Spec, ...]:
        dtype = dtypes.promoted(x, dy, gamma)
        return Spec(x.shape, dtype), Spec(gamma.shape, dtype), Spec(gamma.shape, dtype)

    def population(self, x: Spec, *others: Spec) -> int:
        return self.norm.cells_per_channel(x)

    def reference(self, x: Data, dy: Data, *vectors: Data) -> tuple[Data, ...]:
        axis = self.norm.axis % x.ndim
        gamma, mean, var = (vector.reshape(along(axis, x.ndim)) for vector in vectors)
        inverse = 1 / np.sqrt(var + self.norm.eps)
        normal = (x - mean) * inverse
        dgamma, dbeta = (
            part.sum(all_but(axis, x.ndim), np.float64, keepdims=True).astype(x.dtype)
            for part in (dy * normal, dy)
        )
        if self.training:
            dy = dy - (dbeta + normal * dgamma) / (x.size // x.shape[axis])
        return dy * (gamma * inverse), dgamma.ravel(), dbeta.ravel()


def _parse(eps: object, momentum: object, training: object, axis: object) -> Op:
    norm = BatchNorm(positive("eps", eps, or_zero=True), integer("axis", axis))
    kept = fraction("momentum", momentum)
    return BatchNormTraining(norm, kept) if flag("training", training) else norm


def batch_norm(
    x: Any,
    gamma: Any,
    beta: Any,
    mean: Any,
    var: Any,
    *,
    eps: float = 1e-5,
    momentum: float = 0.9,
    training: bool = False,
    axis: int = 1,
    out: Any = None,
    req: str = "write",
) -> Tensor:
    """`(x - mean) / sqrt(var + eps) * gamma + beta` along `axis`.

    With `training` it uses the batch's mean and biased variance, and updates `mean` and `var` in
    place to `old * momentum + batch * (1 - momentum)`.
    """
    inputs, parameters = (x, gamma, beta, mean, var), (eps, momentum, training, axis)
    if training is False or not flag("batch_norm: training", training):
        return call("batch_norm", _parse, inputs, parameters, out, req)
    if any(isinstance(item, Traced) for item in inputs):  # the graph sees to the updates
        return call("batch_norm", _parse, inputs, parameters, out, req)[0]

    for name, stored in (("mean", mean), ("var", var)):
        try:
            as_output(stored, "add", ())
        except ParameterError:
            raise ParameterError(
                f"batch_norm: training=True updates {name}, which must be a writable array"
            ) from None
    outputs = call("batch_norm", _parse, inputs, parameters, out, req)
    if req == "null":
        return outputs
    for position, value in _parse(*parameters).updates(Call(inputs, outputs)).items():
        inputs[position][...] = value
    return outputs[0]
