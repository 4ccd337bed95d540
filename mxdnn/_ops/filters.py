"""What the references of convolution, deconvolution and their gradients share."""

import math

import numpy as np

from .._ir.op import Data, DType, Shape
from .arguments import along


def grouped(shape: Shape, groups: int) -> Shape:
    return (groups, shape[0] // groups, *shape[1:])


def start_from(bias: Data | None, shape: Shape, dtype: DType) -> Data:
    result = np.zeros(shape, dtype)
    if bias is not None:
        result += bias.reshape(along(1, len(shape)))
    return result


def mix_channels(matrices: Data, x: Data) -> Data:
    """Multiplies each group of `x`'s channels by its own matrix, out by in."""
    groups, rows, columns = matrices.shape
    batch, _, *sizes = x.shape
    cells = x.reshape(batch, groups, columns, math.prod(sizes))
    mixed = matrices * cells if columns == 1 else np.ascontiguousarray(matrices) @ cells
    return np.asarray(mixed.reshape(batch, groups * rows, *sizes))
