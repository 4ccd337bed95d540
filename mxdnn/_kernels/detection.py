"""Non-maximum suppression, and pooling over regions."""

import math
from functools import partial

import numpy as np

from .._ir.op import FLOAT32
from .._native.detection import NmsRoutine, RoiPoolRoutine
from .._native.errors import Declined
from .._native.layout import channels_last, packed
from .._ops.arguments import LARGEST
from .._ops.masks import INT64
from .._ops.nms import INT32, PaddedNms, geometry_type
from .._ops.roi import RoiAlign, RoiPooling, require_images
from .._plan.builder import Builder
from .._plan.steps import Value
from .registry import kernel


def _floats(plan: Builder, *inputs: Value) -> list[Value]:
    if geometry_type(*inputs) != FLOAT32:
        raise Declined("mxdnn's own kernel computes in float32")
    return [plan.precision.as_float32(x) for x in inputs]


def _scratch(plan: Builder, routine: NmsRoutine | RoiPoolRoutine) -> Value:
    return plan.new(packed((routine.scratch_bytes,), np.dtype(np.uint8)))


@kernel(PaddedNms, supports=lambda op, boxes, *_: boxes.shape[1] <= LARGEST)
def nms(plan: Builder, op: PaddedNms, boxes: Value, scores: Value, *labels: Value) -> Value:
    y = plan.new(packed(*op.infer(boxes.spec, scores.spec)))
    inputs = [*_floats(plan, boxes, scores), *(plan.cast(x, INT32) for x in labels)]
    thresholds = op.iou_threshold, math.nan if op.score_threshold is None else op.score_threshold
    workers = min(plan.threads(), math.prod(y.shape[:2]))
    routine = NmsRoutine(scores.shape, y.shape[2], thresholds, op.is_centred, bool(labels), workers)
    plan.add(routine, list(map(plan.default, inputs)), [y, _scratch(plan, routine)])
    return y


@kernel(RoiPooling, supports=lambda op, x, *_: x.size)
def roi_pool(plan: Builder, op: RoiPooling, x: Value, boxes: Value, images: Value) -> Value:
    y = plan.new(channels_last(op.infer(x.spec, boxes.spec, images.spec).shape, FLOAT32))
    x, boxes = _floats(plan, x, boxes)
    x = plan.convert(x, channels_last(x.shape, FLOAT32))
    kind, samples, aligned = "cells", 0, False
    if isinstance(op, RoiAlign):
        kind, samples, aligned = op.mode, op.samples, op.is_aligned
    explain = partial(require_images, x.shape[0])
    routine = RoiPoolRoutine(
        kind, x.shape, y.shape, op.scale, samples, aligned, plan.threads(), explain
    )
    inputs = [plan.default(plan.cast(images, INT64)), plan.default(boxes), x]
    plan.add(routine, inputs, [y, _scratch(plan, routine)])
    return y
