"""The passes that every graph goes through, once, before any size is known."""

from .._ir.graph import Graph, Pass
from .._ir.patterns import Rules
from .affine import fold_affine
from .attention import fuse_attention
from .chains import fuse_chains
from .dense_blocks import nest_concatenations
from .dynamic_int8 import fuse_dynamic_int8
from .fusion import SUM_OF_TWO, fuse_epilogues
from .idioms import ACTIVATIONS, LAYER_NORM
from .padding import PADDING
from .projections import merge_projections
from .qdq import canonicalize_qdq
from .softmax import SOFTMAX
from .tiling import tile_depthwise
from .value_ids import identify_values

simplify = Rules(*ACTIVATIONS, *LAYER_NORM, *SOFTMAX, *PADDING, SUM_OF_TWO)

FOLDING: tuple[Pass, ...] = (simplify, fold_affine)
"""These leave standard operators, so their result can be calibrated and saved."""
FUSION: tuple[Pass, ...] = (
    fuse_dynamic_int8,
    canonicalize_qdq,
    fuse_attention,
    merge_projections,
    nest_concatenations,
    fuse_epilogues,
    tile_depthwise,
    fuse_chains,
)


def fold(graph: Graph) -> Graph:
    """The graph that the pass to a lower precision takes."""
    return identify_values(graph).transformed(*FOLDING)


def optimize(graph: Graph, lower_precision: Pass | None = None) -> Graph:
    if lower_precision is None:
        return graph.transformed(*FOLDING, *FUSION)
    return fold(graph).transformed(lower_precision, *FUSION)
