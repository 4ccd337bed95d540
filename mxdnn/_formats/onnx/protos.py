"""What the builder has written, as ONNX's protobuf messages."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto, helper

from ..._ir.op import Data
from ..._ir.value_types import sequence_type
from ..._runtime.specs import TensorSpec
from ..._version import __version__
from .builder import GraphBuilder, OnnxGraph, OnnxNode

OPSET, IR_VERSION = 17, 8


def model_proto(
    builder: GraphBuilder,
    graph: OnnxGraph,
    inputs: Mapping[str, TensorSpec],
    outputs: list[TensorSpec],
    metadata: Mapping[str, str],
    properties: Mapping[str, Any],
) -> tuple[ModelProto, dict[str, Data]]:
    """The model without its initializers, and those."""
    used: set[str] = set()

    def renamed(name: str) -> str:
        return builder.renamed.get(name, name)

    def attribute(value: Any, name: str) -> Any:
        if isinstance(value, np.dtype):
            return helper.np_dtype_to_tensor_dtype(value)
        if isinstance(value, OnnxGraph):
            takes, gives = (
                [value_info(renamed(x.name), x.dtype, [None] * x.ndim) for x in values]
                for values in (value.inputs, value.outputs)
            )
            return graph_proto(value, name, takes, gives)
        return value

    def node_proto(node: OnnxNode) -> NodeProto:
        reads, makes = list(map(renamed, node.inputs)), list(map(renamed, node.outputs))
        attributes = {k: attribute(v, f"{makes[0]}/{k}") for k, v in node.attributes.items()}
        used.update(reads)
        return helper.make_node(node.op_type, reads, makes, makes[0], **attributes)

    def needed(nodes: list[OnnxNode]) -> Iterator[NodeProto]:
        return (node_proto(n) for n in nodes[::-1] if not used.isdisjoint(map(renamed, n.outputs)))

    def graph_proto(
        graph: OnnxGraph, name: str, takes: list[ValueInfoProto], gives: list[ValueInfoProto]
    ) -> GraphProto:
        used.update(y.name for y in gives)
        return helper.make_graph(list(needed(graph.nodes))[::-1], name, takes, gives)

    main = graph_proto(
        graph,
        "model",
        [value_info(name, *spec) for name, spec in inputs.items()],
        [value_info(y.name, *spec) for y, spec in zip(graph.outputs, outputs)],
    )
    arrays = {name: values() for name, values in builder.initializers.items() if name in used}
    return model_of(main, metadata, properties), arrays


def model_of(
    graph: GraphProto,
    metadata: Mapping[str, str],
    properties: Mapping[str, Any],
    opset: int = OPSET,
    ir_version: int = IR_VERSION,
) -> ModelProto:
    graph.name = properties.get("graph_name") or graph.name
    graph.doc_string = properties.get("graph_doc_string", "")
    model = helper.make_model(
        graph,
        ir_version=ir_version,
        opset_imports=[helper.make_opsetid("", opset)],
        producer_name="mxdnn",
        producer_version=__version__,
        **{key: value for key, value in properties.items() if not key.startswith("graph_")},
    )
    helper.set_model_props(model, dict(metadata))
    return model


def value_info(name: str, dtype: Any, shape: Any) -> ValueInfoProto:
    if kind := sequence_type(dtype):
        code = helper.np_dtype_to_tensor_dtype(kind.element.dtype)
        return helper.make_tensor_sequence_value_info(name, code, None)
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)
