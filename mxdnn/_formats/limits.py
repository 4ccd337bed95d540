"""What a file may ask for. A few bytes can declare any size, so its own length bounds nothing."""

import functools
import math
from collections.abc import Iterable

from .._ir.dim import bounds, maximum
from .._ir.guards import estimate, violated
from .._ir.node import Node
from .._ir.op import Shape
from .._ir.symbol import Symbol
from .._native.errors import UnsupportedError
from .._ops.pooling import Pooling

_FREE_ELEMENTS = 1 << 28
_ELEMENTS_FOR_EACH_OF_A_LEAF = 1 << 12
_SQUARES = 64  # as for attention, which relates each position to every other in each of its heads
_LARGEST_VALUES_IN_ALL = 8
_TERMS_FOR_EACH_ELEMENT = 1 << 10
_LONGEST_OVERHANG = 1 << 16
_MOST_AXES = 64


class Allowance:
    """How large the values of one trace may be. It grows with the inputs and the weights."""

    def __init__(self, leaves: Iterable[Symbol]) -> None:
        leaves = list(leaves)
        self._checked = {x._node for x in leaves}
        self._assumed: set[tuple[int, int]] = set()
        lengths = (n for x in leaves if x._node.is_variable for n in x.shape)
        longest = functools.reduce(maximum, lengths, 0)
        self._elements = _FREE_ELEMENTS + _SQUARES * longest * longest
        self._elements += _ELEMENTS_FOR_EACH_OF_A_LEAF * sum(_extent(x.shape) for x in leaves)
        self._likely_size = functools.cache(lambda shape: math.prod(map(estimate, shape)))
        self._spent, self._most_spent = 0, _LARGEST_VALUES_IN_ALL * estimate(self._elements)

    def require_room(self, *shapes: Shape, anew: bool = False) -> None:
        """With `anew`, what it assumes of free sizes is recorded even if it has been before."""
        if anew:
            self._assumed.clear()
        if (ndim := max(map(len, shapes), default=0)) > _MOST_AXES:
            raise UnsupportedError(f"it asks for {ndim} axes, and the limit is {_MOST_AXES}")
        if self._exceeds(sum(map(_extent, shapes)), 1):
            raise UnsupportedError(
                f"it asks for values of shape {', '.join(map(str, shapes)):.200}, and with these "
                f"inputs and weights the limit is {self._elements:,} elements"
            )

    def check(self, results: Iterable[Symbol]) -> None:
        """Goes through the nodes that lead to `results` and are new since the last check."""
        pending = [y._node for y in results]
        while pending:
            if (node := pending.pop()) not in self._checked:
                self._checked.add(node)
                self._check_node(node)
                pending += [x._node for x in node.inputs]

    def _check_node(self, node: Node) -> None:
        if not node.specs:
            return
        self.require_room(*(shapes := [spec.shape for spec in node.specs]))
        # A result's memory is used again, but an array that a translation made is kept.
        weight = _LARGEST_VALUES_IN_ALL if node.op is None else 1
        self._spent += weight * sum(map(self._likely_size, shapes))
        if self._spent > self._most_spent:
            raise UnsupportedError(
                f"with these inputs and weights, the graph's values add up past the limit of "
                f"{self._most_spent:,} elements"
            )
        if node.op is None or not node.op.is_heavy:
            return
        inputs = [x._known_spec for x in node.inputs]
        if isinstance(node.op, Pooling):
            axes, sizes = node.op.geometry(inputs[0].shape)[0], inputs[0].shape[2:]
            if any(
                violated(axis.kernel > size + _LONGEST_OVERHANG) for axis, size in zip(axes, sizes)
            ):
                raise UnsupportedError(
                    f"it asks for a kernel of {tuple(axis.kernel for axis in axes)} on an input of "
                    f"{sizes}, and the limit is {_LONGEST_OVERHANG:,} cells more than the input"
                )
        terms = node.specs[0].size * node.op.terms(*inputs)
        if self._exceeds(terms, _TERMS_FOR_EACH_ELEMENT):
            raise UnsupportedError(
                f"it asks for {terms:,} operations, and with these inputs and weights the limit "
                f"is {_TERMS_FOR_EACH_ELEMENT * self._elements:,}"
            )

    def _exceeds(self, count: int, factor: int) -> bool:
        if bounds(count)[1] <= factor * _FREE_ELEMENTS or (count, factor) in self._assumed:
            return False
        self._assumed.add((count, factor))
        return violated(count > factor * self._elements)


@functools.lru_cache(256)
def _extent(shape: Shape) -> int:
    """An empty axis counts as one, since a sum along it would fill the others."""
    return math.prod(maximum(size, 1) for size in shape)
