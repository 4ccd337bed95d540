"""`mxdnn bench`."""

import statistics
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from time import perf_counter

from .._control import Profile, get_num_threads, profile
from .console import show
from .models import open_model, random_inputs, shape_text

_WARM_UP_SECONDS, _SECONDS = 0.2, 2.0
_FEWEST_RUNS, _PROFILES = 5, 5


def bench(options: Namespace) -> None:
    """time a model on random inputs, in all and layer by layer"""
    start = perf_counter()
    model = open_model(options)
    loading = perf_counter() - start
    inputs = random_inputs(model, options)
    call = partial(model, **inputs)
    (first,) = _timings(call, 1)
    _timings(call, 1, _WARM_UP_SECONDS)
    times = sorted(_timings(call, options.runs or _FEWEST_RUNS, 0 if options.runs else _SECONDS))
    median, slow = statistics.median(times), times[len(times) * 9 // 10]
    batch = next((len(x) for x in inputs.values() if x.ndim), 1)

    print(_fastest_profile(call), end="\n\n")
    facts = {
        "inputs": ", ".join(f"{name} {shape_text(x.shape)}" for name, x in inputs.items()),
        "precision": options.precision,
        "threads": get_num_threads(),
        "load": _milliseconds(loading),
        "first call": f"{_milliseconds(first)}, with planning",
        "latency": f"{_milliseconds(median)} median, {_milliseconds(times[0])} best, "
        f"{_milliseconds(slow)} 90th percentile, of {len(times)} calls",
        "throughput": f"{batch / median:,.1f} samples/s",
    }
    show(*(f"{name:<12}{value}" for name, value in facts.items()))


def _timings(call: Callable[[], object], count: int, seconds: float = 0) -> list[float]:
    """At least `count` calls, for at least `seconds`."""
    times, deadline = list[float](), perf_counter() + seconds
    while len(times) < count or perf_counter() < deadline:
        start = perf_counter()
        call()
        times.append(perf_counter() - start)
    return times


def _fastest_profile(call: Callable[[], object]) -> Profile:
    profiles = []
    for _ in range(_PROFILES):
        with profile() as recorded:
            call()
        profiles.append(recorded)
    return min(profiles, key=lambda recorded: sum(step.seconds for step in recorded.steps))


def _milliseconds(seconds: float) -> str:
    return f"{1e3 * seconds:.3f} ms"
