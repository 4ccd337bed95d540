"""Anchors, and the arithmetic of boxes, whose last axis holds x1, y1, x2, y2."""

from collections.abc import Sequence

import numpy as np

from ...._ir.guards import mismatch
from ...._ir.op import FLOAT32, Tensor
from ...._native.errors import ModelError, ShapeError
from ...._ops.arithmetic import clip, maximum, minimum, where
from ...._ops.concat import concat
from ...._ops.masks import positions
from ..attributes import Attributes
from ..layer import Layer, require_axes, translates
from .constants import as_floats

FORMATS = "corner", "center"


def halves(boxes: Tensor) -> tuple[Tensor, Tensor]:
    if mismatch(boxes.shape[-1:], (4,)):
        raise ShapeError(f"the boxes have shape {boxes.shape}, expected a last axis of 4")
    return boxes[..., :2], boxes[..., 2:]


def to_corners(centres: Tensor, sides: Tensor) -> Tensor:
    return concat([centres - sides / 2, centres + sides / 2], -1)


def to_centres(boxes: Tensor) -> tuple[Tensor, Tensor]:
    low, high = halves(boxes)
    return (low + high) / 2, high - low


def decoded(offsets: Tensor, centres: Tensor, sides: Tensor, largest: float = 0) -> Tensor:
    """Anchors moved by shares of their sides, and scaled by logarithms of up to `largest`."""
    moves, logarithms = halves(offsets)
    logarithms = minimum(logarithms, largest) if largest > 0 else logarithms
    return to_corners(moves * sides + centres, np.exp(logarithms) * sides)


def grid(height: int, width: int) -> Tensor:
    """Each cell's x, y, x, y, as (height, width, 1, 4)."""
    rows, columns = (
        positions(n, axis, 4).astype(FLOAT32) for axis, n in enumerate((height, width))
    )
    return columns * np.array([1, 0, 1, 0], FLOAT32) + rows * np.array([0, 1, 0, 1], FLOAT32)


def exactly(attributes: Attributes, key: str, default: tuple[float, ...]) -> Sequence[float]:
    """As many numbers as the default has."""
    if len(values := attributes.numbers(key, default)) != len(default):
        raise ModelError(f"{key}={values}, expected {len(default)} numbers")
    return values


def sizes_of(attributes: Attributes, key: str, default: tuple[float, ...]) -> Tensor:
    values = attributes.numbers(key, default)
    if len(values) > 256 or not all(1e-9 < value < 1e9 for value in values):
        raise ModelError(f"{key}={values!s:.60}, expected up to 256 positive numbers")
    return np.array(values, FLOAT32)


@translates("_contrib_MultiBoxPrior", "MultiBoxPrior")
def _multibox_prior(attributes: Attributes) -> Layer:
    sizes, ratios = sizes_of(attributes, "sizes", (1,)), sizes_of(attributes, "ratios", (1,))
    steps, offsets = (
        exactly(attributes, "steps", (-1, -1)),
        exactly(attributes, "offsets", (0.5,) * 2),
    )
    clips = attributes.flag("clip")
    # Every size has the first ratio, and every other ratio the first size.
    pairs = [*((size, ratios[0]) for size in sizes), *((sizes[0], ratio) for ratio in ratios[1:])]
    reaches = np.array([(s * np.sqrt(r) / 2, s / np.sqrt(r) / 2) for s, r in pairs], FLOAT32)
    reaches = np.concatenate([-reaches, reaches], 1)

    def run(x: Tensor) -> Tensor:
        require_axes(x, 4)
        height, width = x.shape[2:]
        sides = as_floats((width, height) * 2)
        step = np.array(steps[::-1], FLOAT32)[[0, 1, 0, 1]] if min(steps) > 0 else 1 / sides
        centres = (grid(height, width) + np.array([*offsets[::-1]] * 2, FLOAT32)) * step
        boxes = centres + as_floats((height,)) / sides * reaches
        return (clip(boxes, 0, 1) if clips else boxes).reshape(1, height * width * len(pairs), 4)

    return Layer(run)


@translates("_contrib_box_decode")
def _box_decode(attributes: Attributes) -> Layer:
    deviations = np.array([attributes.number(f"std{n}", 1) for n in range(4)], FLOAT32)
    largest = attributes.number("clip", -1)
    parts = halves if attributes.choice("format", FORMATS, "center") == "center" else to_centres

    def run(offsets: Tensor, anchors: Tensor) -> Tensor:
        require_axes(offsets, 3)
        if anchors.ndim != 3 or mismatch(anchors.shape[1], offsets.shape[1]):
            raise ShapeError(
                f"the anchors have shape {anchors.shape}, and the input {offsets.shape}"
            )
        return decoded(offsets * deviations, *parts(anchors[:1]), largest)

    return Layer(run, inputs=2)


def _area(low: Tensor, high: Tensor) -> Tensor:
    sides = maximum(high - low, 0)
    return sides[..., 0] * sides[..., 1]


@translates("_contrib_box_iou")
def _box_iou(attributes: Attributes) -> Layer:
    is_centred = attributes.choice("format", FORMATS, "corner") == "center"

    def run(a: Tensor, b: Tensor) -> Tensor:
        shape = (*a.shape[:-1], *b.shape[:-1])
        a, b = (to_corners(*halves(x)) if is_centred else x for x in (a, b))
        (low, high), (other_low, other_high) = halves(a), halves(b)
        low, high = low.reshape(-1, 1, 2), high.reshape(-1, 1, 2)
        other_low, other_high = other_low.reshape(-1, 2), other_high.reshape(-1, 2)
        shared = _area(maximum(low, other_low), minimum(high, other_high))
        union = _area(low, high) + _area(other_low, other_high) - shared
        return where(shared > 0, shared / union, 0).reshape(shape or 1)

    return Layer(run, inputs=2)
