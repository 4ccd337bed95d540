"""Contenders in processes of their own, which take turns on one model."""

import statistics
from argparse import Namespace
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import NamedTuple

import catalog
import runtimes
from report import label, print_summary, print_table, relative_error
from runtimes import Job
from timing import paired_ratio, stolen_share, turns
from worker import ProcessFailed, Worker, run_afresh

PACKAGES = {"pytorch": "torch"}
TURN_SECONDS = 0.15

faults: list[str] = []
"""The models on which mxdnn failed or was wrong. The other models still run."""


class Entry(NamedTuple):
    runtime: str
    load: Callable[[Job, int], Callable]
    threads: int

    def start(self, job: Job) -> Worker:
        package = PACKAGES.get(self.runtime, self.runtime)
        return Worker(package, partial(self.load, job, self.threads))


def entries(job: Job, options: Namespace) -> list[Entry]:
    return [
        Entry(runtime, load, options.threads)
        for runtime in sorted(options.runtime, key="mxdnn".__ne__)
        for load in runtimes.loaders(runtime, job)
    ]


def note_fault(job: Job, runtime: str, what: str) -> None:
    print(message := f"{label(job.name)} {what} in {label(runtime)}.", flush=True)
    if runtime == "mxdnn":
        faults.append(message)


class Judge:
    """Compares outputs with those of unoptimised ONNX Runtime."""

    def __init__(self, job: Job):
        self._job, self._expected = job, run_afresh(partial(runtimes.reference, job))

    def error(self, runtime: str, worker: Worker) -> float:
        error = relative_error(worker.call(), self._expected)
        if not error <= catalog.tolerance(self._job):
            note_fault(self._job, runtime, f"is off by {error:.1e}")
        return error


@contextmanager
def started(
    job: Job, field: Mapping[Hashable, Entry]
) -> Iterator[tuple[dict[Hashable, Worker], dict[Hashable, float]]]:
    """The workers of the entries that can run the job, and their errors."""
    with ExitStack() as stack:
        workers, errors, judge = {}, {}, Judge(job)
        for key, entry in field.items():
            try:
                worker = stack.enter_context(closing(entry.start(job)))
                errors[key], workers[key] = judge.error(entry.runtime, worker), worker
            except ProcessFailed:
                note_fault(job, entry.runtime, "fails")
        yield workers, errors


def race(timers: Mapping[tuple, Callable[[], float]], rounds: int) -> dict:
    """A key starts with its side's name, and the fastest of a side's timers counts.

    The speed is that of the first side against the fastest of the others.
    """
    with stolen_share() as steal:
        times = turns(timers, rounds) if timers else {}
    best: dict[str, list[float]] = {}
    for (side, *_), samples in times.items():
        best[side] = min(best.get(side, samples), samples, key=statistics.median)
    own, *others = [*best.values()] or [None]
    return {
        "seconds": {side: statistics.median(samples) for side, samples in best.items()},
        "speed": paired_ratio(min(others, key=statistics.median), own) if others else None,
        "steal": steal(),
    }


def alone(worker: Worker) -> float:
    return worker.time(TURN_SECONDS)


def race_runtimes(job: Job, options: Namespace, time: Callable[[Worker], float] = alone) -> dict:
    with started(job, {entry: entry for entry in entries(job, options)}) as (workers, errors):
        row = race({key: partial(time, worker) for key, worker in workers.items()}, options.rounds)
    if "mxdnn" not in row["seconds"]:
        row["speed"] = None
    return {"model": job.name, **row, "errors": {key.runtime: e for key, e in errors.items()}}


def race_settings(
    job: Job,
    sides: Mapping[str, Entry],
    rounds: int,
    time: Callable[..., float] = alone,
    copies: int = 1,
) -> dict:
    """mxdnn against itself. `time` is given a side's workers, of which there are `copies`."""
    field = {(side, copy): entry for side, entry in sides.items() for copy in range(copies)}
    with started(job, field) as (workers, errors):
        timers = {
            (side,): partial(time, *(workers[side, copy] for copy in range(copies)))
            for side in (sides if workers.keys() == field.keys() else ())
        }
        row = race(timers, rounds)
    return {"model": job.name, **row, "errors": {"mxdnn": max(errors.values())} if errors else {}}


def show(title: str, rows: Sequence[dict], against: str, *, per: int = 1) -> None:
    """A table of `race`'s results, in milliseconds for one of `per` inputs."""
    sides = list(dict.fromkeys(side for row in rows for side in row["seconds"]))

    def cells(row: dict) -> Iterable[str]:
        yield label(row["model"])
        yield from (f"{1e3 * s / per:.3f}" if s else "" for s in map(row["seconds"].get, sides))
        yield f"{row['speed']:.2f}x" if row["speed"] else ""
        yield f"{row['errors']['mxdnn']:.0e}" if "mxdnn" in row["errors"] else ""
        yield f"{row['steal']:.0%}"

    header = "ms", *map(label, sides), f"against {against}", "mxdnn's error", "steal"
    print_table(title, header, map(list, map(cells, rows)))
    if speeds := [row["speed"] for row in rows if row["speed"]]:
        print_summary(speeds)


def by_group(
    options: Namespace, title: str, against: str, measure: Callable[[Job], dict], batch: int = 1
) -> list[dict]:
    results = []
    for group, jobs in catalog.chosen(options, batch):
        rows = [{"group": group, "batch": batch, **measure(job)} for job in jobs]
        show(f"{title}: {group}, {options.precision}", rows, against, per=batch)
        results += rows
    return results
