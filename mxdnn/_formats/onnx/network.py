"""An ONNX file as a Network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._array.layout_array import LayoutArray
from ..._ir.op import Data, DType
from ..._ir.symbol import Symbol
from ..._ir.value_types import sequence_type
from ..._native.errors import UnsupportedError
from ..._ops.custom import CustomOp
from ..._runtime.network import Network, Port
from .arguments import ConstantSymbol
from .graph import Operation, Subgraph
from .interpreter import Interpreter


@dataclass(eq=False, repr=False)
class OnnxNetwork(Network):
    """A file's nodes and tensors, which each trace interprets."""

    opset: int
    operations: list[Operation]
    constants: dict[str, Data]
    params: dict[str, LayoutArray]
    inputs: tuple[Port, ...] = ()
    outputs: tuple[str, ...] = ()
    internals: tuple[str, ...] = ()
    output_types: dict[str, DType] = field(default_factory=dict)
    """Of the outputs that are computed in a wider type than the file declares."""
    custom: dict[tuple[str, ...], CustomOp] = field(default_factory=dict)
    """By the outputs of the node that each stands in for."""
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
        interpreter = Interpreter({**self._leaves, **values}, self.halves, self.custom)
        results = interpreter.run_whole(self.operations, self.outputs)
        for position, name in enumerate(self.outputs):
            if sequence_type(results[position].dtype):
                raise UnsupportedError(f"output {name!r} is not a tensor")
            if name in self.output_types:
                results[position] = results[position].astype(self.output_types[name])
        return results

    def state(self) -> dict[str, Any]:
        """All but the parameters, in types that a later version of mxdnn can unpickle."""
        return {
            "opset": self.opset,
            "nodes": list(map(_plain_node, self.operations)),
            "constants": self.constants,
            "inputs": list(map(_plain_port, self.inputs)),
            "outputs": self.outputs,
            "internals": self.internals,
            "output_types": self.output_types,
            "custom": self.custom,
            "halves": self.halves,
            "output_ports": list(map(_plain_port, self.output_ports)),
            "metadata": self.metadata,
            "properties": self.properties,
        }


def restore(state: Mapping[str, Any], params: dict[str, LayoutArray]) -> Network:
    """The network whose `state()` that was."""
    from .. import migrations

    fields = migrations.onnx_graph(dict(state))
    fields["operations"] = list(map(_restored_node, fields.pop("nodes")))
    for key in ("inputs", "output_ports"):
        fields[key] = tuple(Port(**port) for port in fields[key])
    return OnnxNetwork(**fields, params=params)


def _plain_port(port: Port) -> dict[str, Any]:
    return {key: getattr(port, key) for key in ("name", "dtype", "shape", "axis_names")}


def _plain_node(operation: Operation) -> tuple[Any, ...]:
    def plain(value: Any) -> Any:
        if not isinstance(value, Subgraph):
            return value
        inputs, nodes = map(_plain_port, value.inputs), map(_plain_node, value.operations)
        return {"inputs": list(inputs), "nodes": list(nodes), "outputs": value.outputs}

    attributes = {key: plain(value) for key, value in operation.attributes.items()}
    return tuple(operation._replace(attributes=attributes))


def _restored_node(fields: tuple[Any, ...]) -> Operation:
    def restored(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        inputs = [Port(**port) for port in value["inputs"]]
        return Subgraph.of(inputs, list(map(_restored_node, value["nodes"])), value["outputs"])

    operation = Operation(*fields)
    return operation._replace(attributes={k: restored(v) for k, v in operation.attributes.items()})
