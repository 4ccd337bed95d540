"""Saves a model as the nodes that it was read from, with its present parameters.

This is for files that no one graph can hold, as where an array's rank depends on a free size, and
for those that the opset of saved files cannot express.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from onnx import NodeProto, ValueInfoProto, helper, numpy_helper

from ..._ir.op import Data
from ..._runtime.network import Port
from ..._runtime.specs import TensorSpec, declared_specs
from .graph import Operation, Subgraph, flattened
from .importers import NEWEST_OPSET
from .network import OnnxNetwork
from .output_file import write
from .protos import IR_VERSION, model_of, value_info


def can_copy(network: OnnxNetwork) -> bool:
    """Whether all its nodes are ONNX's own, of one opset, and its outputs' types are declared."""
    operations = flattened(network.operations)
    is_plain = all("." not in op.kind and op.opset == network.opset for op in operations)
    is_typed = all(port.dtype is not None for port in network.declared_outputs)
    return is_plain and is_typed and not network.custom


def save_copy(network: OnnxNetwork, inputs: Sequence[Port], path: Path) -> None:
    takes, gives = declared_specs(inputs, network.declared_outputs)
    nodes = list(map(_node, network.operations))
    graph = helper.make_graph(nodes, "model", _declared(takes), _declared(gives))
    opset = min(network.opset, NEWEST_OPSET)
    version = helper.find_min_ir_version_for([helper.make_opsetid("", opset)], ignore_unknown=True)
    model = model_of(graph, network.metadata, network.properties, opset, max(version, IR_VERSION))
    stored: dict[str, Data] = {name: x.to_numpy() for name, x in network.params.items()}
    stored |= network.constants
    stored |= {name: stored[name].astype(np.float16) for name in network.halves & stored.keys()}
    # ONNX's checker insists on a rank for each output, and here there may be none to give.
    write(model, stored, path, checks=all(spec.shape is not None for spec in gives.values()))


def _declared(specs: Mapping[str, TensorSpec]) -> list[ValueInfoProto]:
    return [value_info(name, *spec) for name, spec in specs.items()]


def _node(operation: Operation) -> NodeProto:
    given = {k: v for k, v in operation.attributes.items() if not isinstance(v, list) or v}
    attributes = {key: _attribute(value, key) for key, value in given.items()}
    return helper.make_node(operation.kind, operation.inputs, operation.outputs, **attributes)


def _attribute(value: Any, name: str) -> Any:
    if isinstance(value, np.ndarray):
        return numpy_helper.from_array(value)
    if isinstance(value, np.dtype):
        return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value), None)
    if not isinstance(value, Subgraph):
        return value
    nodes, outputs = list(map(_node, value.operations)), list(value.outputs)
    for position, output in enumerate(value.outputs):
        if output in value.captures or output in value.outputs[:position]:
            outputs[position] = f"{output}/{name}/output{position}"
            nodes.append(helper.make_node("Identity", [output], [outputs[position]]))
    untyped = helper.make_empty_tensor_value_info
    inputs = [
        untyped(port.name) if port.dtype is None else value_info(port.name, port.dtype, port.shape)
        for port in value.inputs
    ]
    return helper.make_graph(nodes, name, inputs, list(map(untyped, outputs)))
