"""The passes that every graph goes through, once, before any size is known."""

from .._ir.graph import Graph, Pass
from .folding import fold_affine, simplify
from .fusion import fuse
from .qdq import canonicalize_qdq
from .tiling import chain

FOLDING: tuple[Pass, ...] = (simplify, fold_affine)
"""These leave standard operators, so their result can be calibrated and saved."""
FUSION: tuple[Pass, ...] = (canonicalize_qdq, fuse, chain)


def fold(graph: Graph) -> Graph:
    for each in FOLDING:
        graph = graph.transformed(each)
    return graph


def optimize(graph: Graph, lower_precision: Pass = tuple) -> Graph:
    for each in (*FOLDING, lower_precision, *FUSION):
        graph = graph.transformed(each)
    return graph
