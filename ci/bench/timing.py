"""Timing in alternating rounds, so that a change in the machine's load falls on all alike."""

import statistics
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter

BATCHES = 10


def seconds_per_call(function: Callable[[], object], duration: float) -> float:
    """The median over about `duration` seconds, after a warm-up of half as long."""
    start, calls = perf_counter(), 0
    while (elapsed := perf_counter() - start) < duration / 2:
        function()
        calls += 1
    repeats = range(max(1, int(calls * duration / elapsed / BATCHES)))
    samples, end = [], perf_counter() + duration
    while (start := perf_counter()) < end:
        for _ in repeats:
            function()
        samples.append((perf_counter() - start) / len(repeats))
    return statistics.median(samples)


def mean_seconds(function: Callable[[], object], duration: float) -> float:
    """Unlike a median it counts stalls, which are what a busy machine costs."""
    for seconds in duration / 2, duration:
        start, calls = perf_counter(), 0
        while (elapsed := perf_counter() - start) < seconds:
            function()
            calls += 1
    return elapsed / calls


def turns(
    timers: Mapping[Hashable, Callable[[], float]], rounds: int
) -> dict[Hashable, list[float]]:
    """Each timer's result in each round. They take turns to go first."""
    keys = list(timers)
    samples = {key: [] for key in keys}
    for number in range(rounds):
        first = number % len(keys)
        for key in keys[first:] + keys[:first]:
            samples[key].append(timers[key]())
    return samples


def alternate(timers: Mapping[Hashable, Callable[[], float]], rounds: int) -> dict[Hashable, float]:
    """Each timer's median over its turns."""
    return {key: statistics.median(times) for key, times in turns(timers, rounds).items()}


def paired_ratio(numerators: Sequence[float], denominators: Sequence[float]) -> float:
    """The median of the ratios within each round, since a machine's speed drifts between them."""
    return statistics.median(a / b for a, b in zip(numerators, denominators, strict=True))


@contextmanager
def stolen_share() -> Iterator[Callable[[], float]]:
    """Gives a function for the share of the block's CPU time that went to the host: `steal`."""

    def ticks() -> tuple[int, int]:
        *others, stolen = map(int, Path("/proc/stat").read_text().split()[1:9])
        return stolen, stolen + sum(others)

    readings = [ticks()]

    def share() -> float:
        stolen, total = (after - before for before, after in zip(*readings))
        return stolen / max(total, 1)

    yield share
    readings.append(ticks())
