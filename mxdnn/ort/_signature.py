"""What a file declares of itself, and the checks that this puts on a call's inputs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._formats.onnx.document import Document
from .._ir.dim import Dim
from .._ir.op import Data, DType, Shape
from .._native.errors import Error, printable
from .._runtime.network import Network
from ._errors import InvalidArgument
from ._options import SessionOptions
from ._values import OrtValue, dtype_of, type_name

if TYPE_CHECKING:
    from onnx import TensorShapeProto, ValueInfoProto

Axis = int | str | None


@dataclass(frozen=True)
class ModelMetadata:
    """What the file says of itself."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]

    @classmethod
    def _of(cls, document: Document) -> Self:
        properties: dict[str, Any] = document.properties
        return cls(
            document.proto.producer_name,
            properties["graph_name"],
            properties["domain"],
            properties["doc_string"],
            properties["graph_doc_string"],
            properties["model_version"],
            dict(document.metadata),
        )


class NodeArg:
    """An input or an output."""

    def __init__(self, name: str, dtype: DType | None, shape: Iterable[Axis]) -> None:
        self.name, self._dtype, self._shape = name, dtype, tuple(shape)
        self._fixed = [(axis, n) for axis, n in enumerate(self._shape) if isinstance(n, int)]

    @property
    def type(self) -> str:
        """Such as "tensor(float)"."""
        return "" if self._dtype is None else type_name(self._dtype)

    @property
    def shape(self) -> list[Axis]:
        """A free axis is its name, or None. It is empty where the number of axes is unknown."""
        return list(self._shape)

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


def declared(value: "ValueInfoProto", options: SessionOptions) -> NodeArg:
    def size(axis: "TensorShapeProto.Dimension") -> Axis:
        if axis.HasField("dim_value") and axis.dim_value >= 0:
            return int(axis.dim_value)
        fixed = options._sizes_by_denotation.get(axis.denotation.lower())
        return options._sizes_by_name.get(axis.dim_param, fixed or axis.dim_param or None)

    tensor = value.type.tensor_type
    dtype = dtype_of(tensor.elem_type) if tensor.elem_type else None
    return NodeArg(value.name, dtype, map(size, tensor.shape.dim))


class _InferredArg(NodeArg):
    def __init__(self, declared: NodeArg, infer: Callable[[], Mapping[str, NodeArg]]) -> None:
        super().__init__(declared.name, declared._dtype, declared._shape)
        self._declared, self._infer = declared, infer

    def _inferred(self) -> NodeArg:
        return self._infer().get(self.name, self._declared)

    @property
    def type(self) -> str:
        return super().type or self._inferred().type

    @property
    def shape(self) -> list[Axis]:
        if self._shape and len(self._fixed) == len(self._shape):
            return list(self._shape)
        inferred = self._inferred().shape
        if len(inferred) != len(self._shape):
            return list(self._shape or inferred)
        return [
            ours if isinstance(ours, int) or theirs is None else theirs
            for ours, theirs in zip(inferred, self._shape)
        ]


def with_inference(
    outputs: Sequence[NodeArg], network: Network, inputs: Mapping[str, NodeArg]
) -> list[NodeArg]:
    """What the file leaves open is inferred when it is first read, since most only read names."""
    infer = cache(partial(_inferred_outputs, network, inputs))
    return [_InferredArg(output, infer) for output in outputs]


def _inferred_outputs(network: Network, inputs: Mapping[str, NodeArg]) -> dict[str, NodeArg]:
    ports, names = [], dict[int, Axis]()
    for port in network.inputs:
        axes = inputs[port.name].shape
        sizes = tuple(axis if isinstance(axis, int) else None for axis in axes)
        ports.append(port := port._replace(shape=port.shape and sizes))
        if spec := port.declared_spec():
            names |= zip(spec.shape, axes)

    def described(shape: Shape) -> list[Axis]:
        return [names.get(size) if isinstance(size, Dim) else size for size in shape]

    with suppress(Error):
        results = zip(network.outputs, network.declared_graph(ports).outputs)
        return {name: NodeArg(name, y.dtype, described(y.shape)) for name, y in results}
    return {}


def checked(value: object, argument: NodeArg) -> Data:
    """A list takes the declared type, and an array must have it already."""
    array = value if isinstance(value, np.ndarray) else _converted(value, argument)
    name, shape = argument.name, argument._shape
    if array.dtype != argument._dtype and type_name(array.dtype) != argument.type:
        raise InvalidArgument.because(
            f"Unexpected input data type for {printable(name)}. "
            f"Actual: ({type_name(array.dtype)}) , expected: ({argument.type})"
        )
    # ONNX Runtime takes a declared scalar for a shape that is unknown.
    if shape and array.ndim != len(shape):
        raise InvalidArgument.because(
            f"Invalid rank for input: {printable(name)} Got: {array.ndim} Expected: {len(shape)}"
        )
    for axis, size in argument._fixed:
        if array.shape[axis] != size:
            raise InvalidArgument.because(
                f"Got invalid dimensions for input: {printable(name)} "
                f"index: {axis} Got: {array.shape[axis]} Expected: {size}"
            )
    return array


def _converted(value: object, argument: NodeArg) -> Data:
    if isinstance(value, OrtValue):
        return value.numpy()
    if not isinstance(value, list):
        raise RuntimeError(
            f"input {argument.name!r} is a {type(value).__name__}, "
            "expected a NumPy array, a list or an OrtValue"
        )
    try:
        return np.array(value, argument._dtype)
    except (ValueError, TypeError, OverflowError) as error:
        raise RuntimeError(f"input {argument.name!r} is no {argument.type}: {error}") from None
