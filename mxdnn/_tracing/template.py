"""A graph as a list of steps, in which an integer may be an expression in the arrays' sizes."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import field
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from .._array.creation import array
from .._ir.dim import Dim, is_static
from .._ir.fields import substitute
from .._ir.fresh import fresh_size
from .._ir.graph import Dynamic
from .._ir.immutable import immutable
from .._ir.node import Node, named
from .._ir.op import Data, DType, Op, Spec
from .._ir.symbol import Symbol, lift, trace
from .._ir.walk import ordered
from .._native.errors import Error, blame
from .._ops.broadcast import Broadcast
from .._ops.sizes import from_sizes
from .sizes import Integer, Size

Ref: TypeAlias = tuple[int, int]
"""A step's number, and which of its results."""


@immutable
class Named:
    """An input or a parameter."""

    name: str


@immutable
class TemplateConstant:
    digest: bytes
    values: Data = field(compare=False)

    @classmethod
    def of(cls, data: Any) -> Self:
        values = np.array(data, order="C")
        digest = hashlib.sha256(f"{values.shape}{values.dtype}".encode())
        digest.update(values.reshape(-1).view(np.uint8).data)
        return cls(digest.digest(), values)


@immutable
class Literal:
    """A constant that depends on sizes. It has one value for all its elements, or one for each."""

    shape: tuple[Integer, ...]
    values: tuple[Any, ...]
    dtype: DType


@immutable
class Revealed:
    """In a Dynamic operator, the size that it reveals, which has a new name in each graph."""


class TemplateStep(NamedTuple):
    what: Op | Named | TemplateConstant | Literal
    inputs: tuple[Ref, ...] = ()
    name: str | None = None


class Template(NamedTuple):
    """Its first steps are the inputs, in order, whether they are used or not."""

    steps: tuple[TemplateStep, ...]
    outputs: tuple[Ref, ...]

    def build(self, values: Mapping[str, Symbol], hold: Callable[[Data], Any] = array) -> "Built":
        """Traces every step, given a symbol for each input and parameter. Sizes may be Dims."""
        results: list[list[Symbol]] = []

        def axis_size(step: int, output: int, axis: int) -> int:
            return results[step][output].shape[axis]

        for what, inputs, name in self.steps:
            what = substitute(Size, what, lambda size: size.value(axis_size))
            if isinstance(what, Dynamic):
                what = substitute(Revealed, what, lambda _: fresh_size("revealed"))
            if isinstance(what, Named):
                results.append([values[what.name]])
            elif isinstance(what, Op):
                try:
                    with named(name):
                        results.append(trace(what, [results[n][output] for n, output in inputs]))
                except Error as error:
                    blame(error, what.name)
                    raise
            else:
                results.append([_array(what, hold)])
        return Built([results[n][output] for n, output in self.outputs], results)


class Built(NamedTuple):
    outputs: list[Symbol]
    results: list[list[Symbol]]
    """Those of each step."""


class Recording(NamedTuple):
    """One trace of a graph. Its template holds a Size only for one that running reveals."""

    template: Template
    specs: tuple[tuple[Spec, ...], ...]
    """Those of each step's results, which are empty where they are not known."""


def record(
    outputs: Sequence[Symbol],
    inputs: Mapping[str, Symbol],
    params: Mapping[str, Any],
    constants: dict[TemplateConstant, TemplateConstant] | None = None,
) -> Recording:
    """Recordings that are given the same `constants` share the memory of equal ones."""
    steps = [TemplateStep(Named(name)) for name in inputs]
    specs = [symbol._node.specs or () for symbol in inputs.values()]
    numbers = {symbol._node: number for number, symbol in enumerate(inputs.values())}
    constants = {} if constants is None else constants

    def add(node: Node, step: TemplateStep) -> None:
        numbers[node] = len(steps)
        steps.append(step)
        specs.append(node.specs or ())

    def ref(symbol: Symbol) -> Ref:
        """A leaf comes just before its first use, so that it can depend on any earlier size."""
        if (node := symbol._node) not in numbers:
            if node.name and (node.is_variable or params.get(node.name) is node.data):
                add(node, TemplateStep(Named(node.name)))
            else:
                constant = TemplateConstant.of(node.data)
                add(node, TemplateStep(constants.setdefault(constant, constant)))
        return numbers[node], symbol._output or 0

    for node in ordered(outputs):
        if node.op is not None:
            add(node, TemplateStep(node.op, tuple(map(ref, node.inputs)), node.name))
    refs = tuple(map(ref, outputs))
    with suppress(KeyError):
        steps = _without_size_names(steps, specs)
    return Recording(Template(tuple(steps), refs), tuple(specs))


def _without_size_names(
    steps: Sequence[TemplateStep], specs: Sequence[tuple[Spec, ...]]
) -> list[TemplateStep]:
    """Each trace names the sizes that running reveals anew, so they are told by their places.

    Raises a KeyError where a size is no array's axis, or may lie within a subgraph.
    """
    places: dict[Dim, Size] = {}
    nameless = []
    for number, (step, results) in enumerate(zip(steps, specs)):
        axes = {
            size: Size("axis", (number, output, axis))
            for output, spec in enumerate(results)
            for axis, size in enumerate(spec.shape)
            if isinstance(size, Dim)
        }
        known: Mapping[Dim, object] = places
        if isinstance(step.what, Dynamic):
            if step.what.subgraphs:
                raise KeyError(step.name)
            known = dict.fromkeys(axes, Revealed()) | places
        nameless.append(step._replace(what=substitute(Dim, step.what, known.__getitem__)))
        places = axes | places
    return nameless


def _array(what: TemplateConstant | Literal, hold: Callable[[Data], Any]) -> Symbol:
    if isinstance(what, TemplateConstant):
        return lift(hold(what.values))
    shape: Any = what.shape
    is_uniform = len(what.values) == 1
    if is_static(shape + what.values):
        values = np.array(what.values).astype(what.dtype)
        return lift(hold(np.full(shape, values[0]) if is_uniform else values.reshape(shape)))
    x = from_sizes(what.values, () if is_uniform else shape, what.dtype)
    return trace(Broadcast(shape), [x])[0] if is_uniform and shape else x
