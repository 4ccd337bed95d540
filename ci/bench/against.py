"""`--against`: this checkout's warm speed beside another's, in the suites that time mxdnn warm."""

import re
import statistics
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import groupby
from time import perf_counter
from typing import NamedTuple

import numpy as np

import catalog
import eager
import files
import runtimes
import samples
import trainers
import training
from report import LABELS, TOLERANCES, print_table, relative_error, require_close
from worker import Worker, run_afresh

MARGIN = 0.03


class Row(NamedTuple):
    table: str
    name: str
    prepare: Callable[[], Callable]
    turn_seconds: float
    round_seconds: float
    """The time that it gets for each of `--rounds`. Quick calls fit several turns into that."""
    tolerance: float = TOLERANCES["float32"]
    is_alone: bool = True
    """Whether it needs processes that have run nothing else."""


def calls(options: Namespace) -> Iterator[Row]:
    def row(title: str, name: str, prepare: Callable) -> Row:
        seconds = 0.2 if title == "Tiny calls" else 0.06
        return Row(title, name, prepare, 0.006, seconds, is_alone=False)

    for title, cases in eager.tables().items():
        for number, case in enumerate(cases):
            load = partial(eager.load_case, title, number, options.plain, options.threads)
            yield row(title, case.name, load)
            if title == "Tiny calls":
                yield row(title, f"compiled {case.name}", partial(load, compiled=True))
    load = partial(eager.load_resnet, files.state("resnet18"), options.threads)
    yield Row("Eager network", "eager ResNet-18", load, 0.05, 0.6)


def models(options: Namespace) -> Iterator[Row]:
    trained = catalog.available("mxnet")
    settings = [("float32", 1), ("int8", 1), ("float32", 16)]
    if options.precision or options.batch:
        settings = [(options.precision or "float32", n) for n in options.batch or (1, 16)]
    for precision, batch in settings:
        for name in (*catalog.STANDARD, *(() if precision == "int8" else trained)):
            job = catalog.job(name, batch, for_peers=False)._replace(precision=precision)
            if precision == "int8":
                job = job._replace(calibration=[samples.sample_input(name, 2, seed=2)])
            load = partial(runtimes.load_mxdnn, job, options.threads)
            title = f"Batch {batch}, {precision}"
            yield Row(title, LABELS[name], load, 0.05, 0.6, TOLERANCES[precision])


def steps(options: Namespace) -> Iterator[Row]:
    for batch in options.batch or [16]:
        load = partial(trainers.with_mxdnn, training.lesson_of(batch, options.threads))
        name = f"ResNet-18, batch {batch}"
        yield Row("Training step", name, load, 0.05, 0.6, training.GRADIENT_TOLERANCE)


SUITES = {"calls": calls, "models": models, "training": steps}


def measure(row: Row, ours: Worker, theirs: Worker, rounds: int) -> dict:
    error = relative_error(ours.first_outputs, theirs.first_outputs)
    require_close(row.name, error, row.tolerance)
    turns, end = {ours: [], theirs: []}, perf_counter() + rounds * row.round_seconds
    while (done := len(turns[ours])) < rounds or perf_counter() < end:
        for worker in (theirs, ours) if done % 2 else (ours, theirs):
            turns[worker].append(worker.time(row.turn_seconds))
    # Within each pair of turns, because a machine's speed drifts by more than the margin.
    low, speed, high = np.percentile(np.divide(turns[theirs], turns[ours]), [25, 50, 75])
    return {
        "name": row.name,
        "seconds": statistics.median(turns[ours]),
        "seconds_of_other": statistics.median(turns[theirs]),
        "speed": speed,
        "quartiles": [low, high],
        "error": error,
    }


def measure_all(rows: Sequence[Row], options: Namespace) -> Iterator[dict]:
    for group in [[row] for row in rows] if rows[0].is_alone else [rows]:
        with ExitStack() as stack:
            workers = [
                stack.enter_context(closing(Worker("mxdnn", group[0].prepare, python)))
                for python in (None, options.against)
            ]
            for row in group:
                for worker in workers if row is not group[0] else ():
                    worker.load(row.prepare)
                yield measure(row, *workers, options.rounds)


def show(title: str, results: Sequence[dict]) -> None:
    rows = [
        (
            result["name"],
            *(f"{1e6 * result[side]:,.2f}" for side in ("seconds", "seconds_of_other")),
            f"{result['speed']:.3f}x",
            "{:.2f} to {:.2f}".format(*result["quartiles"]),
            "slower" * bool(result["speed"] < 1 - MARGIN),
        )
        for result in results
    ]
    header = "", "this, µs", "other, µs", "speed", "middle half of the turns", f"by {MARGIN:.0%}"
    print_table(title, header, rows)
    speeds = [result["speed"] for result in results]
    mean = statistics.geometric_mean(speeds)
    print(f"\nGeometric mean: {mean:.3f}x, lowest {min(speeds):.3f}x.", flush=True)


def describe_sides(options: Namespace) -> None:
    for side, python in ("This", None), ("Other", options.against):
        print(f"{side}: {run_afresh(runtimes.describe_mxdnn, python)}")


def run(suite: str, options: Namespace) -> dict[str, list[dict]]:
    rows = (r for r in SUITES[suite](options) if re.search(options.match, f"{r.table}: {r.name}"))
    results = {}
    for title, group in groupby(rows, key=lambda row: row.table):
        results[title] = list(measure_all(list(group), options))
        show(title, results[title])
    return results
