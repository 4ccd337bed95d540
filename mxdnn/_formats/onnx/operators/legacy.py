"""The forms that operators had before opset 7, and the experimental ones that were dropped."""

from functools import partial
from typing import Any

import numpy as np

from ...._ir.guards import violated
from ...._ir.op import Data, Tensor
from ...._ir.symbol import Symbol
from ...._native.errors import ParameterError, ShapeError
from ...._ops.activation import activation
from ...._ops.arguments import along, axis_of
from ..arguments import holding, sizes_of
from ..delegation import operator
from ..importers import imports
from ..package import messages
from .windows import Ints


def _binary(kind: str, a: Symbol, b: Symbol, *, axis: int | None = None, broadcast: int = 0) -> Any:
    """The axes of `b` line up with those of `a` from `axis` on."""
    if broadcast and axis is not None:
        b = b.reshape(b.shape + (1,) * (a.ndim - axis_of(a.shape, axis) - b.ndim))
    return operator(kind, 7)(a, b)


for _kind in ("Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Xor", "Equal", "Less", "Greater"):
    imports(_kind, before=7)(partial(_binary, _kind))


@imports("Gemm", before=7, weights=(1, 2))
def _gemm(
    a: Symbol,
    b: Symbol,
    c: Symbol,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    broadcast: int = 0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    return operator("Gemm", 7)(a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)


@imports("PRelu", before=7, weights=(1,))
def _prelu(x: Symbol, slope: Symbol) -> Tensor:
    """A vector has a slope for each channel."""
    is_by_channel = slope.ndim == 1 and x.ndim > 2
    return operator("PRelu", 7)(x, slope.reshape(along(1, x.ndim)) if is_by_channel else slope)


@imports("Upsample", before=7)
def _upsample(x: Symbol, *, height_scale: float, width_scale: float, mode: str = "nearest") -> Any:
    return operator("Upsample", 7)(x, [1, 1, height_scale, width_scale], mode=mode)


@imports("Cast", before=6)
def _cast(x: Symbol, *, to: str | int) -> Tensor:
    code = messages().TensorProto.DataType.Value(to.upper()) if isinstance(to, str) else to
    return operator("Cast", 7)(x, to=code)


@imports("Concat", before=4)
def _concat(*arrays: Symbol, axis: int = 1) -> Tensor:
    return operator("Concat", 7)(*arrays, axis=axis)


@imports("Pad", before=2)
def _pad(x: Symbol, *, paddings: list[int], mode: str = "constant", value: float = 0.0) -> Tensor:
    return operator("Pad", 7)(x, paddings, value, mode=mode)


@imports("Tile", before=6, static="tiles axis")
def _tile(x: Symbol, tiles: Data, axis: Data | None = None) -> Tensor:
    """Exporters wrote the later form, with no axis, in these opsets too."""
    if axis is None:
        return operator("Tile", 7)(x, tiles)
    repeats = np.ones(x.ndim, np.int64)
    repeats[axis_of(x.shape, int(axis.item()))] = tiles.item()
    return operator("Tile", 7)(x, repeats)


@imports("Affine")
def _affine(x: Symbol, *, alpha: float = 1.0, beta: float = 0.0) -> Tensor:
    return x * alpha + beta


@imports("Scale")
def _scale(x: Symbol, *, scale: float = 1.0) -> Tensor:
    return x * scale


@imports("ScaledTanh")
def _scaled_tanh(x: Symbol, *, alpha: float, beta: float) -> Tensor:
    return activation(x * beta, "tanh") * alpha


@imports("ParametricSoftplus")
def _parametric_softplus(x: Symbol, *, alpha: float, beta: float) -> Tensor:
    return activation(x * beta, "softrelu") * alpha


@imports("ThresholdedRelu", before=10)
def _thresholded_relu(x: Symbol, *, alpha: float = 1.0) -> Tensor:
    (y,) = operator("ThresholdedRelu", 10)(x, alpha=alpha, output_count=1)
    return y


@imports("MeanVarianceNormalization", before=9)
def _mean_variance(x: Symbol, *, across_channels: int = 0, normalize_variance: int = 1) -> Tensor:
    axes = (0, *range(1 if across_channels else 2, x.ndim))
    centred: Tensor = x - x.mean(axes, keepdims=True)
    variance = np.square(centred).mean(axes, keepdims=True)
    return centred / np.sqrt(variance) if normalize_variance else centred


@imports("DynamicSlice", static="axes", sizes="starts ends")
def _dynamic_slice(x: Symbol, starts: Data, ends: Data, axes: Data | None = None) -> Tensor:
    return operator("Slice", 10)(x, starts, ends, axes)


@imports("ImageScaler")
def _image_scaler(x: Symbol, *, bias: list[float] | None = None, scale: float = 1.0) -> Tensor:
    return x * scale + holding(np.reshape(bias, along(1, x.ndim)), x.dtype) if bias else x * scale


@imports("Crop")
def _crop(x: Symbol, *, border: list[int], scale: Ints = None) -> Tensor:
    """`scale` is the result's height and width, which then replace the bottom and right borders."""
    if len(border) != 4 or len(scale or (0, 0)) != 2 or x.ndim != 4:
        raise ParameterError(f"border={border} and scale={scale} do not suit shape {x.shape}")
    left, top, right, bottom = sizes_of("border", border)
    rest = x.shape[2] - top - bottom, x.shape[3] - left - right
    height, width = sizes_of("scale", scale) or rest
    ends = top + height, left + width
    if any(violated(n < 0) for n in (*rest, x.shape[2] - ends[0], x.shape[3] - ends[1])):
        raise ShapeError(f"border={border} and scale={scale} do not fit in shape {x.shape}")
    return x[:, :, top : ends[0], left : ends[1]]
