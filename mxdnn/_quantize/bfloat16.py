"""The bfloat16 scheme, which needs no calibration."""

from collections.abc import Sequence

from .._ir.dim import opaque
from .._ir.node import Node
from .._ir.quantization import BFLOAT16_QPARAMS, QuantParams
from .._ir.symbol import Symbol, trace
from .._kernels import winograd_cost
from .._native.cpu_info import CPU
from .._ops.convolution import Convolution
from .._ops.quantize import Round
from .low_precision import head, lower_precision


class BFloat16:
    def takes(self, layer: Node) -> bool:
        """Without AMX, Winograd's method in float32 is often faster still, and more accurate."""
        op, (x, weight, *_) = head(layer), layer.inputs
        if not isinstance(op, Convolution) or op.groups > 1 or CPU.has_matrix_unit:
            return True
        axes, shape = op.geometry(x.shape, weight.shape)
        if not winograd_cost.applies(axes):
            return True
        # The graph serves all the sizes that give the same answer.
        return not opaque(_suits_winograd, weight.shape[1], *shape, within=(0, 1))

    def qparams(self, values: Sequence[Symbol]) -> QuantParams:
        return BFLOAT16_QPARAMS

    def rounded(self, x: Symbol, qparams: QuantParams) -> Symbol:
        return trace(Round(qparams), [x])[0]

    def weights(self, layers: Sequence[Node]) -> list[Symbol]:
        return [self.rounded(layer.inputs[1], BFLOAT16_QPARAMS) for layer in layers]


def _suits_winograd(channels: int, *shape: int) -> int:
    return bool(winograd_cost.for_floats(channels, shape, keeps_weights=True, rival_speed=1.6))


def in_bfloat16(outputs: Sequence[Symbol]) -> Sequence[Symbol]:
    return lower_precision(outputs, BFloat16()) if CPU.multiplies_bfloat16 else outputs
