"""Lets a classifier be traced at any image size, where nothing tells which size is meant.

A fully connected layer ties the image to a few sizes, and a guess among them may be the wrong one.
With the layer's check put off until the graph runs, the image axes can be left free instead.
"""

import copy
import math
from typing import Any

from .._ir.op import Spec
from .._ir.symbol import placeholder
from .._ops.copy import Cast
from .._ops.matmul import FullyConnected
from .._runtime.network import Function, Network
from .probing import General
from .sizes import Size


class _AnyLength(int):
    def __eq__(self, other: object) -> bool:
        return isinstance(other, int)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = int.__hash__


def elastic(network: Network) -> Network | None:
    """The network with matrices that take rows of any length, if it has those and filters too."""
    ranks = {array.ndim for array in network.params.values()}
    if isinstance(network, Function) or 2 not in ranks or max(ranks) < 3:
        return None
    params: dict[str, Any] = dict(network.params)
    for name, array in network.params.items():
        if array.ndim == 2:
            rows, length = array.shape
            params[name] = placeholder(Spec((rows, _AnyLength(length)), array.dtype), name)
    relaxed = copy.copy(network)
    relaxed.params = params
    return relaxed


def settled(general: General) -> General | None:
    """With the true lengths, if all that was put off is the check of features that are free."""
    for what, refs, _ in general.template.steps:
        inputs = [general.results[step][output].shape for step, output in refs]
        for position, shape in enumerate(inputs):
            if isinstance(what, Cast) or not any(isinstance(n, _AnyLength) for n in shape):
                continue
            if not isinstance(what, FullyConnected) or position != 1:
                return None
            length: Any = shape[1]
            features: Any = inputs[0][1:] if what.flatten else inputs[0][-1:]
            is_free = any(isinstance(n, Size) for n in features)
            if not is_free and math.prod(features) != int(length):
                return None
    results = [
        [
            y._replace(shape=tuple(int(n) if isinstance(n, int) else n for n in y.shape))
            for y in step
        ]
        for step in general.results
    ]
    return general._replace(results=results)
