"""Pooling regions of interest (RoIs) of a batch of images to one size."""

from typing import Any

import numpy as np

from .._ir import dtypes
from .._ir.dispatch import apply, call
from .._ir.guards import mismatch
from .._ir.immutable import immutable
from .._ir.op import Data, Op, Spec, Tensor
from .._ir.symbol import Symbol, lift
from .._native.errors import BoundsError, ParameterError, ShapeError
from .arguments import choice, flag, has_empty_axis, integer, is_sequence, positive, require_shape
from .broadcast import Broadcast
from .masks import INT64
from .nms import geometry_type, once_shaped

__all__ = ["roi_align"]

MOST_SAMPLES = 256
"""The largest `sampling_ratio`. A bin's work is its square."""

Taps = tuple[Data, Data]
"""The cells that a bin reads along one axis, and their weights."""


@immutable
class RoiPooling(Op):
    """Takes the images, (regions, 4) boxes as x1, y1, x2, y2, and the number of each one's image.

    A bin combines the cells that its rows' and its columns' taps name. With none it is zero.
    """

    is_heavy = True
    promotes = False

    size: tuple[int, int]
    scale: float

    @property
    def averages(self) -> bool:
        return False

    def taps(self, low: Any, high: Any, bins: int, length: int) -> list[Taps]:
        """For each bin, of a box's side in cells along an axis of `length`."""
        raise NotImplementedError

    def infer(self, x: Spec, boxes: Spec, images: Spec) -> Spec:
        geometry_type(boxes)
        if x.ndim != 4 or has_empty_axis(x.shape[2:]):
            raise ShapeError(f"x has shape {x.shape}, expected (images, channels, height, width)")
        if boxes.ndim != 2 or mismatch(boxes.shape[1], 4):
            raise ShapeError(f"boxes has shape {boxes.shape}, expected (regions, 4)")
        require_shape("batch_indices", images, boxes.shape[:1], "one for each box")
        if images.dtype.kind not in "iu":
            raise ParameterError(f"batch_indices has dtype {images.dtype}, expected integers")
        return Spec((boxes.shape[0], x.shape[1], *self.size), dtypes.inexact(dtypes.real(x)))

    def terms(self, x: Spec, boxes: Spec, images: Spec) -> int:
        return 16

    def reference(self, x: Data, boxes: Data, images: Data) -> Data:
        require_images(len(x), images)
        y = np.zeros((len(boxes), x.shape[1], *self.size), geometry_type(x))
        dtype = geometry_type(boxes)
        for region, box in enumerate(boxes.astype(dtype) * dtype.type(self.scale)):
            rows = self.taps(box[1], box[3], self.size[0], x.shape[2])
            columns = self.taps(box[0], box[2], self.size[1], x.shape[3])
            for i, j in np.ndindex(self.size):
                (down, heights), (across, widths) = rows[i], columns[j]
                terms = x[images[region]][:, down[:, None], across] * np.outer(heights, widths)
                if terms.size:
                    y[region, :, i, j] = terms.sum((1, 2)) if self.averages else terms.max((1, 2))
        return y


def require_images(count: int, images: Data) -> None:
    if (outside := images[(images < 0) | (images >= count)]).size:
        raise BoundsError(f"a box lies in image {outside[0]}, but there are {count} images")


@immutable
class RoiAlign(RoiPooling):
    """Each bin is sampled bilinearly on a grid, and a sample outside the image is zero."""

    name = "roi_align"

    samples: int = 0
    """Along each axis of a bin, or 0 for about one to a cell."""
    is_aligned: bool = False
    mode: str = "avg"
    """With "max", ONNX takes the largest of the samples' weighted corners, and not of samples."""

    @property
    def averages(self) -> bool:
        return self.mode == "avg"

    def taps(self, low: Any, high: Any, bins: int, length: int) -> list[Taps]:
        low, high = (end - 0.5 * self.is_aligned for end in (low, high))
        width = (high - low if self.is_aligned else np.maximum(high - low, 1)) / bins
        return [self._bin(low + n * width, width, length) for n in range(bins)]

    def _bin(self, start: Any, width: Any, length: int) -> Taps:
        count, skipped = self.samples or np.ceil(width), 0.0
        if not self.samples:  # however large the box is, only the samples near the image are made
            skipped = np.fmin(np.fmax(np.floor((-2 - start) / width * count), 0), count)
        made = int(np.fmin(np.fmax(count - skipped, 0), self.samples or 2 * length + 8))
        at = start + (skipped + np.arange(made, dtype=width.dtype) + 0.5) * width / count
        at = at[(at >= -1) & (at <= length)].clip(0, length - 1)
        below, fractions = at.astype(INT64), at % 1
        cells = np.concatenate([below, np.minimum(below + 1, length - 1)])
        weights = np.concatenate([1 - fractions, fractions])
        if self.averages:
            return cells, weights / count
        return (np.append(cells, 0), np.append(weights, 0)) if len(at) < count else (cells, weights)


