"""Running a network on sample inputs, to find the range of each value that int8 rounds."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._ir.graph import Dynamic
from .._ir.symbol import Symbol
from .._ir.walk import ordered
from .._native.errors import Error, ParameterError, blame
from .._passes.fusion import fuse_epilogues
from .._passes.value_ids import id_of
from .._runtime.function import PythonFunction
from .._runtime.network import Network, Port
from .._runtime.runner import Runner
from .histogram import Histogram
from .int8 import Int8, aliases, require_layers
from .low_precision import RoundedValues, layers_of
from .observers import Observation, observed
from .report import report


class _Calibrator:
    """A pass that gives each value that would be rounded a histogram, and what it has seen."""

    def __init__(self, exclude: Sequence[str]) -> None:
        self._exclude = exclude
        self._histograms: dict[str, Histogram] = {}
        self._names: dict[str, str | None] = {}
        self._layers: dict[str, tuple[str, ...]] = {}
        self.has_branches = False

    def __call__(self, outputs: Sequence[Symbol]) -> list[Symbol]:
        outputs = fuse_epilogues(outputs)
        ops = (node.op for node in ordered(outputs))
        self.has_branches |= any(isinstance(op, Dynamic) and op.subgraphs for op in ops)
        self._layers |= {str(layer.name): aliases(layer) for layer in layers_of(outputs)}
        watched = RoundedValues(outputs, Int8({}, self._exclude)).groups

        def observations(old: Symbol, new: Symbol) -> Iterator[Observation]:
            if old in watched and (key := id_of(old)):
                self._names.setdefault(key, old._node.name)
                yield self._histograms.setdefault(key, Histogram()).add, [new]

        return observed(outputs, observations)

    @property
    def met(self) -> dict[str, Histogram]:
        return {key: each for key, each in self._histograms.items() if each.has_values}

    def check(self) -> None:
        require_layers(self._exclude, self._layers)
        for key, histogram in self._histograms.items():
            if not histogram.is_finite:
                raise ParameterError(f"the result of {self._names[key]!r} is not finite")


def calibrate(
    network: Network, batches: Iterable[Any], exclude: Sequence[str]
) -> tuple[dict[str, Any], Any]:
    """What an int8 model needs besides its network, as plain data, and the inputs' shapes."""
    calibrator = _Calibrator(exclude)
    runner, samples = Runner(network, calibrator), list[dict[Port, Any]]()
    for number, batch in enumerate(batches):
        try:
            arrays = runner.arrange(*_arguments(network, batch))
            _require_finite(arrays)
            if not all(array.size for array in arrays.values()):
                continue
            if isinstance(network, PythonFunction) and not network.params and not samples:
                # A first trace names even the arrays that each trace makes anew. No other does.
                Runner(network).run(arrays)
            count = len(calibrator.met)
            runner.run(arrays)
            calibrator.check()
            if not samples or (calibrator.has_branches and len(calibrator.met) > count):
                samples.append({port: array.copy() for port, array in arrays.items()})
        except Error as error:
            blame(error, f"quantize: batch {number}")
            raise
    if not samples:
        raise ParameterError(
            "quantize: batches is empty, expected at least one input to calibrate on"
        )

    ranges = {key: histogram.range() for key, histogram in calibrator.met.items()}
    rows = [tuple(row) for row in report(network, Int8(ranges, exclude), samples)]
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
