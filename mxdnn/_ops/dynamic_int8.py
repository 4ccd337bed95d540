"""A fully connected layer in int8, whose data gets a scale for each row when it runs."""

import numpy as np

from .._ir.composite import Composite
from .._ir.dispatch import apply
from .._ir.immutable import immutable
from .._ir.op import FLOAT32, Spec, Tensor
from .._ir.quantization import UINT8, QuantParams
from . import reduce
from .activation import activation
from .arithmetic import maximum
from .integer_products import IntegerProduct
from .matmul import MatMul
from .quantize import Quantize

LEVELS, ZERO = 127, 128
SMALLEST_SCALE = 2.0**-120
"""LEVELS over it is still finite."""
MOST_DEPTH = 1 << 17
"""So many products still fit a sum of 32 bits."""
TO_BYTES = Quantize(QuantParams(UINT8, (1.0,), (ZERO,)))
"""Unsigned for the weights too, as ONNX Runtime's mixed products saturate without VNNI."""


def quantized_rows(x: Tensor) -> tuple[Tensor, Tensor]:
    """Bytes, and what LEVELS stands for in each row. That is NaN for one that is not finite."""
    largest = maximum(reduce.max(activation(x, "abs"), -1, keepdims=True), SMALLEST_SCALE)
    steps = x * (LEVELS / largest)
    total = reduce.sum(steps, -1, keepdims=True)  # other runtimes' maxima may skip a NaN
    return apply(TO_BYTES, steps), largest + (total - total)


@immutable
class DynamicInt8Product(Composite):
    """Takes floats, bytes of shape (in, out), and for each filter a scale and perhaps a bias."""

    name = "fully_connected"
    promotes = False
    takes_epilogue = takes_addend = True

    def infer(self, x: Spec, weight: Spec, *by_filter: Spec) -> Spec:
        return Spec(MatMul().infer(x, weight).shape, FLOAT32)

    def terms(self, x: Spec, weight: Spec, *by_filter: Spec) -> int:
        return weight.shape[0]

    def decompose(self, x: Tensor, weight: Tensor, scales: Tensor, *bias: Tensor) -> Tensor:
        (q, row_scales), zero = quantized_rows(x), np.array(ZERO, UINT8)
        sums = apply(IntegerProduct(MatMul()), q, weight, zero, zero)
        y = sums.astype(FLOAT32) * scales * row_scales
        return y + bias[0] if bias else y
