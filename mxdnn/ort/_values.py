"""Tensors as ONNX Runtime wraps them and names their types."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from .._formats.onnx.arguments import element_type
from .._formats.onnx.package import messages
from .._ir.op import Data, DType

_ONNX_NAMES = {"float32": "float", "float64": "double"}


def type_name(dtype: DType) -> str:
    name = "string" if dtype.kind in "OSU" else _ONNX_NAMES.get(dtype.name, dtype.name)
    return f"tensor({name})"


def dtype_of(element: DTypeLike | int) -> DType:
    """From a NumPy type, or from one of `onnx.TensorProto`'s codes."""
    return element_type(element, "the value") if isinstance(element, int) else np.dtype(element)


def require_cpu(device_type: str) -> None:
    if device_type != "cpu":
        raise RuntimeError(f"device_type={device_type!r}, but mxdnn has only 'cpu'")


class OrtValue:
    """A tensor in the CPU's memory."""

    def __init__(self, _array: Data) -> None:
        self._array = _array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Data, /, device_type: str = "cpu", device_id: int = 0
    ) -> Self:
        """Shares the array's memory, if that is C-ordered."""
        require_cpu(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: DTypeLike | int,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> Self:
        """Zeros."""
        return cls.ortvalue_from_numpy(np.zeros(shape, dtype_of(element_type)), device_type)

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        """Shares the memory of another library's tensor, if that is C-ordered."""
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    def numpy(self) -> Data:
        """An array over the same memory."""
        return self._array.view()

    def update_inplace(self, data: "Data | OrtValue") -> None:
        """Overwrites the values with others of the same type and number."""
        source = data.numpy() if isinstance(data, OrtValue) else data
        if (source.dtype, source.size) != (self._array.dtype, self._array.size):
            raise RuntimeError(
                f"{source.dtype}{list(source.shape)} cannot overwrite "
                f"{self._array.dtype}{self.shape()}"
            )
        self._array[...] = source.reshape(self._array.shape)

    def shape(self) -> list[int]:
        """The size of each axis."""
        return list(self._array.shape)

    def data_type(self) -> str:
        """Such as "tensor(float)"."""
        return type_name(self._array.dtype)

    def element_type(self) -> int:
        """The code in `onnx.TensorProto`."""
        name = self.data_type().removeprefix("tensor(").removesuffix(")")
        return int(messages().TensorProto.DataType.Value(name.upper()))

    def tensor_size_in_bytes(self) -> int:
        """The size of its memory."""
        return self._array.nbytes

    def data_ptr(self) -> int:
        """The address of the first element."""
        return self._array.ctypes.data

    def device_name(self) -> str:
        """Always "cpu"."""
        return "cpu"

    def has_value(self) -> bool:
        """Always true."""
        return True

    def is_tensor(self) -> bool:
        """Always true."""
        return True

    def is_sparse_tensor(self) -> bool:
        """Always false."""
        return False

    def is_tensor_sequence(self) -> bool:
        """Always false."""
        return False

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()
