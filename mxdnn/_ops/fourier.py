"""Fourier transforms. A last axis holds the real part, or that and the imaginary part."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._ir import dtypes
from .._ir.guards import mismatch, violated
from .._ir.immutable import immutable
from .._ir.op import Data, Op, Spec
from .._native.errors import ShapeError
from .concat import with_size


@immutable
class Dft(Op):
    name = "dft"

    axis: int
    length: int
    """That of the signal, which is cut or padded with zeros to it."""
    inverse: bool = False
    onesided: bool = False
    """Whether the signal is real, and the spectrum holds only the frequencies from 0 up."""

    def infer(self, x: Spec) -> Spec:
        if x.ndim < 2 or violated((x.shape[-1] < 1) + (x.shape[-1] > 2)):
            raise ShapeError(f"x has shape {x.shape}, expected a last axis of 1 or 2")
        if not 0 <= self.axis < x.ndim - 1:
            raise ShapeError(f"axis={self.axis} is not among the signal's, in shape {x.shape}")
        if violated(self.length < 1) or violated(x.shape[self.axis] < 1):
            raise ShapeError(f"x of shape {x.shape} has no transform of length {self.length}")
        is_halved = self.onesided and not self.inverse
        shape = with_size(x.shape, self.axis, self.length // 2 + 1 if is_halved else self.length)
        parts = 1 if self.onesided and self.inverse else 2
        return Spec((*shape[:-1], parts), dtypes.inexact(dtypes.real(x)))

    def reference(self, x: Data) -> Data:
        is_real = x.shape[-1] == 1
        z = x[..., 0] if is_real else np.ascontiguousarray(x).view(f"c{2 * x.itemsize}")[..., 0]
        if self.inverse and self.onesided:
            return np.fft.irfft(z, self.length, self.axis)[..., None]
        forward = np.fft.rfft if is_real and self.onesided else np.fft.fft
        y = (np.fft.ifft if self.inverse else forward)(z, self.length, self.axis)
        if self.onesided:
            y = y[(slice(None),) * self.axis + (slice(self.length // 2 + 1),)]
        return np.stack([y.real, y.imag], -1)


@immutable
class Stft(Op):
    """The transforms of a signal's frames, each times a window."""

    name = "stft"

    step: int
    length: int
    onesided: bool = True

    @property
    def _of_frames(self) -> Dft:
        return Dft(2, self.length, onesided=self.onesided)

    def infer(self, signal: Spec, window: Spec | None = None) -> Spec:
        if signal.ndim != 3 or violated(signal.shape[1] < self.length):
            raise ShapeError(
                f"signal has shape {signal.shape}, expected (batch, samples, parts) with the "
                f"samples for a frame of {self.length}"
            )
        if violated(self.step < 1):
            raise ShapeError(f"the frames have a step of {self.step}, expected at least 1")
        if window is not None and mismatch(window.shape, (self.length,)):
            raise ShapeError(f"window has shape {window.shape}, expected ({self.length},)")
        batch, samples, parts = signal.shape
        frames = batch, (samples - self.length) // self.step + 1, self.length, parts
        return self._of_frames.infer(Spec(frames, signal.dtype))

    def reference(self, signal: Data, window: Data | None = None) -> Data:
        frames = sliding_window_view(signal, self.length, 1)[:, :: self.step].swapaxes(2, 3)
        y = self._of_frames.reference(frames if window is None else frames * window[:, None])
        is_blurred = signal.shape[-1] == 1 and self.length.bit_count() > 1
        return _off_the_axes(y) if is_blurred else y


def _off_the_axes(spectra: Data) -> Data:
    """Moves exact zeros by the smallest normal number, where they would spoil a phase.

    Exporters spell a phase as `atan(imag / real)`, plus pi if `imag > 0` and else minus. That gives
    -pi for a negative mean and NaN for an empty bin, where PyTorch gives +pi and 0. Such files work
    in ONNX Runtime only as its transform blurs zeros, at lengths other than powers of two.
    """
    real, imag, tiny = spectra[..., 0], spectra[..., 1], np.finfo(spectra.dtype).tiny
    imag[..., 0][real[..., 0] < 0] = tiny
    is_empty = (real == 0) & (imag == 0)
    real[is_empty & ~is_empty.all(-1, keepdims=True)] = tiny
    return spectra
