"""Einstein summation, as transposes, sums and matrix products."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from .._ir.dim import is_static
from .._ir.dispatch import apply
from .._ir.guards import mismatch
from .._ir.op import Tensor
from .._native.errors import ParameterError, ShapeError
from .broadcast import Broadcast, broadcast_shape
from .masks import positions

_TERM = r"[a-zA-Z]*(?:\.\.\.[a-zA-Z]*)?"
_EQUATION = re.compile(rf"({_TERM}(?:,{_TERM})*)(?:->({_TERM}))?")
_TYPICAL_SIZE = 64
"""What a free axis counts as when products are ordered, so that one order serves all sizes."""
_MOST_COMPARED = 16

Label = str | int
"""A letter, or for an axis of the ellipsis its position counted from the end."""


class _Operand(NamedTuple):
    x: Tensor
    labels: list[Label]

    @property
    def sizes(self) -> dict[Label, int]:
        return dict(zip(self.labels, self.x.shape))

    def ordered(self, labels: Sequence[Label]) -> Tensor:
        return (
            self.x if labels == self.labels else self.x.transpose(*map(self.labels.index, labels))
        )

    def keeping(self, wanted: Collection[Label]) -> "_Operand":
        """Sums over the other axes."""
        axes = [axis for axis, label in enumerate(self.labels) if label not in wanted]
        x = self.x.sum(axes).astype(self.x.dtype) if axes else self.x
        return _Operand(x, [label for label in self.labels if label in wanted])


def einsum(equation: str, *arrays: Tensor) -> Tensor:
    """`np.einsum` on symbols."""
    inputs, output = _parse(equation, arrays)
    operands = [_diagonal(_Operand(x, labels)) for x, labels in zip(arrays, inputs)]
    while len(operands) > 1:
        pairs = itertools.combinations(range(min(len(operands), _MOST_COMPARED)), 2)
        first, second = min(pairs, key=lambda pair: _product_size(operands, pair, output))
        b, a = operands.pop(second), operands.pop(first)
        operands.insert(first, _product(a, b, _labels_in(operands, output)))
    return operands[0].keeping(output).ordered(output)


def _parse(equation: str, arrays: Sequence[Tensor]) -> tuple[list[list[Label]], list[Label]]:
    """The labels of each input's axes, and of the result's."""
    match = _EQUATION.fullmatch(equation.replace(" ", ""))
    if match is None or len(terms := match[1].split(",")) != len(arrays):
        raise ParameterError(f"equation={equation!r:.200} is not one for {len(arrays)} inputs")
    inputs = [_labels(term, x.ndim + 3 - len(term)) for term, x in zip(terms, arrays)]
    for term, labels, x in zip(terms, inputs, arrays):
        if len(labels) != x.ndim:
            raise ShapeError(f"the term {term!r:.200} does not fit an input of shape {x.shape}")
    counts = Counter(itertools.chain(*inputs))
    implied = "..." + "".join(sorted(k for k, n in counts.items() if isinstance(k, str) and n == 1))
    unnamed = sum(isinstance(label, int) for label in counts)
    output = _labels(implied if match[2] is None else match[2], unnamed)
    if len(set(output)) < len(output) or not counts.keys() >= set(output):
        raise ParameterError(f"equation={equation!r:.200} has a repeated or unknown output label")
    return inputs, output


def _labels(term: str, unnamed: int) -> list[Label]:
    before, ellipsis, after = term.partition("...")
    return [*before, *range(-unnamed if ellipsis else 0, 0), *after]


def _diagonal(operand: _Operand) -> _Operand:
    """Leaves one axis for each label."""
    for label, count in Counter(operand.labels).items():
        if count > 1:
            x, labels = operand
            same = [axis for axis, each in enumerate(labels) if each == label]
            rest = [axis for axis in range(x.ndim) if axis not in same]
            if any(mismatch(x.shape[same[0]], x.shape[axis]) for axis in same):
                raise ShapeError(f"the axes {label!r} of shape {x.shape} differ in size")
            cells = positions(x.shape[same[0]], 0, 1)
            diagonal = x.transpose(*same, *rest)[(cells,) * count]
            operand = _Operand(diagonal, [label, *(labels[axis] for axis in rest)])
    return operand


def _labels_in(operands: Sequence[_Operand], output: Sequence[Label]) -> set[Label]:
    return set(output).union(*(operand.labels for operand in operands))


def _product_size(operands: list[_Operand], pair: tuple[int, int], output: list[Label]) -> int:
    wanted = _labels_in([each for n, each in enumerate(operands) if n not in pair], output)
    sizes = operands[pair[0]].sizes | operands[pair[1]].sizes
    return math.prod(
        n if is_static([n]) else _TYPICAL_SIZE for k, n in sizes.items() if k in wanted
    )


def _product(a: _Operand, b: _Operand, wanted: set[Label]) -> _Operand:
    a, b = a.keeping({*wanted, *b.labels}), b.keeping({*wanted, *a.labels})
    batch = [label for label in a.labels if label in b.labels and label in wanted]
    summed = [label for label in a.labels if label not in wanted]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    a_batch, b_batch, a_summed, b_summed, heights, widths = (
        tuple(map(operand.sizes.__getitem__, labels))
        for operand, labels in zip((a, b) * 3, (batch, batch, summed, summed, rows, columns))
    )
    depths = broadcast_shape(a_summed, b_summed)
    left = _stretched(a.ordered(batch + rows + summed), a_batch + heights + depths)
    right = _stretched(b.ordered(batch + summed + columns), b_batch + depths + widths)
    left = left.reshape(*a_batch, math.prod(heights), math.prod(depths))
    right = right.reshape(*b_batch, math.prod(depths), math.prod(widths))
    y = left @ right if summed else left * right
    return _Operand(y.reshape(y.shape[:-2] + heights + widths), batch + rows + columns)


def _stretched(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    return x if x.shape == shape else apply(Broadcast(shape), x)
