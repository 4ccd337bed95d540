"""Check mode: a step that compares an operator's native results with its reference."""

import math
from dataclasses import dataclass

import numpy as np

from .._native.errors import CheckError
from .._native.layout import Desc
from . import dtypes
from .fallback import describe, evaluate
from .op import FLOAT32, Data, Op

_MARGIN = 16
# Winograd's transforms amplify rounding errors about tenfold.
_WINOGRAD_MARGIN = 8 * _MARGIN


@dataclass(frozen=True)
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
        precise = np.dtype(np.float64)
        expected = evaluate(self.op, inputs, precise)
        # What rounding the inputs once does to the results, no kernel can be blamed for.
        shaken = evaluate(self.op, [_shake(array) for array in inputs], precise)
        for position, (got, want, moved) in enumerate(zip(results, expected, shaken)):
            rounding = dtypes.epsilon(got.dtype)
            if np.asarray(want).dtype != got.dtype and got.dtype == FLOAT32:
                want = np.where(np.abs(want) > np.finfo(FLOAT32).max, want * np.inf, want)
            got, want, moved = (np.asarray(a).astype(precise) for a in (got, want, moved))
            error = np.where((got == want) | (np.isnan(got) & np.isnan(want)), 0, abs(got - want))
            error = np.nan_to_num(error, nan=np.inf, posinf=np.inf)
            allowed = self._tolerance(want, moved, rounding)
            if error.max(initial=0) > allowed:
                worst = int(error.argmax())
                raise self._error(
                    f"result {position} is {got.flat[worst]:.8g} at {_index(worst, got)}, where "
                    f"NumPy gives {want.flat[worst]:.8g}; the tolerance is {allowed:.3g}"
                )

    def _tolerance(self, want: Data, moved: Data, rounding: float) -> float:
        ordinary = np.abs(want) < np.finfo(FLOAT32).max
        largest = np.abs(want).max(where=ordinary, initial=float(self.op.is_approximate))
        drift = np.abs(moved - want).max(where=ordinary & np.isfinite(moved), initial=0)
        summing = dtypes.epsilon(FLOAT32) * math.sqrt(self.terms) * largest
        margin = _WINOGRAD_MARGIN if any("winograd" in k for k in self.kernels) else _MARGIN
        last_digit = rounding * largest if rounding else float(self.op.promotes)
        return float(margin * (summing + drift) + last_digit)

    def _error(self, finding: str) -> CheckError:
        before, after = (", ".join(map(str, descs)) for descs in (self.inputs, self.outputs))
        return CheckError(
            f"{describe(self.op, self.node)}: {finding}\n"
            f"  parameters: {self.op}\n"
            f"  layouts: {before} -> {after}\n"
            f"  kernel: {', '.join(self.kernels) or 'none'}"
        )


def _shake(array: Data) -> Data:
    if array.dtype != FLOAT32:
        return array
    signs = np.random.default_rng(array.size).choice([-1.0, 1.0], array.shape)
    return np.asarray(array * (1 + dtypes.epsilon(FLOAT32) * signs))


def _index(flat: int, array: Data) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(flat, array.shape)))
