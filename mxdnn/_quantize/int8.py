"""The int8 scheme: unsigned bytes for data, and signed ones with a scale for each filter."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

import numpy as np

from .._ir.graph import Graph
from .._ir.immutable import immutable
from .._ir.node import Node, named
from .._ir.op import FLOAT32
from .._ir.quantization import QuantParams
from .._ir.symbol import Symbol, trace
from .._native.errors import ParameterError
from .._ops import reduce
from .._ops.activation import activation
from .._ops.arguments import all_but
from .._ops.convolution import Deconvolution
from .._ops.quantize import Dequantize, Quantize
from .._ops.views import Transpose
from .._passes.value_ids import id_of, wholes_of
from .._runtime.program import Program
from .low_precision import head, lower_precision
from .numbered_names import name_among

_SMALLEST_SCALE = 1e-20  # so that the product of two scales is a normal float


def aliases(layer: Node) -> tuple[str, ...]:
    """What `exclude` may call it: also by a name that it shares, or as MXNet names its result."""
    name = str(layer.name)
    stem = name.partition("#")[0]
    return name, stem, f"{stem}_output"


def require_layers(exclude: Sequence[str], layers: Mapping[str, Sequence[str]]) -> None:
    """`layers` has each one's aliases, by its name."""
    known = {alias for names in layers.values() for alias in names}
    if unknown := [name for name in exclude if name not in known]:
        raise ParameterError(
            f"exclude={unknown} names no layer; the layers are {', '.join(layers)}"
        )


def _without_stand_ins(values: Sequence[Symbol]) -> list[Symbol]:
    """A pass that moves a transpose makes a value with no id. The other side has the same range."""
    group = set(values)
    pairs = [(y, y._node.inputs[0]) for y in values if isinstance(y._node.op, Transpose)]
    covered = {
        x for pair in pairs for x, other in (pair, pair[::-1]) if other in group and id_of(other)
    }
    return [x for x in values if id_of(x) or x not in covered]


@immutable
class Int8:
    ranges: Mapping[str, Sequence[float]]
    """The lowest and highest value to keep, by the value's id."""
    exclude: Collection[str] = ()
    ranges_by_name: Mapping[str, Sequence[float]] | None = None
    """What a pickle of version 1 has instead."""

    @classmethod
    def of(cls, calibration: Mapping[str, Any]) -> Self:
        return cls(calibration["ranges"], calibration["exclude"], calibration.get("ranges_by_name"))

    def __call__(self, outputs: Sequence[Symbol]) -> list[Symbol]:
        return lower_precision(outputs, self)

    def takes(self, layer: Node) -> bool:
        return not any(name in self.exclude for name in aliases(layer))

    def _range(self, x: Symbol) -> Sequence[float]:
        """It is empty if calibration never met the value."""
        if self.ranges_by_name is not None:
            return self.ranges_by_name.get(name_among(self.ranges_by_name, x) or "", ())
        return next((self.ranges[key] for key in wholes_of(id_of(x)) if key in self.ranges), ())

    def qparams(self, values: Sequence[Symbol]) -> QuantParams | None:
        ranges = list(map(self._range, _without_stand_ins(values)))
        if not all(ranges):
            return None
        known = [bound for bounds in ranges for bound in bounds]
        low, high = min(*known, 0), max(*known, 0)
        scale = float(FLOAT32.type(max((high - low) / 255, _SMALLEST_SCALE) if high > low else 1))
        return QuantParams(np.dtype(np.uint8), (scale,), (min(round(-low / scale), 255),))

    def rounded(self, x: Symbol, qparams: QuantParams) -> Symbol:
        return trace(Dequantize(qparams), trace(Quantize(qparams), [x]))[0]

    def weights(self, layers: Sequence[Node]) -> list[Symbol]:
        """Their scales come from the weights as they are now, so they need no calibration."""
        axes = [int(isinstance(head(layer), Deconvolution)) for layer in layers]
        magnitudes = [
            reduce.max(activation(layer.inputs[1], "abs"), all_but(axis, layer.inputs[1].ndim))
            for layer, axis in zip(layers, axes)
        ]
        results, measure = [], Program(Graph((), tuple(magnitudes))).bind([])
        for layer, axis, largest in zip(layers, axes, measure([])):
            scales = np.asarray(largest) / FLOAT32.type(127)
            if not np.isfinite(scales).all():
                raise ParameterError(f"quantize: the weights of {layer.name!r} are not all finite")
            scales = np.maximum(scales, FLOAT32.type(_SMALLEST_SCALE))
            qparams = QuantParams(
                np.dtype(np.int8), tuple(scales.tolist()), (0,) * len(scales), axis
            )
            with named(layer.name):
                results.append(self.rounded(layer.inputs[1], qparams))
        return results
