"""The pass to low precision: it rounds the inputs of heavy operators, and changes no operator.

It works on the fused graph, whose values are just those that a plan stores.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from .._ir.node import Node
from .._ir.op import FLOAT32, Op
from .._ir.quantization import QuantParams
from .._ir.symbol import Symbol, outputs_of, trace
from .._ir.walk import Constants, ordered, rewrite
from .._ops.convolution import Convolution, Deconvolution
from .._ops.fused import Fused
from .._ops.low_precision import LowPrecision
from .._ops.matmul import FullyConnected
from .._passes.fusion import fuse_epilogues, unfuse

_ANY_QPARAMS = QuantParams(np.dtype(np.uint8))


class Scheme(Protocol):
    """What one precision decides."""

    def takes(self, layer: Node) -> bool:
        """Whether this layer is to run in low precision."""

    def qparams(self, values: Sequence[Symbol]) -> QuantParams | None:
        """Those that all these values share, or None to leave them in float32."""

    def rounded(self, x: Symbol, qparams: QuantParams) -> Symbol: ...

    def weights(self, layers: Sequence[Node]) -> list[Symbol]:
        """The layers' weights, rounded."""


def head(node: Node) -> Op | None:
    return node.op.head if isinstance(node.op, Fused) else node.op


def layers_of(outputs: Sequence[Symbol], constants: Constants | None = None) -> list[Node]:
    """The convolutions, deconvolutions and fully connected layers of a fused graph."""
    constants = constants or Constants()
    return [
        node
        for node in ordered(outputs)
        if isinstance(head(node), Convolution | Deconvolution | FullyConnected)
        and all(x.dtype == FLOAT32 and x.size != 0 for x in node.inputs)
        and node.inputs[1] in constants
        and Symbol(node) not in constants
    ]


class RoundedValues:
    """Which of a fused graph's values are stored rounded, and which operators read them so."""

    def __init__(self, outputs: Sequence[Symbol], scheme: Scheme) -> None:
        self.constants = Constants()
        nodes = [
            node
            for node in ordered(outputs)
            if node.op and outputs_of(node)[0] not in self.constants
        ]
        self.layers = list(filter(scheme.takes, layers_of(outputs, self.constants)))
        self.readers: dict[Node, list[int]] = {}
        """The positions at which each operator takes a rounded value, if there is one."""
        self.groups: dict[Symbol, list[Symbol]] = {}
        """The values that are rounded, each with those that must share its scale."""
        layers, needed_exact = set(self.layers), set(outputs)
        for node in reversed(nodes):
            results = outputs_of(node)
            stays_rounded = all(y in self.groups and y not in needed_exact for y in results)
            demanded, accepted = self._inputs(node, node in layers, stays_rounded)
            self.readers[node] = [*demanded, *accepted]
            needed_exact.update(x for n, x in enumerate(node.inputs) if n not in self.readers[node])
            for position in demanded:
                x = node.inputs[position]
                self.groups.setdefault(x, [x])
                if node.op and node.op.keeps(_ANY_QPARAMS):
                    for y in results:
                        self._merge(x, y)

    def _inputs(
        self, node: Node, is_layer: bool, stays_rounded: bool
    ) -> tuple[list[int], list[int]]:
        """The inputs that must be rounded, and those that may be."""
        op, every = head(node), list(range(len(node.inputs)))
        if is_layer:
            addend = every[-1:] if isinstance(node.op, Fused) and node.op.has_addend else []
            return ([0, *addend], []) if stays_rounded else ([0], addend)
        data = [
            n
            for n in every
            if node.inputs[n].dtype == FLOAT32 and node.inputs[n] not in self.constants
        ]
        takes_rounded = LowPrecision.takes(op, [x.shape for x in node.inputs])
        if data == every and op is not None and (takes_rounded or op.keeps(_ANY_QPARAMS)):
            return (every, []) if stays_rounded else ([], every)
        return [], []

    def _merge(self, x: Symbol, y: Symbol) -> None:
        larger, smaller = sorted((self.groups[x], self.groups[y]), key=len, reverse=True)
        if larger is not smaller:
            larger += smaller
            self.groups.update(dict.fromkeys(smaller, larger))


def lower_precision(outputs: Sequence[Symbol], scheme: Scheme) -> list[Symbol]:
    outputs = fuse_epilogues(outputs)
    rounding = RoundedValues(outputs, scheme)
    shared = {id(group): group for group in rounding.groups.values()}
    all_qparams = {key: scheme.qparams(group) for key, group in shared.items()}
    layers = [node for node in rounding.layers if all_qparams[id(rounding.groups[node.inputs[0]])]]
    weights = dict(zip(layers, scheme.weights(layers)))
    rounded: dict[Symbol, Symbol] = {}

    def rule(node: Node, inputs: list[Symbol]) -> list[Symbol] | None:
        if node.op is None:
            return None
        for position in rounding.readers.get(node, ()):
            x = node.inputs[position]
            if x in rounding.groups and (qparams := all_qparams[id(rounding.groups[x])]):
                if x not in rounded:
                    rounded[x] = scheme.rounded(inputs[position], qparams)
                inputs[position] = rounded[x]
        if node in weights:
            inputs[1] = weights[node]
        return trace(node.op, inputs)

    return unfuse(rewrite(outputs, rule))
