"""Detectors' heads. Their results have fixed sizes, and so rows that stand for no box."""

import math
from functools import partial

import numpy as np

from ...._ir import dim
from ...._ir.dispatch import apply
from ...._ir.guards import mismatch, violated
from ...._ir.op import FLOAT32, Data, Tensor
from ...._native.errors import ShapeError, UnsupportedError
from ...._ops.arguments import LARGEST
from ...._ops.arithmetic import clip, maximum, minimum, where
from ...._ops.concat import concat
from ...._ops.cumulative import cumsum
from ...._ops.elementwise import elementwise
from ...._ops.gather import GatherElements, GatherND, ScatterElements
from ...._ops.masks import INT64, positions
from ...._ops.nms import PaddedNms
from ...._ops.reduce import argmax
from ...._ops.roi import RoiPooling, parse_align, parse_pool, split_rois
from ...._ops.topk import topk
from ..attributes import Attributes
from ..layer import Layer, require_axes, translates
from .boxes import FORMATS, decoded, exactly, grid, halves, sizes_of, to_centres, to_corners
from .constants import as_floats, filled


def _threshold(attributes: Attributes, key: str, default: float) -> float:
    if not (value := attributes.number(key, default)) >= 0:
        raise UnsupportedError(f"{key}={value}, expected at least 0")
    return min(value, 1)


def _rows_at(rows: Tensor, indices: Tensor) -> Tensor:
    """Of each image's rows, those that its indices list."""
    return apply(GatherND(1), rows, indices.astype(INT64)[..., None])


def _best(rows: Tensor, scores: Tensor, limit: int) -> tuple[Tensor, Tensor]:
    """The rows and their scores, in order. A `limit` under 1 takes them all."""
    count = scores.shape[1]
    scores, order = topk(scores, dim.minimum(limit, count) if limit > 0 else count)
    return _rows_at(rows, order), scores


def _kept(op: PaddedNms, boxes: Tensor, scores: Tensor, *classes: Tensor) -> Tensor:
    if not op.is_centred:  # where ONNX turns a flipped box round, MXNet's overlaps nothing
        low, high = halves(boxes)
        boxes = concat([low, maximum(low, high)], -1)
    labels = (each.astype(np.int32) for each in classes)
    return apply(op, boxes, scores[:, None], *labels)[:, 0].astype(INT64)


def _converted(rows: Tensor, start: int, to: str) -> Tensor:
    """MXNet leaves a box as it is if its first number is negative, as that of an empty row is."""
    boxes = rows[..., start : start + 4]
    other = to_corners(*halves(boxes)) if to == "corner" else concat(to_centres(boxes), -1)
    boxes = where(boxes[..., :1] < 0, boxes, other)
    return concat([rows[..., :start], boxes, rows[..., start + 4 :]], -1)


@translates("_contrib_box_nms", "_contrib_box_non_maximum_suppression")
def _box_nms(attributes: Attributes) -> Layer:
    least, limit = attributes.number("valid_thresh", 0), attributes.integer("topk", -1)
    start = attributes.integer("coord_start", 2, least=0)
    score_at, id_at = (
        attributes.integer("score_index", 1, least=0),
        attributes.integer("id_index", -1),
    )
    background = attributes.integer("background_id", -1)
    by_class = not attributes.flag("force_suppress") and id_at >= 0
    source, target = (
        attributes.choice(f"{end}_format", FORMATS, "corner") for end in ("in", "out")
    )
    iou = _threshold(attributes, "overlap_thresh", 0.5)
    op = PaddedNms(iou, -math.inf, is_centred=source == "center")

    def run(x: Tensor) -> Tensor:
        if x.ndim < 2 or violated(x.shape[-1] <= max(start + 3, score_at, id_at)):
            raise ShapeError(f"the input has shape {x.shape}, whose rows are too short for a box")
        images, (count, width) = math.prod(x.shape[:-2]), x.shape[-2:]
        rows = x.reshape(images, count, width)
        scores = where(rows[..., score_at] > least, rows[..., score_at], -math.inf)
        if id_at >= 0:
            is_background = elementwise("equal", rows[..., id_at], np.float32(background))
            scores = where(is_background, -math.inf, scores)
        if limit > 0:
            rows, scores = _best(rows, scores, limit)
        classes = [rows[..., id_at]] if by_class else []
        kept = _kept(op, rows[..., start : start + 4], scores, *classes)
        rows = where(kept[..., None] < 0, -1, _rows_at(rows, kept))
        rows = rows if source == target else _converted(rows, start, target)
        if limit > 0:
            rows = concat([rows, filled((images, count - rows.shape[1], width), -1, x.dtype)], 1)
        return rows.reshape(x.shape)

    return Layer(run if limit else lambda x: x)


