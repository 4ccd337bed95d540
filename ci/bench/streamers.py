"""What the `streams` suite runs in each fresh process.

A measurement takes a runtime's way to load the model, and returns its figures and some outputs. The
imports are local, so that a process holds one runtime only.
"""

import importlib
import statistics
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache, partial
from itertools import cycle
from pathlib import Path
from time import perf_counter, sleep
from typing import NamedTuple

import numpy as np

from samples import Feed
from worker import Process, memory

Model = Callable[[Feed], np.ndarray]
Measured = tuple[dict[str, float], list[np.ndarray]]

WARM_CALLS = 3
LATENCY_SECONDS = 1.0


class Loader(NamedTuple):
    runtime: str
    path: Path
    threads: int

    def __call__(self) -> Model:
        package = importlib.import_module(self.runtime)
        if self.runtime == "mxdnn":
            package.set_num_threads(self.threads)
            model = package.load(self.path)
            return lambda feed: np.asarray(model(**feed))
        settings = package.SessionOptions()
        settings.intra_op_num_threads, settings.log_severity_level = self.threads, 3
        session = package.InferenceSession(self.path, settings, ["CPUExecutionProvider"])
        return lambda feed: session.run(None, feed)[0]


def timed(model: Model, feed: Feed) -> float:
    start = perf_counter()
    model(feed)
    return perf_counter() - start


def new_sizes(feeds: Sequence[Feed], load: Loader) -> Measured:
    """The first feed is not counted, as it pays for what is done once for all sizes."""
    model, extra, warm = load(), [], []
    model(feeds[0])
    for feed in feeds[1:]:
        first = timed(model, feed)
        warm.append(statistics.median(timed(model, feed) for _ in range(WARM_CALLS)))
        extra.append(first - warm[-1])
    figures = {
        "a new size adds, ms": 1e3 * statistics.median(extra),
        "a warm call, ms": 1e3 * statistics.median(warm),
    }
    return figures, [model(feed) for feed in feeds[-4:]]


def from_file(feeds: Sequence[Feed], load: Loader) -> Measured:
    importlib.import_module(load.runtime)
    start = perf_counter()
    model = load()
    outputs = [model(feed) for feed in feeds]
    return {"seconds": perf_counter() - start}, outputs


def peak_memory(feeds: Sequence[Feed], load: Loader) -> Measured:
    model = load()
    outputs = [model(feed) for feed in feeds]
    return {"peak memory, MB": memory("VmHWM") / 1e6}, outputs


def passes(feeds: Sequence[Feed], load: Loader) -> Measured:
    """In the second pass each call is repeated at once, which gives the warm speed beside it."""
    model, resident = load(), {}

    def note(moment: str) -> None:
        resident[f"MB after {moment}"] = memory("VmRSS") / 1e6

    model(feeds[0])
    note("one call")
    half = len(feeds) // 2
    first = sum(timed(model, feed) for feed in feeds[:half])
    note("half a pass")
    first += sum(timed(model, feed) for feed in feeds[half:])
    note("one pass")
    second, warm = np.sum([(timed(model, feed), timed(model, feed)) for feed in feeds], axis=0)
    note("two passes")
    for feed in feeds:
        model(feed)
    note("three passes")
    figures = {
        "first pass, s": first,
        "second pass, s": second,
        "warm, s": warm,
        "second pass over warm": second / warm,
    }
    return figures | resident, [model(feed) for feed in feeds[:4]]


@cache
def _model_of_neighbour(load: Loader) -> Model:
    return load()


def _run_neighbour(load: Loader, feeds: Sequence[Feed]) -> None:
    for feed in feeds:
        _model_of_neighbour(load)(feed)


def neighbours(own: Feed, warm: Sequence[Feed], new: Sequence[Feed], load: Loader) -> Measured:
    """The latency of `own` on one thread, beside neighbours that have one thread each."""
    load = load._replace(threads=1)
    model = load()

    def latency_during(work: Callable[[], object]) -> float:
        with ThreadPoolExecutor(1) as pool:
            neighbour, times = pool.submit(work), [timed(model, own)]
            while not neighbour.done():
                times.append(timed(model, own))
            neighbour.result()
        return 1e3 * statistics.median(times)

    def run_warm() -> None:
        feeds, end = cycle(warm), perf_counter() + LATENCY_SECONDS
        while perf_counter() < end:
            model(next(feeds))

    def run_new() -> None:
        for feed in new:
            model(feed)

    for feed in (*warm, own):
        model(feed)
    with closing(Process()) as process:
        process.run(partial(_run_neighbour, load, warm))
        alone = latency_during(partial(sleep, LATENCY_SECONDS))
        beside_warm = latency_during(run_warm)
        beside_new = latency_during(run_new)
        beside_process = latency_during(partial(process.run, partial(_run_neighbour, load, new)))
    figures = {
        "alone, ms": alone,
        "beside a thread at warm sizes, ms": beside_warm,
        "beside a thread at new sizes, ms": beside_new,
        "beside a process at new sizes, ms": beside_process,
        "new sizes over warm ones": beside_new / beside_warm,
        "a thread over a process": beside_new / beside_process,
    }
    return figures, [model(own)]
