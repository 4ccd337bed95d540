"""Timing in alternating rounds, so that a change in the machine's load falls on all alike."""

import statistics
from collections.abc import Callable, Hashable, Mapping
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


def alternate(timers: Mapping[Hashable, Callable[[], float]], rounds: int) -> dict[Hashable, float]:
    """Each timer's median over rounds, in which they take turns to go first."""
    keys = list(timers)
    samples = {key: [] for key in keys}
    for number in range(rounds):
        first = number % len(keys)
        for key in keys[first:] + keys[:first]:
            samples[key].append(timers[key]())
    return {key: statistics.median(times) for key, times in samples.items()}