def _marked(places: Tensor, values: Tensor, count: int) -> Tensor:
    """`values` at their places among `count`, and -1 elsewhere. The place -1 is nowhere."""
    blank = filled((places.shape[0], count + 1), -1, INT64)
    return apply(ScatterElements("none", 1), blank, places, values)[:, :count]


def _compacted(rows: Tensor, is_valid: Tensor) -> Tensor:
    """The valid rows in their order, and then rows of -1."""
    count, flags = rows.shape[1], is_valid.astype(INT64)
    sources = _marked(cumsum(flags, 1) * flags - 1, flags * positions(count, 1, 2), count)
    return where(sources[..., None] < 0, -1, _rows_at(rows, sources))


@translates("_contrib_MultiBoxDetection", "MultiBoxDetection")
def _multibox_detection(attributes: Attributes) -> Layer:
    attributes.ignore("background_id")  # MXNet takes class 0, whatever this says
    least, clips = attributes.number("threshold", 0.01), attributes.flag("clip", True)
    variances = np.array(exactly(attributes, "variances", (0.1, 0.1, 0.2, 0.2)), FLOAT32)
    iou, limit = attributes.number("nms_threshold", 0.5), attributes.integer("nms_topk", -1)
    by_class = not attributes.flag("force_suppress")

    def run(probabilities: Tensor, offsets: Tensor, anchors: Tensor) -> Tensor:
        require_axes(probabilities, 3)
        images, _, count = probabilities.shape
        if mismatch(offsets.shape, (images, 4 * count)) or mismatch(anchors.shape, (1, count, 4)):
            raise ShapeError(
                f"the scores have shape {probabilities.shape}, the offsets {offsets.shape} and "
                f"the anchors {anchors.shape}, which disagree on the number of boxes"
            )
        boxes = decoded(offsets.reshape(images, count, 4) * variances, *to_centres(anchors))
        foreground = probabilities[:, 1:]
        ids, scores = argmax(foreground, 1).astype(boxes.dtype), foreground.max(1)
        columns = ids[..., None], scores[..., None], clip(boxes, 0, 1) if clips else boxes
        rows, is_valid = concat(columns, -1), scores >= least
        unsorted = _compacted(rows, is_valid)
        if not 0 < iou <= 1:
            return unsorted

        # A row that loses keeps its numbers, and so does one past the limit: only its id is -1.
        rows, scores = _best(rows, where(is_valid, scores, -math.inf), limit)
        rows = where(scores[..., None] > -math.inf, rows, -1)
        # Unlike the other operators, it suppresses a box whose IoU just reaches the threshold.
        op = PaddedNms(float(np.nextafter(np.float32(iou), np.float32(0))), -math.inf)
        kept = _kept(op, rows[..., 2:], scores, *([rows[..., 0]] if by_class else []))
        ids = where(_marked(kept, kept, rows.shape[1]) < 0, -1, rows[..., 0])
        ids = concat([ids, filled((images, count - ids.shape[1]), -1, ids.dtype)], 1)
        numbers = concat([rows[..., 1:], unsorted[:, rows.shape[1] :, 1:]], 1)
        return concat([ids[..., None], numbers], -1)

    return Layer(run, inputs=3)


def _base_anchors(attributes: Attributes, stride: int) -> Data:
    """Those of the first cell, for each ratio and scale. Both corners lie within a box."""
    scales = sizes_of(attributes, "scales", (4, 8, 16, 32))
    ratios = sizes_of(attributes, "ratios", (0.5, 1, 2))
    widths = np.floor(np.sqrt(np.floor(np.float32(stride) ** 2 / ratios)) + 0.5)
    sides = np.stack([widths, np.floor(widths * ratios + 0.5)], 1)[:, None] * scales[:, None]
    reaches = (sides.reshape(-1, 2) - 1) / 2
    return np.asarray(np.concatenate([-reaches, reaches], 1) + np.float32(stride - 1) / 2)


