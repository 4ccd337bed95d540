"""Check mode: a step that compares an operator's native results with its reference."""

import math
from collections.abc import Iterator
from typing import Protocol, runtime_checkable

import numpy as np

from .._ir import dtypes
from .._ir.evaluation import evaluate
from .._ir.immutable import immutable
from .._ir.op import FLOAT32, Data, DType, Op, Spec
from .._native.errors import CheckError, step_name
from .._native.layout import Desc

_PRECISE = np.dtype(np.float64)
_SHAKES = 6
_MARGIN = 16
# Winograd's transforms amplify rounding errors about tenfold.
_WINOGRAD_MARGIN = 8 * _MARGIN
# A polynomial's absolute error is about that of summing this many ones.
_POLYNOMIAL_TERMS = 64
# In int16 an element errs by up to half a step, and a step follows its chunk's norm or largest.
_INT16_STEP, _INT16_CHUNK = 2.0**-15, 192


@runtime_checkable
class Normalization(Protocol):
    """An operator that takes statistics, whose rounding errors reach every result."""

    def population(self, *inputs: Spec) -> int:
        """How many values each statistic is taken over."""


@immutable
class Check:
    """The function of a step that reads the operator's inputs, then its results."""

    op: Op
    node: str | None
    inputs: tuple[Desc, ...]
    outputs: tuple[Desc, ...]
    kernels: tuple[str, ...]
    terms: int

    def __call__(self, arrays: list[Data], _: list[Data]) -> None:
        inputs, results = arrays[: len(self.inputs)], arrays[len(self.inputs) :]
        with np.errstate(all="ignore"):
            self._refuse_nan("input", inputs)
            if self.kernels != ("numpy",):
                self._compare(inputs, results)
            self._refuse_nan("result", results)

    def _refuse_nan(self, kind: str, arrays: list[Data]) -> None:
        for position, array in enumerate(arrays):
            if (where := array != array).any():
                index = _index(int(where.argmax()), array)
                raise self._error(f"{kind} {position} holds NaN, first at {index}")

    def _compare(self, inputs: list[Data], results: list[Data]) -> None:
        for position, (got, want) in enumerate(zip(results, self._reference(inputs))):
            error = _distance(got, want)
            worst, allowed = error.max(initial=0), self._tolerance(want, got.dtype)
            drifts = self._drifts(inputs, position, want)
            if worst <= allowed or any(worst <= allowed + drift for drift in drifts):
                continue
            where = _index(int(error.argmax()), got)
            raise self._error(
                f"result {position} is {float(got[where]):.8g} at {where}, where NumPy gives "
                f"{want[where]:.8g}; the tolerance is {allowed:.3g}"
            )

    def _reference(self, inputs: list[Data]) -> list[Data]:
        are_integers = all(desc.dtype.kind in "biu" for desc in (*self.inputs, *self.outputs))
        dtype = self.outputs[0].dtype if are_integers else _PRECISE  # integers wrap around
        return [np.asarray(result, _PRECISE) for result in evaluate(self.op, inputs, dtype)]

    @property
    def _population(self) -> int | None:
        specs = (Spec(desc.shape, desc.dtype) for desc in self.inputs)
        return self.op.population(*specs) if isinstance(self.op, Normalization) else None

    @property
    def _margin(self) -> float:
        if self._population is not None:
            return _MARGIN * math.sqrt(self._population)
        return _WINOGRAD_MARGIN if any("winograd" in k for k in self.kernels) else _MARGIN

    def _tolerance(self, want: Data, dtype: DType) -> float:
        largest = abs(want).max(where=_is_ordinary(want), initial=float(self.op.is_approximate))
        terms = max(self.terms, _POLYNOMIAL_TERMS * self.op.is_approximate)
        summing = dtypes.epsilon(FLOAT32) * math.sqrt(terms) * largest
        underflow = float(np.finfo(FLOAT32).tiny) * terms
        last_digit = self.op.promotes if dtype.kind in "biu" else dtypes.epsilon(dtype) * largest
        if qparams := self.op.result_qparams:
            last_digit = 1.01 * qparams.spacing(float(largest))
        return float(self._margin * summing + underflow + last_digit)

    def _drifts(self, inputs: list[Data], position: int, want: Data) -> Iterator[float]:
        """What rounding does to the results, which no kernel can be blamed for."""
        shake = _shake_by_a_step if any("int16" in kernel for kernel in self.kernels) else _shake
        for rng in map(np.random.default_rng, range(_SHAKES)):
            moved = self._reference([shake(array, rng) for array in inputs])[position]
            counts = _is_ordinary(want) & np.isfinite(moved)
            yield self._margin * abs(moved - want).max(where=counts, initial=0)
        if self._population == 2:  # these normalise to -1 and 1 however shaken, yet a mean rounds
            yield _MARGIN * _distance(evaluate(self.op, inputs, FLOAT32)[position], want).max()

    def _error(self, finding: str) -> CheckError:
        before, after = (", ".join(map(str, descs)) for descs in (self.inputs, self.outputs))
        return CheckError(
            f"{step_name(self.op.name, self.node)}: {finding}\n"
            f"  parameters: {self.op}\n"
            f"  layouts: {before} -> {after}\n"
            f"  kernel: {', '.join(self.kernels) or 'none'}"
        )


def _is_ordinary(values: Data) -> Data:
    return np.asarray(abs(values) < np.finfo(FLOAT32).max)


def _distance(got: Data, want: Data) -> Data:
    """Zero where both are NaN, or where `want` overflows just as `got` did."""
    got = got.astype(_PRECISE)
    same = (got == want) | (np.isnan(got) & np.isnan(want))
    same |= ~_is_ordinary(want) & ~_is_ordinary(got) & (np.sign(got) == np.sign(want))
    return np.asarray(np.nan_to_num(np.where(same, 0, abs(got - want)), nan=np.inf, posinf=np.inf))


def _shake(array: Data, rng: "np.random.Generator") -> Data:
    if array.dtype != FLOAT32:
        return array
    return np.asarray(array * (1 + dtypes.epsilon(FLOAT32) * rng.uniform(-1, 1, array.shape)))


def _index(flat: int, array: Data) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(flat, array.shape)))


def _shake_by_a_step(array: Data, rng: "np.random.Generator") -> Data:
    values = array[_is_ordinary(array)].astype(_PRECISE)
    norm = math.sqrt(np.square(values).sum() * _INT16_CHUNK / max(values.size, _INT16_CHUNK))
    step = _INT16_STEP * max(norm, abs(values).max(initial=0))
    return np.asarray(array + step * rng.uniform(-0.5, 0.5, array.shape), array.dtype)
