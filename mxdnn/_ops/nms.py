"""Non-maximum suppression (NMS), which keeps the best of the boxes that overlap."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from .._ir import dtypes
from .._ir.dim import minimum
from .._ir.dispatch import apply, call
from .._ir.fresh import fresh_size
from .._ir.graph import Dynamic, Subprogram
from .._ir.guards import mismatch
from .._ir.immutable import immutable
from .._ir.node import Macro
from .._ir.op import FLOAT32, Data, DType, Op, Spec, Tensor
from .._ir.symbol import Symbol, lift, trace
from .._native.array import as_array
from .._native.errors import Error, ParameterError, ShapeError, blame
from .arguments import LARGEST, integer, number, require_shape
from .gather import take
from .masks import INT64
from .selection import nonzero

__all__ = ["nms"]

INT32: DType = np.dtype(np.int32)


def geometry_type(*inputs: Any) -> DType:
    """Coordinates are worked in float32, unless they come in float64."""
    dtypes.real(*inputs)
    return np.dtype(np.float64) if any(x.dtype == np.float64 for x in inputs) else FLOAT32


@immutable
class PaddedNms(Op):
    """For each image and class, the indices of the boxes that are kept, the best first, then -1.

    It takes (images, count, 4) boxes, (images, classes, count) scores and perhaps (images, count)
    integer labels, with which a box suppresses only its like. Of equal scores the first is the
    better, and a score that is NaN is never kept.
    """

    name = "nms"
    is_heavy = True
    promotes = False

    iou_threshold: float
    score_threshold: float | None = None
    limit: int = LARGEST
    is_centred: bool = False
    """Whether a box is a centre and two sides, and not any two opposite corners."""

    def infer(self, boxes: Spec, scores: Spec, labels: Spec | None = None) -> Spec:
        geometry_type(boxes, scores)
        if boxes.ndim != 3 or mismatch(boxes.shape[2], 4):
            raise ShapeError(f"boxes has shape {boxes.shape}, expected (images, boxes, 4)")
        images, count, _ = boxes.shape
        if scores.ndim != 3 or mismatch(scores.shape[::2], (images, count)):
            raise ShapeError(
                f"scores has shape {scores.shape}, expected ({images}, classes, {count}) "
                f"for boxes of shape {boxes.shape}"
            )
        require_shape("classes", labels, (images, count), "one for each box")
        if labels is not None and labels.dtype.kind not in "iu":
            raise ParameterError(f"classes has dtype {labels.dtype}, expected integers")
        length = count if self.limit == LARGEST else minimum(self.limit, count)
        return Spec((images, scores.shape[1], length), INT32)

    def terms(self, boxes: Spec, scores: Spec, labels: Spec | None = None) -> int:
        return boxes.shape[1]

    def reference(self, boxes: Data, scores: Data, labels: Data | None = None) -> Data:
        dtype = geometry_type(boxes, scores)
        boxes, scores = boxes.astype(dtype), scores.astype(dtype)
        first, second = boxes[..., :2], boxes[..., 2:]
        if self.is_centred:
            lows, highs = first - second / 2, first + second / 2
        else:
            lows, highs = np.minimum(first, second), np.maximum(first, second)
        labels = np.zeros(boxes.shape[:2]) if labels is None else labels.astype(INT32)
        y = np.full((*scores.shape[:2], min(self.limit, scores.shape[2])), -1, INT32)
        for image, kind in np.ndindex(y.shape[:2]):
            kept = self._select(lows[image], highs[image], scores[image, kind], labels[image])
            y[image, kind, : len(kept)] = kept
        return y

    def _select(self, lows: Data, highs: Data, scores: Data, labels: Data) -> list[int]:
        areas, order = (highs - lows).prod(1), np.argsort(-scores, stable=True)
        least = self.score_threshold
        pending = order[~np.isnan(scores[order]) if least is None else scores[order] > least]
        kept: list[int] = []
        while pending.size and len(kept) < self.limit:
            best, pending = pending[0], pending[1:]
            sides = np.minimum(highs[pending], highs[best]) - np.maximum(lows[pending], lows[best])
            shared = np.maximum(sides, 0).prod(1)
            overlaps = shared / (areas[best] + areas[pending] - shared) > self.iou_threshold
            pending = pending[~(overlaps & (labels[pending] == labels[best]))]
            kept.append(best)
        return kept


@immutable
class NonMaxSuppression(Dynamic):
    """ONNX's form: a row of image, class and index for each box that is kept.

    After the boxes and scores it takes the limit, the IoU threshold and perhaps the score's.
    """

    name = "non_max_suppression"

    count: int
    is_centred: bool = False

    def infer(self, boxes: Spec, scores: Spec, *settings: Spec) -> Spec:
        PaddedNms(0).infer(boxes, scores)
        if any(mismatch(setting.size, 1) for setting in settings):
            raise ShapeError("the limit and the thresholds must have one element each")
        return Spec((self.count, 3), INT64)

    def reference(self, *inputs: Data) -> Data:
        with np.errstate(all="ignore"):
            return self._rows(PaddedNms.reference, *inputs)

    def run(self, subprograms: Sequence[Subprogram], *inputs: Any) -> Sequence[Any]:
        return [self._rows(apply, *inputs)]

    def _rows(self, compute: Callable[..., Any], boxes: Any, scores: Any, *settings: Any) -> Data:
        limit, iou, *score = (setting.item() for setting in settings)
        op = _parse(iou, score[0] if score else None, min(max(limit, 0), LARGEST), self.is_centred)
        kept = np.asarray(compute(op, boxes, scores))
        # The rows are mostly padding, which need not be read.
        longest = bisect_left(range(kept.shape[2]), 1, key=lambda n: int((kept[..., n] < 0).all()))
        rows = np.argwhere(is_kept := kept[..., :longest] >= 0)
        rows[:, 2] = kept[..., :longest][is_kept]
        return rows


def non_max_suppression(*inputs: Any, is_centred: bool = False) -> Symbol:
    return trace(NonMaxSuppression(fresh_size("nms"), is_centred), list(map(lift, inputs)))[0]


def _parse(iou: object, score: object, limit: object, is_centred: bool = False) -> PaddedNms:
    if not 0 <= (threshold := number("iou_threshold", iou)) <= 1:
        raise ParameterError(f"iou_threshold={iou!r}, expected a number from 0 to 1")
    return PaddedNms(
        threshold,
        None if score is None else number("score_threshold", score, finite=False),
        LARGEST if limit is None else integer("limit", limit, 0),
        is_centred,
    )


@immutable
class Deferred(Macro):
    """A function that asks for shapes, which a symbol may have only once it is bound."""

    name = "deferred"

    function: Callable[..., Tensor]

    def expand(self, *inputs: Symbol) -> Sequence[Symbol]:
        return [self.function(*inputs)]


def once_shaped(name: str, function: Callable[..., Tensor], *inputs: Any) -> Tensor:
    try:
        if any(isinstance(x, Symbol) for x in inputs):
            return trace(Deferred(function), list(map(lift, inputs)))[0]
        return function(*map(as_array, inputs))
    except Error as error:
        blame(error, name)
        raise


def _kept(settings: tuple[Any, ...], boxes: Tensor, scores: Tensor, *classes: Tensor) -> Tensor:
    if boxes.ndim != 2 or mismatch(boxes.shape[1], 4):
        raise ShapeError(f"boxes has shape {boxes.shape}, expected (boxes, 4)")
    for name, x in zip(("scores", "classes"), (scores, *classes)):
        require_shape(name, x, boxes.shape[:1], "one for each box")
    batch = boxes[None], scores[None, None], *(x[None] for x in classes)
    kept = call("nms", _parse, batch, settings, None, "write")[0, 0]
    if isinstance(kept, Symbol):
        return take(kept, nonzero(kept + 1)[0], 0).astype(INT64)
    indices = np.asarray(kept)
    return as_array(indices[indices >= 0].astype(INT64))


def nms(
    boxes: Any,
    scores: Any,
    *,
    iou_threshold: float,
    score_threshold: float | None = None,
    limit: int | None = None,
    classes: Any = None,
) -> Tensor:
    """The indices of the boxes that non-maximum suppression keeps, the best first.

    `boxes` is (count, 4), as x1, y1, x2, y2. A box is dropped if its intersection over union with
    a better one that is kept exceeds `iou_threshold`, or if its score does not exceed
    `score_threshold`. With `classes`, an integer for each box, only those of one class compete.
    """
    inputs = (boxes, scores) if classes is None else (boxes, scores, classes)
    return once_shaped("nms", partial(_kept, (iou_threshold, score_threshold, limit)), *inputs)
