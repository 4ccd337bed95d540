"""Fourier transforms and mel filters. The window functions are expanded from their schemas."""

from typing import Any

import numpy as np

from ...._ir import dtypes
from ...._ir.dispatch import apply
from ...._ir.op import Data, Tensor
from ...._ir.symbol import Symbol
from ...._native.errors import ParameterError
from ...._ops.arguments import axis_of, integer, positive
from ...._ops.elementwise import elementwise
from ...._ops.fourier import Dft, Stft
from ...._ops.masks import positions
from ..arguments import FLOAT, element_type
from ..builder import GraphBuilder, ValueInfo, exports
from ..importers import imports


@imports("DFT", since=20, static="axis", sizes="dft_length")
def _dft(
    x: Symbol, dft_length: Any = None, axis: Any = None, *, inverse: int = 0, onesided: int = 0
) -> Tensor:
    axis = axis_of(x.shape, -2 if axis is None else np.asarray(axis).item())
    whole = 2 * (x.shape[axis] - 1) if inverse and onesided else x.shape[axis]
    length = whole if dft_length is None else dft_length.item()
    return apply(Dft(axis, length, bool(inverse), bool(onesided)), x)


@imports("DFT", sizes="dft_length")
def _dft_of_opset_17(
    x: Symbol, dft_length: Any = None, *, axis: int = 1, inverse: int = 0, onesided: int = 0
) -> Tensor:
    return _dft(x, dft_length, axis, inverse=inverse, onesided=onesided)


@exports(Dft)
def _write_dft(graph: GraphBuilder, op: Dft, x: ValueInfo) -> str:
    flags = {"inverse": int(op.inverse), "onesided": int(op.onesided)}
    return graph.add("DFT", x, graph.scalar(op.length), axis=op.axis, **flags)


@imports("STFT", sizes="frame_step frame_length")
def _stft(
    signal: Symbol,
    frame_step: Data,
    window: Symbol | None = None,
    frame_length: Data | None = None,
    *,
    onesided: int = 1,
) -> Tensor:
    if signal.ndim == 2:  # as PyTorch writes a real signal
        signal = signal[..., None]
    implied = signal.shape[1] if window is None else window.shape[0]
    length = implied if frame_length is None else frame_length.item()
    op = Stft(frame_step.item(), length, bool(onesided))
    return apply(op, signal) if window is None else apply(op, signal, window)


@exports(Stft)
def _write_stft(
    graph: GraphBuilder, op: Stft, signal: ValueInfo, window: ValueInfo | None = None
) -> str:
    step, length = graph.scalar(op.step), graph.scalar(op.length)
    return graph.add("STFT", signal, step, window or "", length, onesided=int(op.onesided))


@imports("MelWeightMatrix", static="count length rate low high")
def _mel_weight_matrix(
    count: Data, length: Data, rate: Data, low: Data, high: Data, *, output_datatype: int = FLOAT
) -> Tensor:
    """Triangular filters, whose corners are evenly spaced in mels and then rounded to bins."""
    filters, size = (
        integer("num_mel_bins", count.item(), 0),
        integer("dft_length", length.item(), 0),
    )
    first, last = (np.log1p(positive("edge", f.item(), or_zero=True) / 700) for f in (low, high))
    bins_per_hertz = (size + 1) / positive("sample_rate", rate.item())
    if not first <= last or high.item() * bins_per_hertz >= size // 2 + 2:
        raise ParameterError(f"the edges {low} and {high} Hz do not fit a rate of {rate}")
    mels = positions(filters + 2, 0, 1) * float((last - first) / (filters + 2)) + float(first)
    corners = elementwise("floor", (elementwise("exp", mels) - 1) * (700 * bins_per_hertz))
    left, centre, right = corners[:-2], corners[1:-1], corners[2:]
    past = positions(size // 2 + 1, 0, 2) - centre
    width = elementwise("where", elementwise("less", past, np.zeros(())), left, right) - centre
    weights = np.maximum(1 - abs(past) / np.maximum(abs(width), 1), 0)
    dtype = element_type(output_datatype, "the result")
    return weights.astype(dtype).astype(dtypes.working(dtype))
