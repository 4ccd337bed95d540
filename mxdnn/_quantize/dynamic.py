"""int8 with no calibration, for fully connected layers: each row's own values give its scale."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from .._ir.dispatch import apply
from .._ir.immutable import immutable
from .._ir.node import Node
from .._ir.op import Spec
from .._ir.symbol import Symbol, placeholder
from .._ir.walk import rewrite
from .._ops.dynamic_int8 import LEVELS, MOST_DEPTH, DynamicInt8Product, quantized_rows
from .._ops.matmul import FullyConnected
from .._ops.quantize import Dequantize, DequantizeBy
from .._ops.views import Transpose
from .._passes.fusion import unfuse
from .._passes.pipeline import fold
from .._runtime.guessing import workable
from .._runtime.network import Network, Port
from .int8 import aliases, require_layers
from .low_precision import layers_of


@immutable
class DynamicInt8:
    exclude: Collection[str]

    def __call__(self, outputs: Sequence[Symbol]) -> list[Symbol]:
        outputs = unfuse(outputs)
        layers = set(filter(self._takes, layers_of(outputs)))
        stored: dict[object, tuple[Symbol, Symbol]] = {}

        def rule(node: Node, inputs: list[Symbol]) -> list[Symbol] | None:
            if node not in layers:
                return None
            assert isinstance(node.op, FullyConnected)
            x, weight, *bias = inputs
            if (key := _identity(weight)) not in stored:
                q, largest = quantized_rows(weight)
                stored[key] = q.T, largest.reshape(-1) / LEVELS**2
            if node.op.flatten and x.ndim != 2:
                x = x.reshape(x.shape[0], weight.shape[1])
            return [apply(DynamicInt8Product(), x, *stored[key], *bias)]

        return rewrite(outputs, rule)

    def _takes(self, layer: Node) -> bool:
        x, weight, *_ = layer.inputs
        return (
            isinstance(layer.op, FullyConnected)
            and weight.shape[1] <= MOST_DEPTH
            and not isinstance(x._node.op, Dequantize | DequantizeBy)  # it is in int8 already
            and not any(name in self.exclude for name in aliases(layer))
        )


def _identity(weight: Symbol) -> object:
    """Layers that share a matrix may each have a transpose of it."""
    op = weight._node.op
    return (op, *weight._node.inputs) if isinstance(op, Transpose) else weight


def without_calibration(
    network: Network, latest: Mapping[Port, Spec], exclude: Sequence[str]
) -> dict[str, Any]:
    """What such a model needs besides its network. `latest` has the shapes of its last call."""
    patterns = {port: None if latest else port.shape for port in latest or network.inputs}
    if exclude and (specs := workable(network, patterns, latest)):
        layers: list[Node] = []

        def note(outputs: Sequence[Symbol]) -> Sequence[Symbol]:
            layers.extend(layers_of(outputs))
            return outputs

        inputs = {port: placeholder(spec, port.name) for port, spec in specs.items()}
        fold(network.graph(inputs)).transformed(note)
        require_layers(exclude, {str(layer.name): aliases(layer) for layer in layers})
    return {"ranges": None, "exclude": list(exclude), "report": None}
