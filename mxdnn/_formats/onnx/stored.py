"""The tensors of an ONNX file, wherever it keeps them."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..._array.creation import array, empty
from ..._array.layout_array import LayoutArray
from ..._array.protocols import readable
from ..._ir.op import Data, DType, Shape
from ..._native.errors import ModelError
from ..._native.runtime import prefault
from ..files import Source
from .arguments import element_type
from .graph import Operation
from .wire import Extent

if TYPE_CHECKING:
    from onnx import TensorProto

_LISTS = {
    "float32": "float_data",
    "float64": "double_data",
    "int64": "int64_data",
    "uint32": "uint64_data",
    "uint64": "uint64_data",
}
_WIDENED = {21: 2, 22: 3}
"""The codes of UINT4 and INT4, with those of UINT8 and INT8."""


class StoredTensor:
    """A tensor of the file, which is read only if it is needed."""

    def __init__(self, proto: "TensorProto", path: Source, extent: Extent | None = None) -> None:
        self._proto, self._path, self._extent = proto, path, extent
        self.shape: Shape = tuple(proto.dims)
        self.code: int = proto.data_type

    @property
    def dtype(self) -> DType:
        """Integers of four bits are read as bytes."""
        return element_type(_WIDENED.get(self.code, self.code), f"tensor {self._proto.name!r}")

    def to_numpy(self) -> Data:
        return readable(self.read()).copy()  # `to_numpy` would make a plan for each shape

    def read(self) -> LayoutArray:
        if min(self.shape, default=0) < 0:
            raise ModelError(f"tensor {self._proto.name!r} has shape {self.shape}")
        if self.code not in _WIDENED:
            return self._elements(self.shape)
        size = math.prod(self.shape)
        pairs = self._elements(((size + 1) // 2,)).to_numpy()
        return array((np.stack([pairs << 4, pairs], 1) >> 4).ravel()[:size].reshape(self.shape))

    def _elements(self, shape: Shape) -> LayoutArray:
        dtype = self.dtype
        nbytes = math.prod(shape) * dtype.itemsize
        if self._proto.data_location == self._proto.EXTERNAL:
            path, extent = self._external(nbytes)
        elif self._extent is not None:
            path, extent = self._path, self._extent
        else:
            content = self._embedded()
            self._require_size(content.nbytes, nbytes)
            result = empty(shape, dtype)
            np.asarray(result)[...] = content.view(dtype).reshape(
                shape
            )  # `array` would make a plan
            return result
        self._require_size(extent.stop - extent.start, nbytes)
        result = empty(shape, dtype)
        with path.open("rb") as file, np.asarray(result).reshape(-1).view(np.uint8).data as target:
            prefault(target)
            file.seek(extent.start)
            count = file.readinto(target)
        self._require_size(count, nbytes)
        return result

    def _require_size(self, found: int, expected: int) -> None:
        if found != expected:
            raise ModelError(
                f"tensor {self._proto.name!r} of shape {self.shape} and dtype {self.dtype} needs "
                f"{expected} bytes, but has {found}"
            )

    def _embedded(self) -> Data:
        if self._proto.HasField("raw_data"):
            return np.frombuffer(self._proto.raw_data, np.uint8)
        if field := _LISTS.get(self.dtype.name):
            return np.asarray(getattr(self._proto, field)).astype(self.dtype, copy=False)
        # The other types, float16 among them, are listed as the integers that have their bits.
        return np.asarray(self._proto.int32_data, np.int32).astype(f"u{self.dtype.itemsize}")

    def _external(self, nbytes: int) -> tuple[Source, Extent]:
        entries = {entry.key: entry.value for entry in self._proto.external_data}
        location = text(entries.get("location", ""))
        whereabouts = f"tensor {self._proto.name!r} is stored in {location!r}"
        if not isinstance(self._path, Path):
            raise ModelError(f"{whereabouts}, beside the model's file. Load the model by its path")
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


def require_whole_bytes(
    operations: Iterable[Operation], tensors: Mapping[str, StoredTensor]
) -> None:
    """Only dequantising means the same on four bits and on eight."""
    for operation in operations:
        if not operation.kind.endswith("DequantizeLinear"):
            for name in filter(tensors.__contains__, operation.inputs):
                element_type(tensors[name].code, f"tensor {name!r} of node {operation.name!r}")


def text(value: str | bytes) -> str:
    if isinstance(value, bytes):  # as protobuf hands over a string that is not UTF-8
        raise ModelError(f"it is damaged: the name {value!r:.60} is not text")
    return value
