"""Non-maximum suppression, and pooling over regions."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ...._ir.dispatch import apply
from ...._ir.op import FLOAT32, Tensor
from ...._ir.symbol import Symbol
from ...._ops.nms import INT32, NonMaxSuppression, PaddedNms, non_max_suppression
from ...._ops.roi import MaxRoiPool, RoiAlign, parse_align, parse_pool, split_rois
from ..arguments import ConstantSymbol, one_of
from ..builder import GraphBuilder, ValueInfo, exports
from ..importers import imports
from ..size_arithmetic import INT64

_COORDINATES = "output_half_pixel", "half_pixel"


@imports("NonMaxSuppression", since=10)
def _non_max_suppression(
    boxes: Symbol,
    scores: Symbol,
    max_output_boxes_per_class: Symbol | None = None,
    iou_threshold: Symbol | None = None,
    score_threshold: Symbol | None = None,
    *,
    center_point_box: int = 0,
) -> Tensor:
    one_of("center_point_box", center_point_box, 0, 1)
    given = max_output_boxes_per_class, iou_threshold, score_threshold
    limit, iou, score = (None if x is None or x.size == 0 else x for x in given)
    settings = [
        ConstantSymbol(np.zeros((), INT64)) if limit is None else limit,
        ConstantSymbol(np.zeros((), FLOAT32)) if iou is None else iou,
        *(() if score is None else [score]),
    ]
    return non_max_suppression(boxes, scores, *settings, is_centred=bool(center_point_box))


@exports(NonMaxSuppression)
def _write_nms(graph: GraphBuilder, op: NonMaxSuppression, *inputs: ValueInfo) -> str:
    operands = map(graph.cast, inputs, (FLOAT32, FLOAT32, INT64, FLOAT32, FLOAT32))
    return graph.add("NonMaxSuppression", *operands, center_point_box=int(op.is_centred))


@exports(PaddedNms)
def _write_padded_nms(
    graph: GraphBuilder, op: PaddedNms, boxes: ValueInfo, scores: ValueInfo, *labels: ValueInfo
) -> str:
    """The scores of the boxes that ONNX's operator keeps go back to their places, to be sorted."""
    add, integers, number = graph.add, graph.integers, partial(graph.constant, dtype=FLOAT32)
    dropped, length = number(-np.inf), integers(graph.result.shape[2:])
    ranks, least = graph.cast(scores, FLOAT32), op.score_threshold
    if least is None:
        ranks, least = add("Max", ranks, number(np.finfo(FLOAT32).min)), -np.inf
    candidates = _by_label(graph, ranks, scores, labels[0]) if labels else ranks
    settings = length, number([op.iou_threshold]), number([least])
    rows = add(
        "NonMaxSuppression",
        graph.cast(boxes, FLOAT32),
        candidates,
        *settings,
        center_point_box=int(op.is_centred),
    )
    if labels:
        rows = add("Mod", rows, integers([2**62, scores.shape[1], 2**62]))
    blank = add("Expand", dropped, integers(scores.shape))
    kept = add("ScatterND", blank, rows, add("GatherND", ranks, rows))
    best, indices = graph.add_several("TopK", [kept, length], 2, axis=2)
    is_kept = add("Greater", best, dropped)
    return add("Where", is_kept, graph.cast(indices, INT32), graph.constant(-1))


def _by_label(graph: GraphBuilder, ranks: str, scores: ValueInfo, labels: ValueInfo) -> str:
    """The classes over again for each label that occurs, with only that label's boxes in them."""
    add, (images, _, count) = graph.add, scores.shape
    wide = graph.cast(labels, INT64)
    distinct = graph.reshape(add("Unique", wide), (-1, 1, 1))
    is_own = add("Equal", add("Unsqueeze", wide, graph.integers([1, 2])), distinct)
    ranks = add("Unsqueeze", ranks, graph.integers([1]))
    spread = add("Where", is_own, ranks, graph.constant(-np.inf, FLOAT32))
    rows = add("Mul", add("Shape", distinct, end=1), graph.integers(scores.shape[1:2]))
    shape = add("Concat", graph.integers([images]), rows, graph.integers([count]), axis=0)
    return add("Reshape", spread, shape, allowzero=1)


def _roi_align(
    x: Symbol,
    rois: Symbol,
    batch_indices: Symbol,
    *,
    coordinate_transformation_mode: str,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    one_of("coordinate_transformation_mode", coordinate_transformation_mode, *_COORDINATES)
    aligned = coordinate_transformation_mode == "half_pixel"
    op = parse_align((output_height, output_width), spatial_scale, sampling_ratio, aligned, mode)
    return apply(op, x, rois, batch_indices)


for _since, _default in zip((10, 16), _COORDINATES):
    imports("RoiAlign", since=_since)(partial(_roi_align, coordinate_transformation_mode=_default))


@exports(RoiAlign)
def _write_roi_align(graph: GraphBuilder, op: RoiAlign, *inputs: ValueInfo) -> str:
    return graph.add(
        "RoiAlign",
        *map(graph.cast, inputs, (graph.result.dtype, graph.result.dtype, INT64)),
        coordinate_transformation_mode=_COORDINATES[op.is_aligned],
        mode=op.mode,
        output_height=op.size[0],
        output_width=op.size[1],
        sampling_ratio=op.samples,
        spatial_scale=op.scale,
    )


@imports("MaxRoiPool")
def _max_roi_pool(
    x: Symbol, rois: Symbol, *, pooled_shape: Sequence[int], spatial_scale: float = 1.0
) -> Tensor:
    return apply(parse_pool(pooled_shape, spatial_scale), x, *split_rois(rois))


@exports(MaxRoiPool)
def _write_max_roi_pool(graph: GraphBuilder, op: MaxRoiPool, *inputs: ValueInfo) -> str:
    x, boxes, images = (graph.cast(each, graph.result.dtype) for each in inputs)
    rois = graph.add("Concat", graph.add("Unsqueeze", images, graph.integers([1])), boxes, axis=1)
    return graph.add("MaxRoiPool", x, rois, pooled_shape=op.size, spatial_scale=op.scale)
