"""A forward pass that keeps what its backward pass needs, and that backward pass."""

from collections.abc import Collection, Sequence
from typing import Any

from .._ir.graph import Graph
from .._ir.node import Node
from .._ir.op import Spec
from .._ir.symbol import Symbol, outputs_of, placeholder, spec_of
from .._ir.walk import ordered, rewrite
from .._native.array import as_array
from .._native.errors import ParameterError, ShapeError
from .._native.layout import Desc
from .._native.plan import Cache
from .._native.runtime import conditions
from .._runtime.program import Executable, Program
from .gradients import gradients

_LAYOUT_MIXES = 8


class Tape:
    """Holds no arrays of its own: `forward` returns the saved values that `backward` takes."""

    def __init__(
        self,
        outputs: Sequence[Symbol],
        variables: Sequence[Symbol],
        descs: Sequence[Desc],
        sources: Sequence[Symbol],
        *,
        parameters: Collection[Node] = (),
        changes: dict[Node, Symbol],
        copies_variables: bool,
    ) -> None:
        """With `copies_variables`, writes between the two passes cannot reach the second."""
        self.specs = [spec_of(symbol) for symbol in outputs]
        self._seeds = [placeholder(spec) for spec in self.specs]
        forward_nodes = set(ordered(outputs))
        stand_ins: dict[Symbol, Symbol] = {}

        def cut(node: Node, _: list[Symbol]) -> list[Symbol] | None:
            if node not in forward_nodes or not (node.op or node.is_variable):
                return None
            stand_ins.update({symbol: placeholder(spec_of(symbol)) for symbol in outputs_of(node)})
            return [stand_ins[symbol] for symbol in outputs_of(node)]

        self._gradients = rewrite(gradients(outputs, self._seeds, sources), cut)
        used = set(ordered(self._gradients))
        needed = [symbol for symbol, stand_in in stand_ins.items() if stand_in._node in used]
        slots = {} if copies_variables else {symbol: slot for slot, symbol in enumerate(variables)}
        saved = [symbol for symbol in needed if symbol not in slots]
        reread = [symbol for symbol in needed if symbol in slots]
        self._reread = [slots[symbol] for symbol in reread]
        self._inputs = [stand_ins[symbol] for symbol in (*saved, *reread)]
        graph = Graph(tuple(variables), (*outputs, *saved))
        self._forward = Program(graph, parameters=parameters, changes=changes).bind(descs)
        self._backward = Cache(_LAYOUT_MIXES)

    def forward(self, arrays: list[Any]) -> tuple[list[Any], list[Any]]:
        """The outputs, and the saved values."""
        results, count = self._forward(arrays), len(self.specs)
        return results[:count], results[count:] + [arrays[slot] for slot in self._reread]

    def backward(self, saved: list[Any], seeds: list[Any]) -> list[Any]:
        """One gradient for each source, given what `as_seeds` returns."""
        arrays = saved + seeds
        descs = tuple(array._operand_desc() for array in arrays)
        key = descs, conditions()
        run: Executable | None = self._backward.get(key)
        if run is None:
            graph = Graph((*self._inputs, *self._seeds), tuple(self._gradients))
            self._backward.put(key, run := Program(graph).bind(descs))
        return run(arrays)


def as_seeds(items: Sequence[Any], specs: Sequence[Spec], name: str) -> list[Any]:
    """The outputs' gradients, as arrays or symbols of the outputs' shapes and types."""
    if len(items) != len(specs):
        raise ParameterError(
            f"{name} has {len(items)} arrays, expected {len(specs)}: one for each output"
        )
    seeds = []
    for position, (item, spec) in enumerate(zip(items, specs)):
        seed = item if isinstance(item, Symbol) else as_array(item)
        if seed.shape != spec.shape:
            raise ShapeError(
                f"{name} has shape {seed.shape} for output {position}, expected {spec.shape}"
            )
        seeds.append(seed if seed.dtype == spec.dtype else seed.astype(spec.dtype))
    return seeds
