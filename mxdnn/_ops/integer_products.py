"""Matrix products and convolutions of bytes, whose zero points and scales are inputs."""

from typing import TypeAlias

import numpy as np

from .._ir.composite import Composite
from .._ir.dispatch import apply
from .._ir.guards import mismatch
from .._ir.immutable import immutable
from .._ir.op import FLOAT32, Data, Op, Shape, Spec, Tensor
from .._ir.quantization import BYTES, INT32
from .._native.errors import ParameterError, ShapeError
from .broadcast import broadcast_shape
from .convolution import Convolution
from .matmul import MatMul

Layer: TypeAlias = Convolution | MatMul


@immutable
class IntegerProduct(Op):
    """`layer(x - x_zero, weight - weight_zero)`, exactly. Each zero point broadcasts."""

    promotes = False

    layer: Layer

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.layer.name

    def infer(self, x: Spec, weight: Spec, x_zero: Spec, weight_zero: Spec) -> Spec:
        for q, zero in (x, x_zero), (weight, weight_zero):
            if q.dtype not in BYTES or zero.dtype != q.dtype:
                raise ParameterError(
                    f"an input has dtype {q.dtype} and its zero point {zero.dtype}, "
                    "expected both int8 or both uint8"
                )
            if mismatch(broadcast_shape(q.shape, zero.shape), q.shape):
                raise ShapeError(f"zero points of shape {zero.shape} do not fit shape {q.shape}")
        return Spec(self.layer.infer(x, weight).shape, INT32)

    def terms(self, x: Spec, weight: Spec, *others: Spec) -> int:
        return self.layer.terms(x, weight)

    def reference(self, x: Data, weight: Data, x_zero: Data, weight_zero: Data) -> Data:
        # Doubles hold these sums exactly, and NumPy multiplies them far faster than integers.
        sums = self.layer.reference(x.astype(float) - x_zero, weight.astype(float) - weight_zero)
        return np.asarray(sums).astype(np.int64).astype(INT32)


@immutable
class ScaledProduct(Composite):
    """An IntegerProduct in float32, times a scale and perhaps plus a bias. Both broadcast."""

    promotes = False
    takes_epilogue = True

    layer: Layer

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.layer.name

    def infer(self, *inputs: Spec) -> Spec:
        shape = IntegerProduct(self.layer).infer(*inputs[:4]).shape
        for each in inputs[4:]:
            shape = broadcast_shape(shape, each.shape)
        return Spec(shape, FLOAT32)

    def terms(self, x: Spec, weight: Spec, *others: Spec) -> int:
        return self.layer.terms(x, weight)

    def decompose(self, *inputs: Tensor) -> Tensor:
        scale, *bias = inputs[4:]
        y = apply(IntegerProduct(self.layer), *inputs[:4]).astype(FLOAT32) * scale
        return y + bias[0] if bias else y


def filter_axes(layer: Layer, weight: Shape) -> tuple[int, int]:
    """Where the filters are in the weights and in the result, counted from the end."""
    return (-len(weight), 1 - len(weight)) if isinstance(layer, Convolution) else (-1, -1)


def varies_only_along(axis: int, shape: Shape) -> bool:
    """`axis` is counted from the end."""
    return all(size == 1 for at, size in enumerate(shape, -len(shape)) if at != axis)


def has_narrow_groups(layer: Op, weight: Shape) -> bool:
    """Whether a matrix product for each group would leave most of a vector's lanes idle."""
    return isinstance(layer, Convolution) and layer.groups > 1 and weight[0] < 8 * layer.groups
