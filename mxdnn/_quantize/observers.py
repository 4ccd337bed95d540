"""Looking at a graph's inner values while it runs, in no more memory than running takes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import field
from typing import TypeAlias

import numpy as np

from .._ir.immutable import immutable_by_identity
from .._ir.node import Node
from .._ir.op import FLOAT32, Data, Op, Spec
from .._ir.symbol import Symbol, outputs_of, trace
from .._ir.walk import rewrite
from .._ops.revealing import After
from .._passes.fusion import unfuse

Observation: TypeAlias = tuple[Callable[..., object], Sequence[Symbol]]
"""A function, and the values to call it on."""


@immutable_by_identity
class _Observe(Op):
    name = "observe"
    promotes = False
    is_pure = False

    observer: Callable[..., object] = field(repr=False)

    __eq__, __hash__ = object.__eq__, object.__hash__

    def infer(self, *inputs: Spec) -> Spec:
        return Spec((), FLOAT32)

    def reference(self, *inputs: Data) -> Data:
        self.observer(*inputs)
        return np.zeros((), FLOAT32)


def observed(
    outputs: Sequence[Symbol], observations: Callable[[Symbol, Symbol], Iterable[Observation]]
) -> list[Symbol]:
    """The same outputs, from a graph that also makes the `observations` of each value.

    That function is given the value in the old graph, and then in the new one.
    """
    probes: list[Symbol] = []

    def rule(node: Node, inputs: list[Symbol]) -> list[Symbol]:
        results = trace(node.op, inputs) if node.op else outputs_of(node)
        for old, new in zip(outputs_of(node), results):
            for observer, values in observations(old, new):
                probes.extend(trace(_Observe(observer), values))
        return results

    first, *others = rewrite(outputs, rule)
    return unfuse([*trace(After(), [first, *probes]), *others])
