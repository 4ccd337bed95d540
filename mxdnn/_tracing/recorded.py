"""A compiled function without the function: templates of its graph, which can be pickled."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from inspect import Parameter
from inspect import Signature as Parameters
from typing import Any, NamedTuple

from .._ir.dim import Dim
from .._ir.node import Macro
from .._ir.op import Data, DType
from .._ir.symbol import Symbol, WeakScalar, variable
from .._native.errors import ShapeError, UnsupportedError
from .._runtime.arrays import held
from .._runtime.function import PythonFunction
from .._runtime.guessing import workable
from .probing import Prober, Signature
from .template import Template, TemplateConstant, record

_MOST_GENERALIZED = 4
"""A graph that no template frees is kept as it is for the older shapes, which is quicker."""

InputType = tuple[tuple[int | None, ...], DType]
"""A shape with None for a free axis, and a type."""


class RecordedVariant(NamedTuple):
    """The graph for some calls."""

    inputs: dict[str, InputType | None]
    """None takes any array."""
    template: Template
    outputs: tuple[str, ...]
    returns_tuple: bool

    def serves(self, inputs: Mapping[str, Any]) -> bool:
        def fits(x: Any, kind: InputType | None) -> bool:
            if kind is None:
                return True
            shape, dtype = kind
            sizes = zip(shape, x.shape)
            return (len(shape), dtype) == (x.ndim, x.dtype) and all(
                n in (None, m) for n, m in sizes
            )

        return inputs.keys() == self.inputs.keys() and all(
            fits(inputs[name], kind) for name, kind in self.inputs.items()
        )


class Recorded(PythonFunction):
    """Takes its arguments as the function did, and builds the first variant that serves them."""

    def __init__(
        self, parameters: Sequence[Parameter], variants: Sequence[RecordedVariant]
    ) -> None:
        def stand_in() -> None: ...

        stand_in.__signature__ = Parameters(parameters)  # type: ignore[attr-defined]
        super().__init__(stand_in)
        self.parameters, self.variants = parameters, variants
        self.outputs = variants[0].outputs
        whats = (step.what for variant in variants for step in variant.template.steps)
        # One array for every plan, so that they share its packed form. Numbers stay literals.
        self._constants = {
            id(what.values): held(what.values)
            for what in whats
            if isinstance(what, TemplateConstant) and what.values.ndim
        }

    @classmethod
    def of(cls, function: PythonFunction, history: Sequence[Signature]) -> "Recorded":
        """`history` is what it has run on, oldest first."""
        if isinstance(function, Recorded):
            return function
        recorded = cls(list(function._signature.parameters.values()), _variants(function, history))
        recorded.params, recorded.metadata = function.params, function.metadata
        return recorded

    def trace(self, values: Mapping[str, Symbol]) -> Sequence[Symbol]:
        inputs = {name: x for name, x in values.items() if name not in self.params}
        for variant in self.variants:
            if variant.serves(inputs):
                self._note_outputs(inputs, len(variant.outputs), variant.returns_tuple)
                return variant.template.build(values, self._array).outputs
        kinds = {name: (x.shape, x.dtype) for name, x in inputs.items()}
        raise ShapeError(
            f"this model was pickled with a graph for {_described(self.variants[0].inputs)}, and "
            f"has none for {_described(kinds)}. Call it on such inputs before pickling it"
        )

    def _array(self, values: Data) -> Any:
        return self._constants.get(id(values), values)


def _described(inputs: Mapping[str, InputType | None]) -> str:
    return ", ".join(
        name if kind is None else f"{name}: {kind[1]}{list(kind[0])}"
        for name, kind in inputs.items()
    )


def _variants(function: PythonFunction, history: Sequence[Signature]) -> list[RecordedVariant]:
    variants: list[RecordedVariant] = []
    calls = [[port.name for port in ports] for ports in (*history[::-1], function.inputs)]
    for names in dict.fromkeys(map(tuple, calls)):
        with suppress(Exception):
            variants.append(_for_any_shape(function, names))
    if not variants and not history:
        if (guess := workable(function, dict.fromkeys(function.inputs), {})) is None:
            raise UnsupportedError(
                "this function asks for its inputs' shapes: call it once before pickling it"
            )
        history = [guess]
    for signature in reversed(history):
        inputs = {p.name: s._replace(dtype=p.accepts(s.dtype)) for p, s in signature.items()}
        if not any(variant.serves(inputs) for variant in variants):
            is_free = len(variants) < _MOST_GENERALIZED
            variants.append(_for_shapes_like(function, signature, history if is_free else ()))
    return variants


def _gave_tuple(function: PythonFunction) -> bool:
    """In its latest trace. The results in a tuple have numbered names."""
    return function.outputs != ("output",)


def _for_any_shape(function: PythonFunction, names: Iterable[str]) -> RecordedVariant:
    """A function that never asks for a shape or a type has the same graph for all of them."""
    inputs = {name: variable(name) for name in names}
    outputs = function.trace(inputs)
    template = record(outputs, inputs, function.params).template
    if any(
        isinstance(s.what, Macro) and not isinstance(s.what, WeakScalar) for s in template.steps
    ):
        raise UnsupportedError("the graph of a model that it calls depends on the shapes")
    return RecordedVariant(dict.fromkeys(inputs), template, function.outputs, _gave_tuple(function))


def _for_shapes_like(
    function: PythonFunction, signature: Signature, history: Sequence[Signature]
) -> RecordedVariant:
    """Without a `history` to hold for, no axis is freed."""
    specs = list(signature.values())
    places = [(n, axis) for n, spec in enumerate(specs) for axis in range(spec.ndim) if history]
    places.sort(key=lambda place: place[1])
    general = Prober(function, signature).generalize((), places, history)
    inputs: dict[str, InputType | None] = {
        port.name: (tuple(None if isinstance(n, Dim) else n for n in x.shape), x.dtype)
        for port, x in general.inputs.items()
    }
    return RecordedVariant(inputs, general.template, function.outputs, _gave_tuple(function))
