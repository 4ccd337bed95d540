"""Reads an ONNX file into plain data."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from ..._native.errors import Error, ModelError, UnsupportedError, blame
from ..._runtime.network import Port
from ..files import Source
from .arguments import FLOAT, FLOAT16, INT64, element_type
from .functions import Functions
from .graph import Operation, Subgraph
from .importers import NEWEST_OPSET
from .package import messages
from .stored import StoredTensor, text
from .wire import without_weights

if TYPE_CHECKING:
    from onnx import (
        AttributeProto,
        FunctionProto,
        GraphProto,
        ModelProto,
        NodeProto,
        OperatorSetIdProto,
        TensorProto,
        TypeProto,
    )

_OWN_DOMAINS = ("", "ai.onnx")
_ATTRIBUTE_FIELDS = {1: "f", 2: "i", 3: "s", 4: "t", 6: "floats", 7: "ints", 8: "strings", 13: "tp"}


class _Scope(NamedTuple):
    """Where nodes stand: in the graph itself, in a subgraph, or in one call of a function."""

    rename: Callable[[str], str]
    opset: int
    operations: list[Operation]
    """Where they go."""
    arguments: Mapping[str, "AttributeProto"] = {}
    """The attributes of the call."""
    suffix: str = ""
    """What tells the names in this call from those in others."""
    depth: int = 0


class Document:
    """Constant nodes count among its tensors, since some exporters keep the weights in them."""

    def __init__(self, path: Source) -> None:
        model = messages().ModelProto()
        from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

        with path.open("rb") as file:
            skeleton, extents = without_weights(file)
        try:
            model.ParseFromString(skeleton)
        except DecodeError:
            raise ModelError("it is damaged, or is not an ONNX file") from None
        if not model.graph.output:
            raise ModelError("it has no graph with outputs, so it is damaged or not an ONNX model")
        if not model.opset_import:
            raise ModelError("it names no opset, so it is cut short or damaged")
        self.proto: ModelProto = model
        """Without the contents of its larger initializers."""
        self._path, self._functions = path, Functions(model)
        self.opset = _opset(model.opset_import, NEWEST_OPSET)
        self.tensors = {
            text(proto.name): StoredTensor(proto, path, extent)
            for proto, extent in zip(model.graph.initializer, extents)
        }
        graph = model.graph
        self.inputs = {text(v.name): v.type for v in graph.input if v.name not in self.tensors}
        self.outputs = tuple(text(value.name) for value in graph.output)
        self._output_types = {value.name: value.type for value in graph.output}
        self.metadata = {_prose(entry.key): _prose(entry.value) for entry in model.metadata_props}
        self.properties = {
            "doc_string": _prose(model.doc_string),
            "domain": _prose(model.domain),
            "model_version": model.model_version,
            "graph_name": _prose(graph.name),
            "graph_doc_string": _prose(graph.doc_string),
        }
        self._subgraph_count = 0
        self.operations: list[Operation] = []
        self._add_graph(graph, _Scope(text, self.opset, self.operations))

    @property
    def internals(self) -> tuple[str, ...]:
        return tuple(name for operation in self.operations for name in operation.outputs if name)

    @property
    def halves(self) -> list[str]:
        """The inputs and tensors that are float16."""
        codes = {name: kind.tensor_type.elem_type for name, kind in self.inputs.items()}
        codes |= {name: stored.code for name, stored in self.tensors.items()}
        return [name for name, code in codes.items() if code == FLOAT16]

    def input_port(self, name: str) -> Port:
        if not self.inputs[name].HasField("tensor_type"):
            raise UnsupportedError(f"input {name!r} is not a tensor")
        return _port(name, self.inputs[name], f"input {name!r}")

    def require_tensors(self, outputs: Iterable[str]) -> None:
        for name in outputs:
            if name in self._output_types and self._output_types[name].HasField("sequence_type"):
                raise UnsupportedError(f"output {name!r} is not a tensor")

    def output_port(self, name: str) -> Port:
        """The file declares nothing of an inner value, and need not declare an output's type."""
        if name in self._output_types:
            with suppress(UnsupportedError):
                return _port(name, self._output_types[name], f"output {name!r}")
        return Port(name, None)

    def _add_graph(self, graph: "GraphProto", scope: _Scope) -> None:
        if graph.sparse_initializer:
            raise UnsupportedError("sparse initializers are not supported")
        for node in graph.node:
            self._add_node(node, scope)

    def _add_node(self, node: "NodeProto", scope: _Scope) -> None:
        if not (kind := text(node.op_type)):
            raise ModelError(f"it is damaged: node {node.name!r} has no operator")
        kind = kind if node.domain in _OWN_DOMAINS else f"{text(node.domain)}.{kind}"
        protos = _attributes_of(node, scope)
        if scope.suffix:
            self._functions.charge(node, protos.values(), scope.depth)
        inputs = _trimmed(map(scope.rename, node.input))
        outputs = tuple(map(scope.rename, node.output))
        if (function := self._functions.called_by(node)) is not None:
            self._add_call(function, inputs, outputs, protos, scope)
            return
        graphs = {key: each.g for key, each in protos.items() if each.type == each.GRAPH}
        if kind != "Split" and not graphs:  # which make a value for each output, named or not
            outputs = _trimmed(outputs)
        name = text(node.name) + scope.suffix if node.name else next(filter(None, outputs), kind)
        if kind == "Constant" and len(outputs) == 1 and (tensor := _literal(protos)) is not None:
            self.tensors[outputs[0]] = StoredTensor(tensor, self._path)
            return
        attributes = {key: self._attribute(each) for key, each in protos.items()}
        for key, graph in graphs.items():
            try:
                attributes[key] = self._subgraph(graph, key, scope)
            except Error as error:
                blame(error, f"node {name!r} ({kind}): its {key}")
                raise
        scope.operations.append(Operation(kind, name, inputs, outputs, attributes, scope.opset))

    def _subgraph(self, graph: "GraphProto", key: str, outer: _Scope) -> Subgraph:
        """Its values get names of their own, and its initializers join the model's."""
        own = {name for node in graph.node for name in node.output if name}
        own |= {value.name for value in (*graph.input, *graph.initializer)}
        self._subgraph_count += 1
        prefix = f"{key}#{self._subgraph_count}/"

        def rename(name: str) -> str:
            return prefix + text(name) if name in own else outer.rename(name)

        stored = {rename(t.name): StoredTensor(t, self._path) for t in graph.initializer}
        self.tensors |= stored
        scope = outer._replace(rename=rename, operations=[], depth=outer.depth + 1)
        self._add_graph(graph, scope)
        ports = [_inner_port(rename(value.name), value.type) for value in graph.input]
        inputs = [port for port in ports if port.name not in stored]
        return Subgraph.of(inputs, scope.operations, [rename(y.name) for y in graph.output])

    def _add_call(
        self,
        function: "FunctionProto",
        inputs: tuple[str, ...],
        outputs: tuple[str, ...],
        attributes: Mapping[str, "AttributeProto"],
        outer: _Scope,
    ) -> None:
        """Inlines it. ONNX's own inliner drops default attributes, and refuses another opset."""
        if len(inputs) > len(function.input) or len(outputs) > len(function.output):
            raise ModelError(f"function {function.name!r} is given too many inputs or outputs")
        self._functions.calls += 1
        suffix = f"__{self._functions.calls}"
        names = dict.fromkeys(["", *function.input], "") | dict(zip(function.input, inputs))
        for formal, actual in zip(function.output, outputs):
            if actual and names.setdefault(formal, actual) != actual:
                copy = Operation("Identity", actual, (names[formal],), (actual,), {}, outer.opset)
                outer.operations.append(copy)

        def rename(name: str) -> str:
            if name not in names:
                names[name] = self._functions.fresh(text(name) + suffix)
            return names[name]

        opset = _opset(function.opset_import, outer.opset)
        arguments = {**{each.name: each for each in function.attribute_proto}, **attributes}
        scope = _Scope(rename, opset, outer.operations, arguments, suffix, outer.depth + 1)
        for node in function.node:
            self._add_node(node, scope)

    def _attribute(self, attribute: "AttributeProto") -> Any:
        """A number, a string, a list of those, an array, or a type's dtype. Others give None."""
        if attribute.type == attribute.UNDEFINED or attribute.ref_attr_name:
            raise ModelError(f"attribute {attribute.name!r} has no value")
        match _ATTRIBUTE_FIELDS.get(attribute.type):
            case "f" | "i" as field:
                return getattr(attribute, field)
            case "floats" | "ints" as field:
                return list(getattr(attribute, field))
            case "s":
                return attribute.s.decode(errors="replace")
            case "strings":
                return [string.decode(errors="replace") for string in attribute.strings]
            case "t":
                return StoredTensor(attribute.t, self._path).to_numpy()
            case "tp":
                inner = attribute.tp.sequence_type.elem_type
                code = attribute.tp.tensor_type.elem_type or inner.tensor_type.elem_type
                return element_type(code, f"attribute {attribute.name!r}")
        return None


