"""Which of a file's values are float16. The graph cannot tell, since it computes in float32."""

from collections.abc import Iterable, Sequence

import numpy as np

from .arguments import FLOAT16
from .graph import Operation
from .importers import importer_of

_NEVER_FLOATS = {
    *("Shape", "Size", "ArgMax", "ArgMin", "IsNaN", "QuantizeLinear"),
    *("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"),
}


def halves_among(operations: Sequence[Operation], declared: Iterable[str]) -> set[str]:
    """Adds what follows from the inputs and tensors that are `declared` as float16."""
    halves = set(declared)
    for operation in operations:
        for position, name in enumerate(operation.outputs):
            if name and _gives_half(operation, position, halves):
                halves.add(name)
    return halves


def _gives_half(operation: Operation, output: int, halves: set[str]) -> bool:
    kind, attributes = operation.kind, operation.attributes
    if kind in _NEVER_FLOATS or importer_of(kind, operation.opset) is None:
        return False
    if kind == "ConstantOfShape":
        return bool(np.asarray(attributes.get("value")).dtype == np.float16)
    if code := attributes.get("to", attributes.get("output_dtype")):
        return bool(code == FLOAT16)
    if kind == "If":
        like = 1 + output
    elif output and kind != "Split":  # a mask, or statistics
        return False
    else:
        like = int(kind in ("Where", "CastLike", "DequantizeLinear"))
    return not halves.isdisjoint(operation.inputs[like : like + 1])
