"""Operators that change an image's size."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...._array.creation import array
from ...._ir.dim import Scale, maximum
from ...._ir.dispatch import apply
from ...._ir.guards import violated
from ...._ir.op import Shape, Tensor
from ...._native.errors import ModelError, ShapeError
from ...._ops.add_n import add_n
from ...._ops.arguments import has_empty_axis
from ...._ops.concat import concat
from ...._ops.convolution import deconvolution
from ...._ops.pooling import pooling
from ...._ops.resize import Resize, resize
from ..attributes import Attributes
from ..layer import Layer, require_axes, translates

_LONGEST_SIDE = 2**15 - 1
"""MXNet holds a resized side in 16 bits."""
_BY_PARITY: dict[str, Callable[[int], int]] = {
    "to_even_down": lambda n: n - n % 2,
    "to_even_up": lambda n: n + n % 2,
    "to_odd_down": lambda n: n - 1 + n % 2,
    "to_odd_up": lambda n: n + 1 - n % 2,
}


@translates("UpSampling")
def _upsampling(attributes: Attributes) -> Layer:
    attributes.ignore("num_args", "num_filter")
    scale = attributes.integer("scale", least=1)
    sums = attributes.choice("multi_input_mode", ("concat", "sum"), "concat") == "sum"

    def bilinear(x: Tensor, weight: Tensor) -> Tensor:
        require_axes(x, 4)
        kernel = 2 * scale - scale % 2
        return deconvolution(
            x, weight, kernel=kernel, stride=scale, pad=scale // 2, groups=weight.shape[0]
        )

    def nearest(*images: Tensor) -> Tensor:
        """Each grows to the size that the first does."""
        for x in images:
            require_axes(x, 4)
        height = images[0].shape[2]
        factors = (
            scale if x is images[0] else scale * height // maximum(x.shape[2], 1) for x in images
        )
        parts = [resize(x, scale=int(factor)) for x, factor in zip(images, factors)]
        return parts[0] if len(parts) == 1 else add_n(*parts) if sums else concat(parts)

    if attributes.choice("sample_type", ("nearest", "bilinear")) == "bilinear":
        return Layer(bilinear, weights=1)
    return Layer(nearest, inputs=None)


def _scaled(size: int, scale: float) -> int:
    return Scale(float(np.float32(scale)), np.float32).of(size)


def _scaled_if_odd(size: int, scale: float) -> int:
    return _scaled(size - size % 2, scale) + size % 2


@translates("_contrib_BilinearResize2D")
def _bilinear_resize(attributes: Attributes) -> Layer:
    mode = attributes.choice("mode", ("size", "odd_scale", "like", *_BY_PARITY), "size")
    fixed = attributes.integer("height", 1), attributes.integer("width", 1)
    scales = attributes.number("scale_height", 0), attributes.number("scale_width", 0)
    aligns_corners = attributes.flag("align_corners", True)
    by_scale = mode == "odd_scale" or (mode == "size" and scales[0] != 0)
    if by_scale and not all(0 < scale < _LONGEST_SIDE for scale in scales):
        raise ModelError(f"scale_height and scale_width are {scales}, expected positive numbers")

    def target(sizes: Shape) -> Shape:
        if by_scale:
            return tuple(map(_scaled if mode == "size" else _scaled_if_odd, sizes, scales))
        return fixed if mode == "size" else tuple(map(_BY_PARITY[mode], sizes))

    def run(x: Tensor, like: Tensor = None) -> Tensor:
        require_axes(x, 4)
        require_axes(x if like is None else like, 4)
        sizes = target(x.shape[2:]) if like is None else like.shape[2:]
        if has_empty_axis(sizes) or any(violated(size > _LONGEST_SIDE) for size in sizes):
            raise ShapeError(f"an input of shape {x.shape} cannot be resized to {sizes}")
        # Like PyTorch, MXNet takes a lone cell from the corner.
        coordinates = "align_corners" if aligns_corners else "pytorch_half_pixel"
        return apply(Resize((None, None, *sizes), None, "linear", coordinates), x)

    return Layer(run, inputs=2 if mode == "like" else 1)


def _averaging_matrix(size: int, count: int) -> Tensor:
    """Each row averages one of `count` windows, which overlap where they do not divide `size`."""
    cells, windows = np.arange(size), np.arange(count)[:, None]
    inside = (cells >= windows * size // count) & (cells < -(-(windows + 1) * size // count))
    return array(inside / inside.sum(1, keepdims=True), np.float32)


@translates("_contrib_AdaptiveAvgPooling2D")
def _adaptive_pooling(attributes: Attributes) -> Layer:
    attributes.ignore("kernel")  # MXNet 2 asks for one, and does not use it
    requested = attributes.integers("output_size", (1,))
    counts = requested[0], requested[-1]
    if len(requested) > 2 or not 0 < min(counts) <= max(counts) <= _LONGEST_SIDE:
        raise ModelError(f"output_size={requested}, expected one or two positive sizes")
    if counts == (1, 1):
        return Layer(partial(pooling, pool_type="avg", global_pool=True))

    def run(x: Tensor) -> Tensor:
        require_axes(x, 4)
        kernel, remainders = zip(*map(divmod, sizes := tuple(map(int, x.shape[2:])), counts))
        if not any(remainders):
            return pooling(x, "avg", kernel=kernel, stride=kernel)
        rows, columns = map(_averaging_matrix, sizes, counts)
        return rows @ (x @ columns.T)

    return Layer(run)
