"""How long calls take."""

import statistics
from collections.abc import Callable, Sequence
from time import perf_counter

_WARM_UP_SECONDS, _TURN_SECONDS = 0.2, 0.1
_FEWEST_RUNS = 5


def timings(call: Callable[[], object], count: int, seconds: float = 0) -> list[float]:
    """At least `count` calls, for at least `seconds`."""
    times, deadline = list[float](), perf_counter() + seconds
    while len(times) < count or perf_counter() < deadline:
        start = perf_counter()
        call()
        times.append(perf_counter() - start)
    return times


def warm_timings(call: Callable[[], object], runs: int | None, seconds: float) -> list[float]:
    """Of `runs` calls, or else of `seconds`' worth."""
    timings(call, 1, _WARM_UP_SECONDS)
    return timings(call, runs) if runs else timings(call, _FEWEST_RUNS, seconds)


def medians(calls: Sequence[Callable[[], object]], runs: int | None, seconds: float) -> list[float]:
    """The calls take turns, so that a busy spell of the machine slows them all."""
    for call in calls:
        timings(call, 2)
    times = [list[float]() for _ in calls]
    turns = runs or max(_FEWEST_RUNS, round(seconds / _TURN_SECONDS))
    for _ in range(turns):
        for call, each in zip(calls, times):
            each += timings(call, 1, 0 if runs else seconds / turns)
    return [statistics.median(each) for each in times]


def milliseconds(seconds: float) -> str:
    return f"{1e3 * seconds:.3f} ms"
