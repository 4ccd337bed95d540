"""The passes that every graph goes through, once, before any size is known."""

from collections.abc import Sequence

from .._ir.graph import Graph, Pass
from .._ir.symbol import Symbol
from .._ir.walk import ordered
from .affine import fold_affine
from .chains import fuse_chains
from .dense_blocks import nest_concatenations
from .fusion import SUM_OF_TWO, fuse_epilogues
from .idioms import ACTIVATIONS
from .on_demand import OnDemand, RuleSets, classes_in
from .padding import PADDING
from .tiling import tile_depthwise
from .value_ids import identify_values
from .views import VIEWS

ATTENTION = OnDemand("attention", "ATTENTION", "Softmax")
DYNAMIC_INT8 = OnDemand("dynamic_int8", "DYNAMIC_INT8", "IntegerProduct")
NORMS = OnDemand("norms", "NORMS", "InstanceNorm Reduce RowNorm")
PROJECTIONS = OnDemand("projections", "PROJECTIONS", "Attention")
SOFTMAX = OnDemand("softmax", "SOFTMAX", "Reduce")
QDQ = OnDemand(
    "qdq", "canonicalize", "Dequantize DequantizeBy IntegerProduct Quantize Round ScaledProduct"
)

fuse_idioms = RuleSets(ACTIVATIONS, NORMS)
simplify = RuleSets(ACTIVATIONS, NORMS, SOFTMAX, PADDING, [SUM_OF_TWO])
fuse_dynamic_int8 = RuleSets(DYNAMIC_INT8)
fuse_attention = RuleSets(VIEWS, ATTENTION)
merge_projections = RuleSets(PROJECTIONS)


def canonicalize_qdq(outputs: Sequence[Symbol]) -> Sequence[Symbol]:
    return QDQ.load()(outputs) if QDQ.is_needed(classes_in(ordered(outputs))) else outputs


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
