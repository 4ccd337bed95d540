"""What each layer of a quantised network loses."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._ir.node import Node
from .._ir.op import Data
from .._ir.symbol import Symbol, trace
from .._native.errors import Error, printable
from .._passes.fusion import fuse_epilogues
from .._passes.value_ids import id_of
from .._runtime.network import Network, Port
from .._runtime.runner import Runner
from .int8 import Int8
from .low_precision import layers_of
from .observers import Observation, observed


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
        names = [printable(layer.name) for layer in self]
        width = max(map(len, names), default=0) + 5
        lines = [f"{'layer':<{width}}precision  own error  total error"]
        for name, (_, precision, own, total) in zip(names, self):
            lines.append(f"{name:<{width}}{precision:<9}{own:>11.2%}{total:>13.2%}")
        return "\n".join(lines)


def report(network: Network, scheme: Int8, batches: Sequence[dict[Port, Any]]) -> list[LayerReport]:
    """Each layer is measured on the first of `batches` that takes its branch."""
    if len(batches) == 1:  # one sample is enough, where the graph takes one alone
        sample = {port: x[:1] for port, x in batches[0].items() if x.ndim}
        with suppress(Error, IndexError):
            comparison = _Comparison(network, scheme)
            comparison.run(batches[0] | sample)
            if comparison.is_complete:
                return comparison.rows
    comparison = _Comparison(network, scheme)
    for arrays in batches:
        comparison.run(arrays)
    return comparison.rows


class _Comparison:
    """Runs the quantised network and keeps its layers' results, then runs the float32 one."""

    def __init__(self, network: Network, scheme: Int8) -> None:
        self._scheme = scheme
        self._runners = Runner(network, self._keeping), Runner(network, self._comparing)
        self._quantized: dict[str, Data] = {}
        self._layers: dict[str, tuple[tuple[int, int], str, str]] = {}
        """By the key of its result: each one's place in the graph, name and precision."""
        self._errors: dict[str, tuple[float, float]] = {}
        self._lacks_ranges = False

    def run(self, arrays: dict[Port, Any]) -> None:
        self._quantized.clear()
        for runner in self._runners:
            runner.run(arrays)

    @property
    def is_complete(self) -> bool:
        """Whether every layer has run, on values that calibration met."""
        return self._layers.keys() == self._errors.keys() and not self._lacks_ranges

    @property
    def rows(self) -> list[LayerReport]:
        keys = sorted(self._layers, key=self._layers.__getitem__)
        return [LayerReport(*self._layers[k][1:], *self._errors.get(k, (0.0, 0.0))) for k in keys]

    def _keeping(self, outputs: Sequence[Symbol]) -> list[Symbol]:
        results = {_key(Symbol(layer)) for layer in layers_of(fuse_epilogues(outputs))}

        def observations(old: Symbol, new: Symbol) -> Iterator[Observation]:
            if old._node.op and old._node.op.weights and (key := _key(old)) in results:
                yield (lambda y: self._quantized.update({key: y.copy()})), [new]

        return observed(fuse_epilogues(self._scheme(outputs)), observations)

    def _comparing(self, outputs: Sequence[Symbol]) -> list[Symbol]:
        outputs, scheme = fuse_epilogues(outputs), self._scheme
        layers = set(layers_of(outputs))

        def observations(old: Symbol, new: Symbol) -> Iterator[Observation]:
            if (layer := old._node) not in layers:
                return
            assert layer.op is not None
            qparams = scheme.qparams(layer.inputs[:1]) if scheme.takes(layer) else None
            (x, _, *rest), alone = new._node.inputs, new
            if qparams is not None:
                rounded = scheme.rounded(x, qparams), *scheme.weights([new._node])
                (alone,) = trace(layer.op, [*rounded, *rest])
            self._lacks_ranges |= scheme.takes(layer) and qparams is None
            precision = "int8" if qparams else "float32"
            self._layers.setdefault(_key(old), (_place(layer), str(layer.name), precision))
            yield partial(self._measure, _key(old)), [new, alone]

        return observed(outputs, observations)

    def _measure(self, key: str, exact: Data, alone: Data) -> None:
        """Rounding may send the quantised network down another branch, which leaves no total."""
        whole = self._quantized.pop(key, None)
        is_comparable = whole is not None and whole.shape == exact.shape
        total = _error(whole, exact) if is_comparable else math.nan
        self._errors.setdefault(key, (_error(alone, exact), total))


def _key(y: Symbol) -> str:
    """A layer that took a scale or a sum through a transpose has a name, but no id."""
    return id_of(y) or str(y._node.name)


def _place(node: Node) -> tuple[int, int]:
    """One that a pass made comes just after the imported node that its data is from."""
    distance = 0
    while not node.origin and node.inputs:
        node, distance = node.inputs[0]._node, distance + 1
    return ((node.origin and node.origin.node) or node).serial, distance


def _error(y: Any, exact: Data) -> float:
    signal, noise = (np.square(v, dtype=float).sum() for v in (exact, y - exact))
    return math.sqrt(noise / signal) if signal else 0.0