def _port(name: str, declared: "TypeProto", owner: str) -> Port:
    tensor = declared.tensor_type
    dtype, axes = element_type(tensor.elem_type, owner), tensor.shape.dim
    if not tensor.HasField("shape"):
        return Port(name, dtype)
    shape = tuple(axis.dim_value if axis.dim_value > 0 else None for axis in axes)
    return Port(name, dtype, shape, axis_names=tuple(_prose(a.dim_param) or None for a in axes))


def _inner_port(name: str, declared: "TypeProto") -> Port:
    """A subgraph need not declare an input's type, and that may be a sequence."""
    is_tensor = bool(declared.tensor_type.elem_type)
    return _port(name, declared, f"input {name!r}") if is_tensor else Port(name, None)


def _prose(value: str | bytes) -> str:
    """Protobuf hands over a string that is not UTF-8 as bytes. No result depends on these."""
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _opset(imports: Iterable["OperatorSetIdProto"], default: int) -> int:
    return next((entry.version for entry in imports if entry.domain in _OWN_DOMAINS), default)


def _attributes_of(node: "NodeProto", scope: _Scope) -> dict[str, "AttributeProto"]:
    """One that refers to an attribute of the call is left out if the call has none."""
    attributes = {}
    for each in node.attribute:
        if not (each.ref_attr_name and scope.suffix):
            attributes[text(each.name)] = each
        elif each.ref_attr_name in scope.arguments:
            attributes[text(each.name)] = scope.arguments[each.ref_attr_name]
    return attributes


def _trimmed(padded: Iterable[str]) -> tuple[str, ...]:
    names = list(padded)
    while names and not names[-1]:
        names.pop()
    return tuple(names)


def _literal(attributes: Mapping[str, "AttributeProto"]) -> "TensorProto | None":
    """A Constant node's value, unless that is sparse or made of strings."""
    tensor: Callable[..., TensorProto] = messages().TensorProto
    match list(attributes.items()):
        case [("value", entry)]:
            return entry.t
        case [("value_float", entry)]:
            return tensor(data_type=FLOAT, float_data=[entry.f])
        case [("value_floats", entry)]:
            return tensor(data_type=FLOAT, float_data=entry.floats, dims=[len(entry.floats)])
        case [("value_int", entry)]:
            return tensor(data_type=INT64, int64_data=[entry.i])
        case [("value_ints", entry)]:
            return tensor(data_type=INT64, int64_data=entry.ints, dims=[len(entry.ints)])
    return None
