"""Running a network on sample inputs to find its ranges, and to see what each layer then loses."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._ir.node import Node
from .._ir.op import FLOAT32, Data, Op, Spec
from .._ir.symbol import Symbol, outputs_of, trace
from .._ir.walk import ordered, rewrite
from .._native.errors import Error, ParameterError, blame
from .._ops import reduce
from .._passes.fusion import fuse_epilogues, unfuse
from .._runtime.network import Network, Port
from .._runtime.runner import Runner
from .histogram import Histogram
from .int8 import Int8, aliases
from .low_precision import Survey, name_of


class LayerReport(NamedTuple):
    """Errors are root mean squares, relative to that of the layer's float32 result."""

    name: str
    precision: str
    own_error: float
    """With only this layer's input and weights rounded."""
    total_error: float
    """With the whole model quantised."""


class Report(tuple[LayerReport, ...]):
    """What each layer loses on the first calibration input. `print` it for a table."""

    def __str__(self) -> str:
        width = max((len(layer.name) for layer in self), default=0) + 5
        lines = [f"{'layer':<{width}}precision  own error  total error"]
        for name, precision, own, total in self:
            lines.append(f"{name:<{width}}{precision:<9}{own:>11.2%}{total:>13.2%}")
        return "\n".join(lines)


@dataclass(frozen=True, eq=False)
class _Observe(Op):
    """Looks at a value while it is live, so that calibration needs no more memory than running."""

    name = "observe"
    promotes = False
    is_pure = False

    histogram: Histogram = field(repr=False)

    __eq__, __hash__ = object.__eq__, object.__hash__

    def infer(self, x: Spec) -> Spec:
        return Spec((), FLOAT32)

    def reference(self, x: Data) -> Data:
        self.histogram.add(x)
        return np.zeros((), FLOAT32)


def calibrate(
    network: Network, batches: Iterable[Any], exclude: Sequence[str]
) -> tuple[dict[str, Any], Any]:
    """What an int8 model needs besides its network, as plain data, and the inputs' shapes."""
    histograms: dict[str, Histogram] = {}

    def observed(outputs: Sequence[Symbol]) -> list[Symbol]:
        outputs = fuse_epilogues(outputs)
        _require_layers(outputs, exclude)
        watched, probes = Survey(outputs, Int8({}, exclude)).groups, []

        def rule(node: Node, inputs: list[Symbol]) -> list[Symbol]:
            results = trace(node.op, inputs) if node.op else outputs_of(node)
            for old, new in zip(outputs_of(node), results):
                if old in watched:
                    probes.extend(
                        trace(_Observe(histograms.setdefault(name_of(old), Histogram())), [new])
                    )
            return results

        rewrite(outputs, rule)
        return unfuse(probes)

    runner, first = Runner(network, observed), None
    for number, batch in enumerate(batches):
        try:
            arrays = runner.arrange(*_arguments(network, batch))
            _require_finite(arrays)
            if all(array.size for array in arrays.values()):
                runner.run(arrays)
                first = first or {port: array.copy() for port, array in arrays.items()}
            if broken := [
                name for name, histogram in histograms.items() if not histogram.is_finite
            ]:
                raise ParameterError(f"the result of {broken[0]!r} is not finite")
        except Error as error:
            blame(error, f"quantize: batch {number}")
            raise
    if first is None:
        raise ParameterError(
            "quantize: batches is empty, expected at least one input to calibrate on"
        )

    ranges = {name: histogram.range() for name, histogram in histograms.items()}
    report = _report(network, Int8(ranges, exclude), first)
    rows = [tuple(row) for row in report]
    return {"ranges": ranges, "exclude": list(exclude), "report": rows}, runner.signatures


def _arguments(network: Network, batch: Any) -> tuple[Sequence[Any], Mapping[str, Any]]:
    if isinstance(batch, Mapping):
        return (), batch
    lists_inputs = isinstance(batch, list) and len(network.inputs) > 1
    return (batch if isinstance(batch, tuple) or lists_inputs else [batch]), {}


def _require_finite(arrays: Mapping[Port, Any]) -> None:
    for port, array in arrays.items():
        if not np.isfinite(array).all():
            raise ParameterError(
                f"input {port.name!r} holds NaN or infinity, expected finite values"
            )


def _require_layers(outputs: Sequence[Symbol], exclude: Sequence[str]) -> None:
    layers = Survey(outputs, Int8({})).layers
    names = [str(layer.name) for layer in layers]
    known = {name for layer in layers for name in aliases(layer)}
    if unknown := [name for name in exclude if name not in known]:
        raise ParameterError(f"exclude={unknown} names no layer; the layers are {', '.join(names)}")


def _report(network: Network, scheme: Int8, arrays: dict[Port, Any]) -> list[LayerReport]:
    rows: list[tuple[str, str]] = []

    def compared(outputs: Sequence[Symbol]) -> list[Symbol]:
        quantised = fuse_epilogues(scheme(outputs))
        # Rounding steps carry their layer's name too, but only the layer has weights.
        twins = {
            node.name: outputs_of(node)[0]
            for node in ordered(quantised)
            if node.op and node.op.weights
        }
        rows.clear()
        powers = []
        for layer in Survey(fuse_epilogues(outputs), Int8({})).layers:
            assert layer.op is not None
            (y,), (x, _, *rest) = outputs_of(layer), layer.inputs
            qparams = scheme.qparams([name_of(x)]) if scheme.takes(layer) else None
            alone = y
            if qparams is not None:
                (alone,) = trace(
                    layer.op, [scheme.rounded(x, qparams), *scheme.weights([layer]), *rest]
                )
            rows.append((str(layer.name), "int8" if qparams else "float32"))
            powers += [reduce.mean(v * v) for v in (y, alone - y, twins.get(layer.name, y) - y)]
        return unfuse(powers)

    runner, results = Runner(network, compared), None
    with suppress(Error, IndexError):  # one sample is enough, where the graph takes one alone
        results = runner.run({p: a if p.is_static else a[:1] for p, a in arrays.items()})
    powers = [float(power) for power in (runner.run(arrays) if results is None else results)]
    return [
        LayerReport(*row, *(math.sqrt(noise / signal) if signal else 0.0 for noise in noises))
        for row, signal, *noises in zip(rows, powers[::3], powers[1::3], powers[2::3])
    ]
