"""Interprets an ONNX graph with mxdnn's operators."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..._array.layout_array import LayoutArray
from ..._compile.op import Data, DType, several
from ..._graph.network import Network, Port
from ..._graph.node import named
from ..._graph.symbol import Symbol
from ..._native.errors import Error, ModelError, blame
from ..._ops.custom import CustomOp
from . import elementwise, layers  # noqa: F401 (they fill the table of translations)
from .graph import Operation
from .shapes import MEASURES
from .translation import Constant, translation_of, value_of

_LARGEST_FOLDED = 4096
"""Larger constants are left to the planner, which shares them between plans."""


@dataclass(eq=False)
class OnnxNetwork(Network):
    opset: int
    operations: list[Operation]
    constants: dict[str, Data]
    params: dict[str, LayoutArray]
    inputs: tuple[Port, ...] = ()
    outputs: tuple[str, ...] = ()
    internals: tuple[str, ...] = ()
    output_types: dict[str, DType] = field(default_factory=dict)
    """Of the outputs that are computed in a wider type than the file declares."""
    custom: dict[int, CustomOp] = field(default_factory=dict)
    """By position among the operations."""

    def __post_init__(self) -> None:
        self._leaves = {name: Constant(value, name) for name, value in self.constants.items()}

    def trace(self, values: Mapping[str, Symbol]) -> Sequence[Symbol]:
        known = {**self._leaves, **values}
        for port in self.inputs:
            if port.is_static:
                known[port.name] = Constant(value_of(known[port.name]), port.name)
        for position, operation in enumerate(self.operations):
            if not all(
                value_of(known[name]).all() == truth for name, truth in operation.conditions
            ):
                continue
            inputs = [known.get(name) for name in operation.inputs]
            try:
                with named(operation.name):
                    if position in self.custom:
                        results = _customized(self.custom[position], operation, inputs)
                    else:
                        results = self._translated(operation, inputs)
            except Error as error:
                blame(error, f"node {operation.name!r} ({operation.kind})")
                raise
            known.update(zip(operation.outputs, results))
        return [known[n].astype(self.output_types.get(n, known[n].dtype)) for n in self.outputs]

    def _translated(self, operation: Operation, inputs: list[Symbol | None]) -> list[Symbol]:
        translation = translation_of(operation.kind, self.opset)
        assert translation is not None
        arguments = [
            value_of(x) if position in translation.static and x is not None else x
            for position, x in enumerate(inputs)
        ]
        try:
            returned = translation.function(*arguments, **translation.keywords(operation))
            results = returned if isinstance(returned, list) else [returned]
            if all(x is None or isinstance(x, Constant) for x in inputs):
                return list(map(_folded, results))
        except Error:
            raise
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise ModelError(f"its inputs or attributes are not valid: {error}") from error
        return results

    def state(self) -> dict[str, Any]:
        """All but the parameters, in types that a later version of mxdnn can unpickle."""
        return {
            "opset": self.opset,
            "operations": list(map(tuple, self.operations)),
            "constants": self.constants,
            "inputs": list(map(tuple, self.inputs)),
            "outputs": self.outputs,
            "internals": self.internals,
            "output_types": self.output_types,
            "custom": self.custom,
        }


def _folded(y: Symbol) -> Symbol:
    return y if isinstance(y, Constant) or y.size > _LARGEST_FOLDED else Constant(value_of(y))


def _customized(
    op: CustomOp, operation: Operation, inputs: list[Symbol | None]
) -> Sequence[Symbol]:
    results = several(op(*(x for x in inputs if x is not None)))
    if len(results) < len(operation.outputs):
        raise ModelError(
            f"it has {len(operation.outputs)} outputs, "
            f"but {type(op).__name__}.infer() gives {len(results)}"
        )
    return results


def static_values(operations: Iterable[Operation], opset: int) -> dict[str, str]:
    """The values that decide shapes or attributes, each with a node for which it does."""
    static: dict[str, str] = {}
    for operation in reversed(list(operations)):
        user = next((static[name] for name in operation.outputs if name in static), None)
        if user is not None and operation.kind not in MEASURES:
            static |= dict.fromkeys(operation.inputs, user)
        if translation := translation_of(operation.kind, opset):
            chosen = (n for at, n in enumerate(operation.inputs) if at in translation.static)
            static |= dict.fromkeys(chosen, operation.name)
        static.pop("", None)
    return static
