"""Means and variances of more values than oneDNN's normalisations sum accurately."""

from .._kernels.elementwise import combine
from .._plan.builder import Builder
from .._plan.steps import Value
from .reduce import Reduce

# oneDNN keeps one running float32 sum. Results are off by 1e-5 here, and by 5e-3 at 8 million.
MOST_FOR_ONEDNN = 100_000


def moments(plan: Builder, x: Value, axes: tuple[int, ...]) -> tuple[Value, Value]:
    """The mean and the biased variance, with `axes` kept as axes of one."""
    average = Reduce("mean", axes, keepdims=True)
    mean = average.lower(plan, x)
    centred = combine(plan, "subtract", x, mean)
    return mean, average.lower(plan, combine(plan, "multiply", centred, centred))
