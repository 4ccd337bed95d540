"""Reads an ONNX file into plain data. Of the importer's modules, only this one needs onnx."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from ..._array.creation import array, empty
from ..._array.layout_array import LayoutArray
from ..._compile.op import Data, DType, Shape
from ..._native.errors import ModelError, UnsupportedError
from .graph import Operation
from .translation import element_type
from .wire import Extent, without_weights

_OWN_DOMAINS = ("", "ai.onnx")
_LITERALS = {"value_float": "f4", "value_floats": "f4", "value_int": "i8", "value_ints": "i8"}


class Stored:
    """A tensor of the file, which is read only if it is needed."""

    def __init__(self, proto: onnx.TensorProto, path: Path, extent: Extent | None = None) -> None:
        self._proto, self._path, self._extent = proto, path, extent
        self.shape: Shape = tuple(proto.dims)

    @property
    def dtype(self) -> DType:
        return element_type(self._proto.data_type, f"tensor {self._proto.name!r}")

    def to_numpy(self) -> Data:
        return self.read().to_numpy()

    def read(self) -> LayoutArray:
        name, dtype = self._proto.name, self.dtype
        if min(self.shape, default=0) < 0:
            raise ModelError(f"tensor {name!r} has shape {self.shape}")
        nbytes = math.prod(self.shape) * dtype.itemsize
        if self._proto.data_location == onnx.TensorProto.EXTERNAL:
            path, extent = self._external(nbytes)
        elif self._extent is not None:
            path, extent = self._path, self._extent
        else:
            try:
                return array(onnx.numpy_helper.to_array(self._proto))
            except ValueError as error:
                raise ModelError(f"tensor {name!r} is damaged: {error}") from None
        if extent.stop - extent.start != nbytes:
            raise ModelError(
                f"tensor {name!r} of shape {self.shape} and dtype {dtype} needs {nbytes} bytes, "
                f"but has {extent.stop - extent.start}"
            )
        result = empty(self.shape, dtype)
        with path.open("rb") as file:
            file.seek(extent.start)
            if file.readinto(np.asarray(result).reshape(-1).view(np.uint8).data) != nbytes:
                raise ModelError(f"{path.name} ends within tensor {name!r}")
        return result

    def _external(self, nbytes: int) -> tuple[Path, Extent]:
        entries = {entry.key: entry.value for entry in self._proto.external_data}
        location = _text(entries.get("location", ""))
        whereabouts = f"tensor {self._proto.name!r} is stored in {location!r}"
        try:
            start, length = int(entries.get("offset", 0)), int(entries.get("length", nbytes))
            path = (self._path.parent / location.replace("\\", "/")).resolve()
        except (ValueError, RuntimeError) as error:  # the latter is a loop of links
            raise ModelError(f"{whereabouts}, at a place that is not valid: {error}") from None
        # In a cache of downloads, the model and its data are both links into one other folder.
        folders = self._path.parent.resolve(), self._path.resolve().parent
        if not any(map(path.is_relative_to, folders)):
            raise ModelError(f"{whereabouts}, which is outside the model's folder")
        if not path.is_file():
            raise ModelError(f"{whereabouts}, which is missing. Put that file beside the model")
        if not 0 <= start <= start + length <= path.stat().st_size:
            raise ModelError(
                f"{whereabouts}, which is cut short: it should reach from byte {start} to "
                f"{start + length}"
            )
        return path, Extent(start, start + length)


class Document:
    """Constant nodes count among its tensors, since some exporters keep the weights in them."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            skeleton, extents = without_weights(file)
        try:
            model = onnx.ModelProto.FromString(skeleton)
        except DecodeError:
            raise ModelError("it is damaged, or is not an ONNX file") from None
        if not model.graph.output:
            raise ModelError("it has no graph with outputs, so it is damaged or not an ONNX model")
        if not model.opset_import:
            raise ModelError("it names no opset, so it is cut short or damaged")
        if model.graph.sparse_initializer:
            raise UnsupportedError("sparse initializers are not supported")
        own = (entry.version for entry in model.opset_import if entry.domain in _OWN_DOMAINS)
        self.opset: int = next(own, onnx.defs.onnx_opset_version())
        self.tensors = {
            _text(proto.name): Stored(proto, path, extent)
            for proto, extent in zip(model.graph.initializer, extents)
        }
        graph = _inlined(model).graph if model.functions else model.graph
        self.inputs = {_text(v.name): v.type for v in graph.input if v.name not in self.tensors}
        self.outputs = tuple(_text(value.name) for value in graph.output)
        self.output_types = {v.name: v.type.tensor_type.elem_type for v in graph.output}
        self.operations: list[Operation] = []
        for node in graph.node:
            if (literal := _literal(node)) is None:
                self.operations.append(self._operation(node))
            else:
                self.tensors[_text(node.output[0])] = Stored(literal, path)

    def declared(self, name: str) -> tuple[DType, tuple[int | None, ...] | None]:
        """An input's type and shape."""
        if not self.inputs[name].HasField("tensor_type"):
            raise UnsupportedError(f"input {name!r} is not a tensor")
        tensor = self.inputs[name].tensor_type
        shape = tuple(size.dim_value if size.dim_value > 0 else None for size in tensor.shape.dim)
        dtype = element_type(tensor.elem_type, f"input {name!r}")
        return dtype, shape if tensor.HasField("shape") else None

    def _operation(self, node: onnx.NodeProto) -> Operation:
        kind = _text(node.op_type)
        inputs, outputs = _names(node.input), _names(node.output)
        return Operation(
            kind if node.domain in _OWN_DOMAINS else f"{_text(node.domain)}.{kind}",
            _text(node.name) or next(filter(None, outputs), kind),
            inputs,
            outputs,
            {_text(attribute.name): self._attribute(attribute) for attribute in node.attribute},
        )

    def _attribute(self, attribute: onnx.AttributeProto) -> Any:
        """Numbers, strings, arrays and lists of them. Graphs and types have no plain form."""

        def plain(value: Any) -> Any:
            if isinstance(value, onnx.TensorProto):
                return Stored(value, self._path).to_numpy()
            if isinstance(value, bytes):
                return value.decode(errors="replace")
            return value if isinstance(value, int | float) else None

        if attribute.type == attribute.UNDEFINED or attribute.ref_attr_name:
            raise ModelError(f"attribute {attribute.name!r} has no value")
        value = onnx.helper.get_attribute_value(attribute)
        return list(map(plain, value)) if isinstance(value, list) else plain(value)


def _text(value: str | bytes) -> str:
    if isinstance(value, bytes):  # as protobuf hands over a string that is not UTF-8
        raise ModelError(f"it is damaged: the name {value!r:.60} is not text")
    return value


def _names(listed: Any) -> tuple[str, ...]:
    names = list(map(_text, listed))
    while names and not names[-1]:
        names.pop()
    return tuple(names)


def _literal(node: onnx.NodeProto) -> onnx.TensorProto | None:
    is_constant = node.op_type == "Constant" and node.domain in _OWN_DOMAINS
    if not is_constant or not len(node.attribute) == len(node.output) == 1:
        return None
    (attribute,) = node.attribute
    if attribute.name in _LITERALS:
        value = onnx.helper.get_attribute_value(attribute)
        return onnx.numpy_helper.from_array(np.array(value, _LITERALS[attribute.name]))
    return attribute.t if attribute.name == "value" else None


def _inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    from onnx.inliner import inline_local_functions

    try:
        return inline_local_functions(model)
    except (RuntimeError, ValueError, onnx.checker.ValidationError) as error:
        raise ModelError(f"its functions cannot be inlined: {error}") from None
