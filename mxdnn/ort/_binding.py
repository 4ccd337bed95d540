"""Inputs and outputs that are bound to a session ahead of its calls."""

import ctypes
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from .._ir.op import Data
from ._values import OrtValue, dtype_of, require_cpu

if TYPE_CHECKING:
    from ._session import InferenceSession


class IOBinding:
    """What `InferenceSession.run_with_iobinding` reads and writes."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, OrtValue] = {}
        self._targets: dict[str, OrtValue | None] = {}
        """The outputs that are asked for, each with the memory that it goes to, if any."""
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Data) -> None:
        """Each call reads the array as it then is, if it is C-ordered."""
        self._inputs[name] = OrtValue.ortvalue_from_numpy(arr_on_cpu)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        """Each call reads the value as it then is."""
        self._inputs[name] = ortvalue

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Each call reads the memory at that address, which the caller keeps alive."""
        require_cpu(device_type)
        self._inputs[name] = _at_address(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """Each call writes the output into the value."""
        self._targets[name] = self._results[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Each call writes the output at `buffer_ptr`, or without one into new memory."""
        require_cpu(device_type)
        if buffer_ptr is None:
            self._targets[name] = None
        elif element_type is None or shape is None:
            raise ValueError("buffer_ptr needs element_type and shape")
        else:
            self.bind_ortvalue_output(name, _at_address(buffer_ptr, element_type, shape))

    def get_outputs(self) -> list[OrtValue]:
        """The last call's results, in the order in which they were bound."""
        return [self._results[name] for name in self._targets if name in self._results]

    def copy_outputs_to_cpu(self) -> list[Data]:
        """Copies of `get_outputs`, as arrays."""
        return [value.numpy().copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        """Unbinds all inputs."""
        self._inputs = {}

    def clear_binding_outputs(self) -> None:
        """Unbinds all outputs."""
        self._targets, self._results = {}, {}

    def synchronize_inputs(self) -> None:
        """Has no effect: there is no other device to wait for."""

    def synchronize_outputs(self) -> None:
        """Has no effect: there is no other device to wait for."""

    def _fill(self, run: Callable[[list[str], Mapping[str, OrtValue]], list[Data]]) -> None:
        if not self._targets:
            raise RuntimeError("no output is bound")
        results = dict(zip(self._targets, run(list(self._targets), self._inputs)))
        targets = {name: value.numpy() for name, value in self._targets.items() if value}
        for name, target in targets.items():
            if (target.dtype, target.shape) != (results[name].dtype, results[name].shape):
                raise RuntimeError(
                    f"output {name!r} is {results[name].dtype}{list(results[name].shape)}, "
                    f"but it is bound to {target.dtype}{list(target.shape)}"
                )
        for name, target in targets.items():
            target[...] = results[name]
        self._results = {name: self._targets[name] or OrtValue(y) for name, y in results.items()}


def _at_address(address: int, element: DTypeLike | int, shape: Sequence[int]) -> OrtValue:
    dtype, count = dtype_of(element), math.prod(shape)
    if count and not address:
        raise RuntimeError("buffer_ptr is null")
    memory = (ctypes.c_byte * (count * dtype.itemsize)).from_address(address)
    return OrtValue(np.ndarray(tuple(shape), dtype, memoryview(memory)))
