"""A softmax, or its logarithm, that an exporter has spelled out."""

import numpy as np

from .._ir.node import Node
from .._ir.op import Tensor
from .._ir.patterns import Rule, operator, wildcard
from .._ir.symbol import Symbol
from .._ops.reduce import Reduce
from .._ops.softmax import log_softmax, softmax


def _reduced(kind: str, name: str, x: Symbol) -> Symbol:
    return operator(name, Reduce, x, where=lambda op: op.kind == kind and op.keepdims)


def _axis(x: Symbol, largest: Node, total: Node) -> int | None:
    """The one axis that both reduce."""
    assert isinstance(largest.op, Reduce)
    assert isinstance(total.op, Reduce)
    axes = largest.op.reduced(x.shape)
    return axes[0] if len(axes) == 1 and axes == total.op.reduced(x.shape) else None


def _softmax(x: Symbol, largest: Node, total: Node) -> Tensor:
    return None if (axis := _axis(x, largest, total)) is None else softmax(x, axis)


def _log_softmax(x: Symbol, largest: Node, total: Node) -> Tensor:
    return None if (axis := _axis(x, largest, total)) is None else log_softmax(x, axis)


x = wildcard("x")
shifted: Tensor = x - _reduced("max", "largest", x)
weights = np.exp(shifted)
total: Tensor = _reduced("sum", "total", weights)

SOFTMAX = Rule(weights / total, _softmax), Rule(shifted - np.log(total), _log_softmax)
