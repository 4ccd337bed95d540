"""The weighted sum of any number of arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._ir import dtypes
from .._ir.dispatch import call
from .._ir.immutable import immutable
from .._ir.op import Call, Data, Gradients, Op, Spec, Tensor
from .._native.errors import ParameterError
from .arguments import is_sequence, number, require_shape

__all__ = ["add_n"]


@immutable
class AddN(Op):
    name = "add_n"

    scales: tuple[float, ...] | None = None

    def infer(self, *arrays: Spec) -> Spec:
        if not arrays:
            raise ParameterError("arrays is empty, expected at least one")
        if self.scales is not None and len(self.scales) != len(arrays):
            raise ParameterError(
                f"scales={self.scales} has {len(self.scales)} entries, expected {len(arrays)}: "
                "one for each array"
            )
        for position, array in enumerate(arrays):
            require_shape(f"arrays[{position}]", array, arrays[0].shape, "like the first")
        dtype = dtypes.promoted(*arrays)
        return Spec(arrays[0].shape, dtype if self.scales is None else dtypes.quotient(dtype))

    def terms(self, *arrays: Spec) -> int:
        return len(arrays)

    def reference(self, *arrays: Data) -> Data:
        total = np.zeros_like(arrays[0])
        for position, array in enumerate(arrays):
            total += array if self.scales is None else self.scales[position] * array
        return total

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        return [dy * scale for scale in self.scales] if self.scales else [dy] * len(call.inputs)


def _parse(scales: object) -> AddN:
    if scales is None:
        return AddN()
    if not is_sequence(scales):
        raise ParameterError(
            f"scales={scales!r}, expected a sequence with one number for each array"
        )
    return AddN(tuple(number("scales", scale) for scale in scales))


def add_n(
    *arrays: Any, scales: Sequence[float] | None = None, out: Any = None, req: str = "write"
) -> Tensor:
    """The sum of arrays of one shape, each times its entry of `scales` if that is given."""
    return call("add_n", _parse, arrays, (scales,), out, req)
