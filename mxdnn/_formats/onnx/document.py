"""Reads an ONNX file into plain data."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from ..._compile.op import DType
from ..._native.errors import ModelError, UnsupportedError
from .graph import Condition, Operation
from .package import messages, require_onnx
from .stored import Stored, text
from .translation import element_type
from .wire import without_weights

if TYPE_CHECKING:
    from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto

_OWN_DOMAINS = ("", "ai.onnx")
_NEWEST_OPSET = 2**31
_BRANCHES = {"then_branch": True, "else_branch": False}
_FLOAT, _INT64 = 1, 7
_ATTRIBUTE_FIELDS = {1: "f", 2: "i", 3: "s", 4: "t", 6: "floats", 7: "ints", 8: "strings"}


class Document:
    """Constant nodes count among its tensors, since some exporters keep the weights in them."""

    def __init__(self, path: Path) -> None:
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
        own = (entry.version for entry in model.opset_import if entry.domain in _OWN_DOMAINS)
        self._path = path
        self.opset: int = next(own, _NEWEST_OPSET)
        self.tensors = {
            text(proto.name): Stored(proto, path, extent)
            for proto, extent in zip(model.graph.initializer, extents)
        }
        graph = _inlined(model).graph if model.functions else model.graph
        self.inputs = {text(v.name): v.type for v in graph.input if v.name not in self.tensors}
        self.outputs = tuple(text(value.name) for value in graph.output)
        self.output_types = {v.name: v.type.tensor_type.elem_type for v in graph.output}
        self.operations: list[Operation] = []
        self._add_nodes(graph, text, ())

    @property
    def internals(self) -> tuple[str, ...]:
        unconditional = (operation for operation in self.operations if not operation.conditions)
        return tuple(name for operation in unconditional for name in operation.outputs if name)

    def declared(self, name: str) -> tuple[DType, tuple[int | None, ...] | None]:
        """An input's type and shape."""
        if not self.inputs[name].HasField("tensor_type"):
            raise UnsupportedError(f"input {name!r} is not a tensor")
        tensor = self.inputs[name].tensor_type
        shape = tuple(size.dim_value if size.dim_value > 0 else None for size in tensor.shape.dim)
        dtype = element_type(tensor.elem_type, f"input {name!r}")
        return dtype, shape if tensor.HasField("shape") else None

    def _add_nodes(
        self, graph: "GraphProto", rename: Callable[[str], str], conditions: tuple[Condition, ...]
    ) -> None:
        if graph.sparse_initializer:
            raise UnsupportedError("sparse initializers are not supported")
        for node in graph.node:
            if not (kind := text(node.op_type)):
                raise ModelError(f"it is damaged: node {node.name!r} has no operator")
            kind = kind if node.domain in _OWN_DOMAINS else f"{text(node.domain)}.{kind}"
            inputs, outputs = (_trimmed([*map(rename, n)]) for n in (node.input, node.output))
            name = text(node.name) or next(filter(None, outputs), kind)
            if kind == "Constant" and len(outputs) == 1 and (tensor := _literal(node)) is not None:
                self.tensors[outputs[0]] = Stored(tensor, self._path)
                continue
            attributes = {text(each.name): self._attribute(each) for each in node.attribute}
            if kind == "If" and len(inputs) == 1 and attributes.keys() == _BRANCHES.keys():
                graphs, attributes = {each.name: each.g for each in node.attribute}, {}
                for key, truth in _BRANCHES.items():
                    within = (*conditions, (inputs[0], truth))
                    prefix = f"{name}#{len(self.operations)}/{key}/"
                    inputs += self._add_branch(graphs[key], prefix, rename, within)
            self.operations.append(Operation(kind, name, inputs, outputs, attributes, conditions))

    def _add_branch(
        self,
        graph: "GraphProto",
        prefix: str,
        outer: Callable[[str], str],
        conditions: tuple[Condition, ...],
    ) -> tuple[str, ...]:
        """Merges a branch into the one graph, and returns what its outputs are called there."""
        own = {name for node in graph.node for name in node.output if name}
        own |= {tensor.name for tensor in graph.initializer}

        def rename(name: str) -> str:
            return prefix + text(name) if name in own else outer(name)

        self.tensors |= {rename(t.name): Stored(t, self._path) for t in graph.initializer}
        self._add_nodes(graph, rename, conditions)
        return tuple(rename(value.name) for value in graph.output)

    def _attribute(self, attribute: "AttributeProto") -> Any:
        """A number, a string, a list of those, or an array. Graphs and the like give None."""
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
                return Stored(attribute.t, self._path).to_numpy()
        return None


def _trimmed(names: list[str]) -> tuple[str, ...]:
    while names and not names[-1]:
        names.pop()
    return tuple(names)


def _literal(node: "NodeProto") -> "TensorProto | None":
    """A Constant node's value, unless that is sparse or made of strings."""
    tensor: Callable[..., TensorProto] = messages().TensorProto
    match [(each.name, each) for each in node.attribute]:
        case [("value", given)]:
            return cast("TensorProto", given.t)
        case [("value_float", given)]:
            return tensor(data_type=_FLOAT, float_data=[given.f])
        case [("value_floats", given)]:
            return tensor(data_type=_FLOAT, float_data=given.floats, dims=[len(given.floats)])
        case [("value_int", given)]:
            return tensor(data_type=_INT64, int64_data=[given.i])
        case [("value_ints", given)]:
            return tensor(data_type=_INT64, int64_data=given.ints, dims=[len(given.ints)])
    return None


def _inlined(model: "ModelProto") -> "ModelProto":
    refusals = RuntimeError, ValueError, require_onnx().checker.ValidationError
    from onnx.inliner import inline_local_functions

    try:
        return inline_local_functions(model)
    except refusals as error:
        raise ModelError(f"its functions cannot be inlined: {error}") from None
