"""The passes that every graph goes through, once, before any size is known."""

from .._ir.graph import Graph, Pass
from .._ir.patterns import Rules
from .affine import fold_affine
from .fusion import SUM_OF_TWO, fuse_epilogues
from .idioms import ACTIVATIONS, LAYER_NORM
from .padding import PADDING
from .qdq import canonicalize_qdq
from .tiling import chain

simplify = Rules(*ACTIVATIONS, *LAYER_NORM, *PADDING, SUM_OF_TWO)

FOLDING: tuple[Pass, ...] = (simplify, fold_affine)
"""These leave standard operators, so their result can be calibrated and saved."""
FUSION: tuple[Pass, ...] = (canonicalize_qdq, fuse_epilogues, chain)


def fold(graph: Graph) -> Graph:
    for each in FOLDING:
        graph = graph.transformed(each)
    return graph


def optimize(graph: Graph, lower_precision: Pass = tuple) -> Graph:
    for each in (*FOLDING, lower_precision, *FUSION):
        graph = graph.transformed(each)
    return graph
