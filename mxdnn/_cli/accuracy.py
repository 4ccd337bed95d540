"""How far a model's outputs lie from those in float32."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from .._ir import dtypes
from .._ir.op import Data
from .._model import Model
from .run import call, holds_scores
from .samples import Sample


@dataclass
class Deviation:
    """Of one output, over all samples."""

    name: str
    samples: int = 0
    reshaped: int = 0
    """The samples for which it has another shape, and so cannot be compared."""
    is_exact_type: bool = False
    """Whether it holds integers or truths, which are either right or wrong."""
    signal: float = 0
    noise: float = 0
    largest: float = 0
    rows: int = 0
    rows_with_same_best: int = 0

    def add(self, got: Data, exact: Data) -> None:
        self.samples += 1
        self.is_exact_type = not dtypes.is_floating(exact.dtype)
        if got.shape != exact.shape:
            self.reshaped += 1
            return
        if self.is_exact_type:
            self.signal += exact.size
            self.noise += int((got != exact).sum())
            return
        got, exact = got.astype(float), exact.astype(float)
        with np.errstate(invalid="ignore", over="ignore"):
            is_same = (got == exact) | (np.isnan(got) & np.isnan(exact))
            errors = np.where(is_same, 0, np.abs(got - exact))
            errors = np.where(np.isnan(errors), np.inf, errors)
            self.signal += np.square(exact[np.isfinite(exact)]).sum()
            self.noise += np.square(errors).sum()
        self.largest = max(self.largest, errors.max(initial=0))
        if holds_scores(exact):
            self.rows += len(exact)
            self.rows_with_same_best += int((got.argmax(1) == exact.argmax(1)).sum())

    @property
    def error(self) -> float:
        """The relative root mean square, as in the layers' report, or the share that is wrong."""
        if not self.signal:
            return math.inf if self.noise else 0
        ratio = self.noise / self.signal
        return ratio if self.is_exact_type else math.sqrt(ratio)

    def __str__(self) -> str:
        facts = []
        if self.reshaped:
            facts.append(f"another shape on {self.reshaped} of {self.samples} inputs")
        if self.is_exact_type and self.signal:
            facts.append(f"{self.noise:,.0f} of {self.signal:,.0f} values differ")
        elif self.signal:
            facts.append(f"error {percent(self.error)}, largest difference {self.largest:.3g}")
        elif self.reshaped < self.samples:
            facts.append("not judged, as float32 gives only zeros or nothing on these inputs")
        if self.rows and self.signal:
            facts.append(f"same top-1 in {self.rows_with_same_best} of {self.rows}")
        return f"{self.name}: {', '.join(facts)}"


def deviations(
    exact: Model, others: Sequence[Model], samples: Iterable[Sample]
) -> list[list[Deviation]]:
    """For each of the other models, those of its outputs."""
    found = [[Deviation(name) for name in exact.outputs] for _ in others]
    for sample in samples:
        expected = call(exact, sample)
        for model, outputs in zip(others, found):
            for deviation, got, wanted in zip(outputs, call(model, sample), expected, strict=True):
                deviation.add(got, wanted)
    return found


def percent(share: float) -> str:
    """With two significant digits at least, so that a small error never reads as none."""
    if not 0 < share < math.inf:
        return "unbounded" if share else "0%"
    return f"{share:.{max(1 - math.floor(math.log10(100 * share)), 0)}%}"