@immutable
class MaxRoiPool(RoiPooling):
    """The largest cell in each bin, with the box and the bins rounded to whole cells."""

    name = "max_roi_pool"

    def taps(self, low: Any, high: Any, bins: int, length: int) -> list[Taps]:
        start, last = (np.trunc(end) + np.trunc(2 * np.fmod(end, 1)) for end in (low, high))
        edges = np.arange(bins + 1, dtype=low.dtype) * (np.maximum(last - start + 1, 1) / bins)
        spans = start + np.stack([np.floor(edges[:-1]), np.ceil(edges[1:])], 1)
        cells = (np.arange(*span) for span in np.fmin(np.fmax(spans, 0), length).astype(INT64))
        return [(each, np.ones(len(each), low.dtype)) for each in cells]


def _size(size: object) -> tuple[int, int]:
    sides = list(size) if is_sequence(size) else [size] * 2
    if len(sides) != 2:
        raise ParameterError(f"size={size!r}, expected one integer, or a height and a width")
    height, width = (integer("size", side, 1) for side in sides)
    return height, width


def parse_pool(size: object, scale: object) -> MaxRoiPool:
    return MaxRoiPool(_size(size), positive("spatial_scale", scale, or_zero=True))


def parse_align(
    size: object, scale: object, ratio: object, aligned: object, mode: object = "avg"
) -> RoiAlign:
    if (samples := integer("sampling_ratio", ratio)) > MOST_SAMPLES:
        raise ParameterError(f"sampling_ratio={ratio}, expected at most {MOST_SAMPLES}")
    return RoiAlign(
        _size(size),
        positive("spatial_scale", scale, or_zero=True),
        max(samples, 0),
        flag("aligned", aligned),
        choice("mode", mode, ("avg", "max")),
    )


def split_rois(rois: Tensor) -> tuple[Tensor, Tensor]:
    """The boxes and their images' numbers, from rows of image, x1, y1, x2, y2."""
    if rois.ndim != 2 or mismatch(rois.shape[1], 5):
        raise ShapeError(f"the boxes have shape {rois.shape}, expected (regions, 5)")
    return rois[:, 1:], rois[:, 0].astype(INT64)


def roi_align(
    x: Any,
    boxes: Any,
    *,
    size: int | tuple[int, int],
    batch_indices: Any = None,
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    aligned: bool = False,
    out: Any = None,
    req: str = "write",
) -> Tensor:
    """Averages each box of the images `x` into bins, for a result of (boxes, channels, *size).

    A row of `boxes` is an image's number and x1, y1, x2, y2, or only those four where
    `batch_indices` gives the numbers or there is one image. `spatial_scale` brings them to cells
    of `x`. With `aligned`, a cell's centre lies at a half, as it does by default in ONNX.
    """
    if batch_indices is None:
        batch_indices = once_shaped("roi_align", _images_of, x, boxes)
        boxes = once_shaped("roi_align", lambda rows: rows[:, -4:], boxes)
    parameters = size, spatial_scale, sampling_ratio, aligned
    return call("roi_align", parse_align, (x, boxes, batch_indices), parameters, out, req)


def _images_of(x: Tensor, boxes: Tensor) -> Tensor:
    if boxes.ndim != 2 or boxes.shape[1] not in (4, 5):
        raise ShapeError(f"boxes has shape {boxes.shape}, expected rows of 4 or 5")
    if boxes.shape[1] == 5:
        return split_rois(boxes)[1]
    if x.ndim == 4 and mismatch(x.shape[0], 1):
        raise ShapeError(f"x has {x.shape[0]} images, so the boxes need batch_indices")
    zero = np.zeros((), INT64)
    return apply(Broadcast(boxes.shape[:1]), lift(zero) if isinstance(boxes, Symbol) else zero)
