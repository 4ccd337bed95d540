"""Writes a Dim as ONNX nodes: as the axis of a value that has that size, or as arithmetic."""

import functools
import operator
from copy import copy
from typing import TYPE_CHECKING, Self

import numpy as np

from ..._ir.dim import Atom, Dim, Scale, UnknownSize, atom_of, bounds, stretched
from ..._ir.op import DType
from ..._ir.value_types import sequence_type
from ..._passes.size_folding import Element

if TYPE_CHECKING:
    from .builder import GraphBuilder, ValueInfo

INT64: DType = np.dtype(np.int64)
_FLOAT64: DType = np.dtype(np.float64)


class SizeArithmetic:
    """Each size is computed once, as a vector of one element."""

    def __init__(self, builder: "GraphBuilder") -> None:
        self._builder = builder
        self._axes: dict[Dim, tuple[ValueInfo, int]] = {}
        self._vectors: dict[int, str] = {}

    def copy(self) -> Self:
        """For a subgraph, whose values the graph around it cannot read."""
        inner = copy(self)
        inner._axes, inner._vectors = dict(self._axes), dict(self._vectors)
        return inner

    def note(self, value: "ValueInfo") -> None:
        """A named size is read where it arises, and any other from the latest value that has it.

        An earlier one may lie within a run of nodes that a runtime would fuse.
        """
        for axis, size in enumerate(value.shape):
            is_named = (atom := atom_of(size)) is not None and isinstance(atom.function, str)
            if isinstance(size, Dim) and not (is_named and size in self._axes):
                self._axes[size] = value, axis

    def define(self, size: int, vector: str) -> None:
        self._vectors[size] = vector

    def vector(self, size: int) -> str:
        if not isinstance(size, Dim):
            return self._builder.constant([size], INT64)
        if size not in self._vectors:
            self._vectors[size] = self._computed(size)
        return self._vectors[size]

    def _computed(self, size: Dim) -> str:
        if size in self._axes:
            value, axis = self._axes[size]
            if sequence_type(value.dtype):
                return self._builder.reshape(self._builder.add("SequenceLength", value), [1])
            return self._builder.add("Shape", value, start=axis, end=axis + 1)
        if atom := atom_of(size):
            return self._atom(atom)
        terms = []
        for monomial, factor in size.terms.items():
            factors = [self.vector(Dim({(atom,): 1})) for atom in monomial]
            if factor != 1 or not factors:
                factors.append(self.vector(factor))
            terms.append(self._reduced("Mul", factors))
        return self._reduced("Add", terms)

    def _reduced(self, op_type: str, vectors: list[str]) -> str:
        return functools.reduce(functools.partial(self._builder.add, op_type), vectors)

    def _atom(self, atom: Atom) -> str:
        builder, function = self._builder, atom.function
        if isinstance(function, Element):
            (array,) = builder.write([function.array])
            flat = builder.reshape(builder.cast(array, INT64), [-1])
            return builder.add("Gather", flat, self.vector(function.position), axis=0)
        operands = list(map(self.vector, atom.operands))
        if function is max or function is min:
            return self._reduced("Max" if function is max else "Min", operands)
        if function is operator.floordiv:
            a, b = operands
            # Div rounds towards zero, and Mod takes the divisor's sign.
            if any(bounds(size)[0] < 0 for size in atom.operands):
                a = builder.add("Sub", a, builder.add("Mod", a, b))
            return builder.add("Div", a, b)
        if function is stretched:
            return functools.reduce(self._broadcast, operands)
        if isinstance(function, Scale):
            factor = builder.constant([function.factor], _FLOAT64)
            product = builder.add("Mul", builder.cast(operands[0], _FLOAT64), factor)
            rounded = builder.cast(product, np.dtype(function.dtype))
            return builder.cast(builder.add("Floor", rounded), INT64)
        raise UnknownSize(f"ONNX cannot compute the size {atom}")

    def _broadcast(self, a: str, b: str) -> str:
        return self._builder.add("Where", self._builder.add("Equal", a, self.vector(1)), b, a)