@translates("_contrib_Proposal", "_contrib_MultiProposal", "Proposal")
def _proposal(attributes: Attributes) -> Layer:
    stride = attributes.integer("feature_stride", 16, least=1)
    base, least = _base_anchors(attributes, stride), attributes.integer("rpn_min_size", 16)
    before = attributes.integer("rpn_pre_nms_top_n", 6000)
    after = attributes.integer("rpn_post_nms_top_n", 300, least=1)
    op = PaddedNms(_threshold(attributes, "threshold", 0.7), limit=min(after, LARGEST))
    moves_corners, gives_scores = attributes.flag("iou_loss"), attributes.flag("output_score")
    far_corner = np.array([0, 0, 1, 1], FLOAT32)

    def run(probabilities: Tensor, offsets: Tensor, info: Tensor) -> list[Tensor]:
        """`info` has each image's height, width and scale, as it was before any padding."""
        require_axes(probabilities, 4)
        (images, _, height, width), kinds = probabilities.shape, len(base)
        expected = (
            (images, 2 * kinds, height, width),
            (images, 4 * kinds, height, width),
            (images, 3),
        )
        shapes = probabilities.shape, offsets.shape, info.shape
        if any(map(mismatch, shapes, expected)):
            raise ShapeError(f"the inputs have shapes {shapes}, expected {expected}")
        cells, info = grid(height, width), info[:, None, None, None]
        anchors, sides = cells * stride + base, info[..., 1::-1]
        offsets = offsets.transpose(0, 2, 3, 1).reshape(images, height, width, kinds, 4)
        if moves_corners:
            boxes = anchors + offsets
        else:
            boxes = decoded(offsets, *to_centres(anchors + far_corner)) - far_corner
        boxes = maximum(minimum(boxes, concat([sides, sides], -1) - 1), 0)

        smallest, (low, high) = info[..., 2:] * least, halves(boxes)
        is_small = (high - low + 1).min(-1, keepdims=True) < smallest
        boxes = where(is_small, boxes + smallest * (far_corner - 0.5), boxes)
        is_padding = (cells[..., :2] + 1 - sides / stride).max(-1, keepdims=True) > 0
        scores = probabilities[:, kinds:].transpose(0, 2, 3, 1)[..., None]
        scores = where(is_small, -1, where(is_padding, -1, scores))

        rows = concat([boxes, scores], -1).reshape(images, height * width * kinds, 5)
        rows, scores = _best(rows, rows[..., 4], before)
        kept = _kept(op, rows[..., :4] + far_corner, scores)
        # Where too few are kept, they come again in turn.
        count = maximum((kept >= 0).astype(INT64).sum(1, keepdims=True), 1)
        turns = elementwise("mod", positions(after, 1, 2), count)
        rows = _rows_at(rows, apply(GatherElements(1), kept, turns))
        owners = positions(images, 0, 3).astype(FLOAT32) + filled((after, 1), 0, FLOAT32)
        rois = concat([owners, rows[..., :4]], -1).reshape(images * after, 5)
        return [rois, rows[..., 4].reshape(images * after, 1)][: 1 + gives_scores]

    return Layer(run, inputs=3)


def _pooled(op: RoiPooling, x: Tensor, rois: Tensor) -> Tensor:
    """A box in no image, such as a row of -1, is moved far outside one, and so gives zeros."""
    require_axes(x, 4)
    boxes, images = split_rois(rois)
    is_absent = elementwise("logical_or", images < 0, rois[:, 0] >= as_floats(x.shape[:1]))
    outside = -16 / max(op.scale, 1e-30)
    return apply(op, x, where(is_absent[:, None], outside, boxes), where(is_absent, 0, images))


@translates("ROIPooling")
def _roi_pooling(attributes: Attributes) -> Layer:
    op = parse_pool(attributes.integers("pooled_size"), attributes.number("spatial_scale"))
    return Layer(partial(_pooled, op), inputs=2)


@translates("_contrib_ROIAlign")
def _roi_align(attributes: Attributes) -> Layer:
    size, scale = attributes.integers("pooled_size"), attributes.number("spatial_scale")
    op = parse_align(
        size, scale, attributes.integer("sample_ratio", -1), attributes.flag("aligned")
    )

    def by_position(x: Tensor, rois: Tensor) -> Tensor:
        """Each bin reads a channel of its own."""
        y, bins = _pooled(op, x, rois), math.prod(size)
        counts = y.shape[0], y.shape[1] // bins
        return y.reshape(*counts, bins * bins)[..., :: bins + 1].reshape(*counts, *size)

    return Layer(by_position if attributes.flag("position_sensitive") else partial(_pooled, op), 2)
