"""Imports the operators that ONNX defines as functions of others, by expanding their schemas.

A function's body may depend on the types and ranks of its inputs, so it is built while tracing.
"""

import functools
from collections.abc import Mapping, Sequence
from inspect import Parameter, Signature
from typing import Any, TypeAlias

import numpy as np
from onnx import AttributeProto, FunctionProto, ModelProto, TypeProto, defs, helper, numpy_helper

from ..._ir import dtypes
from ..._ir.dim import is_static
from ..._ir.symbol import Symbol
from ..._native.errors import UnsupportedError
from ..files import InMemory
from .arguments import ConstantSymbol
from .document import Document
from .graph import flattened, needed
from .importers import NEWEST_OPSET, Importer, importer_of
from .interpreter import Interpreter

Schema: TypeAlias = Any
"""An OpSchema, whose stubs leave out its functions."""


@functools.lru_cache(256)
def function_importer(kind: str, opset: int) -> Importer | None:
    if not defs.has(kind, opset := min(opset, NEWEST_OPSET)):
        return None
    schema: Schema = defs.get_schema(kind, opset)
    is_function = schema.has_function or schema.has_context_dependent_function
    if not is_function or any(a.type == a.type.GRAPH for a in schema.attributes.values()):
        return None
    function = functools.partial(_expand, schema)
    return Importer(function, _signature(schema), frozenset(), frozenset(), (), schema.max_output)


def _signature(schema: Schema) -> Signature:
    def parameter(name: str, kind: Any, is_required: bool) -> Parameter:
        return Parameter(name, kind, default=Parameter.empty if is_required else None)

    inputs = [
        Parameter(f"input_{n}", Parameter.VAR_POSITIONAL)
        if each.option == each.option.Variadic
        else parameter(f"input_{n}", Parameter.POSITIONAL_ONLY, n < schema.min_input)
        for n, each in enumerate(schema.inputs)
    ]
    required = {name: each.required for name, each in schema.attributes.items()}
    keywords = (required | {"output_count": True}).items()
    return Signature([*inputs, *(parameter(k, Parameter.KEYWORD_ONLY, v) for k, v in keywords)])


def _expand(
    schema: Schema, *inputs: Symbol | None, output_count: int, **attributes: Any
) -> list[Symbol]:
    names = ["" if x is None else formal for formal, x in _named(schema.inputs, inputs)]
    outputs = [formal for formal, _ in _named(schema.outputs, range(output_count))]
    call = _call(schema, names, outputs, attributes, list(map(_type_of, inputs)))
    document = Document(InMemory(call.SerializeToString()))
    leaves = {name: x for name, x in zip(names, inputs) if x is not None}
    for name, stored in document.tensors.items():
        leaves[name] = ConstantSymbol(stored.to_numpy().astype(dtypes.working(stored.dtype)))
    operations = needed(document.operations, leaves, outputs)
    for operation in flattened(operations):
        importer = importer_of(operation.kind, operation.opset)
        if objection := operation.kind if importer is None else importer.objection(operation):
            raise UnsupportedError(f"ONNX defines it by {objection}, which is not supported")
    return Interpreter(leaves, ()).run(operations, outputs)


def _named(formals: Sequence[Any], actuals: Sequence[Any]) -> list[tuple[str, Any]]:
    """The last formal parameter may stand for any number."""
    return [(f"{formals[min(n, len(formals) - 1)].name}:{n}", x) for n, x in enumerate(actuals)]


def _type_of(x: Symbol | None) -> TypeProto:
    if x is None:
        return TypeProto()
    shape = [size if is_static([size]) else None for size in x.shape]
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(x.dtype), shape)


def _call(
    schema: Schema,
    inputs: list[str],
    outputs: list[str],
    attributes: Mapping[str, Any],
    types: list[TypeProto],
) -> ModelProto:
    """A model of the one node, which holds the function as if it were its own."""
    node = helper.make_node(schema.name, inputs, outputs)
    for name, formal in schema.attributes.items():
        if name in attributes:
            node.attribute.append(_attribute(formal, attributes[name]))
        elif formal.default_value.type:
            node.attribute.append(formal.default_value)
    if schema.has_context_dependent_function:
        body = schema.get_context_dependent_function_with_opset_version(
            max(schema.context_dependent_function_opset_versions),
            node.SerializeToString(),
            [each.SerializeToString() for each in types],
        )
    else:
        body = schema.get_function_with_opset_version(max(schema.function_opset_versions))
    if not body:
        raise UnsupportedError("ONNX does not define it for these inputs and attributes")
    graph = helper.make_graph(
        [node], "call", [], list(map(helper.make_empty_tensor_value_info, outputs))
    )
    function = FunctionProto.FromString(body)
    return helper.make_model(graph, functions=[function], opset_imports=function.opset_import)


def _attribute(formal: Any, value: Any) -> AttributeProto:
    proto = numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
    return helper.make_attribute(formal.name, proto, attr_type=formal.type.value)
