"""Writes `dropout` in arithmetic, since runtimes for inference remove a Dropout node."""

from ...._ir.op import FLOAT32
from ...._ops.dropout import Dropout, Seed
from ..builder import GraphBuilder, ValueInfo, exports


@exports(Seed)
def _write_seed(graph: GraphBuilder, op: Seed) -> str:
    """Nothing reads it: whatever runs the file draws its own numbers."""
    return graph.constant(0)


@exports(Dropout)
def _write_dropout(graph: GraphBuilder, op: Dropout, x: ValueInfo, seed: ValueInfo) -> str:
    values = graph.cast(x, graph.result.dtype)
    draws = graph.add("RandomUniformLike", values, dtype=FLOAT32)
    is_dropped = graph.add("Less", draws, graph.constant(op.rate, FLOAT32))
    scaled = graph.add("Mul", values, graph.constant(op.scale))
    return graph.add("Where", is_dropped, graph.constant(0), scaled)
