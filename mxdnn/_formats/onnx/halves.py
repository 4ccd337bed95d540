"""Which of a file's values are float16. The graph cannot tell, since it computes in float32."""

from collections.abc import Iterable, Sequence

import numpy as np

from .arguments import FLOAT16
from .graph import Operation
from .importers import importer_of

_TYPE_ATTRIBUTES = "to", "dtype", "output_dtype", "output_datatype"
_NEVER_FLOATS = {
    *("Shape", "Size", "ArgMax", "ArgMin", "IsNaN", "QuantizeLinear"),
    *("NonZero", "SequenceLength", "OptionalHasElement"),
    *("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"),
}


def halves_among(operations: Sequence[Operation], declared: Iterable[str]) -> set[str]:
    """Adds what follows from the inputs and tensors that are `declared` as float16."""
    halves = set(declared)
    for operation in operations:
        for graph in operation.subgraphs:  # whose last inputs and outputs are those of the node
            pairs = zip(reversed(graph.inputs), reversed(operation.inputs))
            halves |= {port.name for port, name in pairs if name in halves}
            halves = halves_among(graph.operations, halves)
        for position, name in enumerate(operation.outputs):
            if name and _gives_half(operation, position, halves):
                halves.add(name)
    return halves


def _gives_half(operation: Operation, output: int, halves: set[str]) -> bool:
    kind, attributes = operation.kind, operation.attributes
    if not halves and not attributes:
        return False
    if kind in _NEVER_FLOATS or importer_of(kind, operation.opset) is None:
        return False
    if kind == "ConstantOfShape":
        return bool(np.asarray(attributes.get("value")).dtype == np.float16)
    if codes := [attributes[key] for key in _TYPE_ATTRIBUTES if attributes.get(key)]:
        return bool(codes[0] == FLOAT16)
    if graphs := operation.subgraphs:
        return not halves.isdisjoint(graphs[0].outputs[-len(operation.outputs) :][output:][:1])
    if output and kind != "Split":  # a mask, or statistics
        return False
    like = int(kind in ("Where", "CastLike", "DequantizeLinear", "SequenceInsert"))
    return not halves.isdisjoint(operation.inputs[like : like + 1])
