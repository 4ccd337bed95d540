"""An ONNX file as a Network."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._array.layout_array import LayoutArray
from ..._ir.evaluation import value_of
from ..._ir.op import Data, DType
from ..._ir.symbol import Symbol
from ..._ops.custom import CustomOp
from ..._runtime.network import Network, Port
from .arguments import ConstantSymbol
from .graph import Operation
from .importers import importer_of
from .interpreter import Interpreter
from .operators.shapes import MEASURES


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
    halves: frozenset[str] = frozenset()
    """The values that are float16 in the file."""
    output_ports: tuple[Port, ...] = ()
    metadata: dict[str, str] = field(default_factory=dict)
    properties: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._leaves = {
            name: ConstantSymbol(value, name, is_half=name in self.halves)
            for name, value in self.constants.items()
        }

    @property
    def declared_inputs(self) -> tuple[Port, ...]:
        half = np.dtype(np.float16)
        return tuple(p._replace(dtype=half) if p.name in self.halves else p for p in self.inputs)

    @property
    def declared_outputs(self) -> tuple[Port, ...]:
        return self.output_ports or super().declared_outputs

    def trace(self, values: Mapping[str, Symbol]) -> Sequence[Symbol]:
        leaves = {**self._leaves, **values}
        for port in self.inputs:
            if port.is_static and not leaves[port.name]._node.is_variable:
                leaves[port.name] = ConstantSymbol(value_of(leaves[port.name]), port.name)
        interpreter = Interpreter(leaves, self.halves)
        for position, operation in enumerate(self.operations):
            interpreter.run(operation, self.custom.get(position))
        results = zip(self.outputs, interpreter.outputs(self.outputs))
        return [y.astype(self.output_types.get(name, y.dtype)) for name, y in results]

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
            "halves": self.halves,
            "output_ports": list(map(tuple, self.output_ports)),
            "metadata": self.metadata,
            "properties": self.properties,
        }


def static_values(operations: Iterable[Operation], *, conditions: bool) -> dict[str, str]:
    """The values that decide shapes, attributes or `conditions`, each with a node that they do."""
    static: dict[str, str] = {}
    for operation in reversed(list(operations)):
        user = next((static[name] for name in operation.outputs if name in static), None)
        if user is not None and operation.kind not in MEASURES:
            read = operation.inputs[: 1 if operation.kind == "CastLike" else None]
            static |= dict.fromkeys(read, user)
        if importer := importer_of(operation.kind, operation.opset):
            chosen = (n for at, n in enumerate(operation.inputs) if at in importer.static)
            static |= dict.fromkeys(chosen, operation.name)
        if conditions and operation.kind == "If":
            static |= dict.fromkeys(operation.inputs[:1], operation.name)
        static.pop("", None)
    return static
