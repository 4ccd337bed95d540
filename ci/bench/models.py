"""The `models` suite: whole networks from NumPy to NumPy, beside other runtimes."""

import os
import re
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial

import chart
import files
import peak
import runtimes
import samples
from report import LABELS, TOLERANCES, print_summary, print_table, relative_error, require_close
from timing import alternate
from worker import Worker

TURN_SECONDS = 0.3
PACKAGES = {"pytorch": "torch"}


def measure(name: str, batch: int, thread_counts: Sequence[int], options: Namespace) -> dict:
    job = files.job(name, batch)
    flops, expected = files.flops(job), runtimes.load_onnxruntime(job, options.threads)()
    job = job._replace(precision=options.precision)
    if job.precision == "int8":
        job = files.quantised(job)

    with ExitStack() as stack:
        workers, errors = {}, {}
        for runtime in options.runtime:
            for load in runtimes.loaders(runtime, job):
                for threads in thread_counts:
                    worker = Worker(PACKAGES.get(runtime, runtime), partial(load, job, threads))
                    key = runtime, threads, load
                    workers[key] = stack.enter_context(closing(worker))
                    errors[key] = relative_error(worker.call(), expected)
                    require_close(f"{name} in {runtime}", errors[key], TOLERANCES[job.precision])
        timers = {key: partial(worker.time, TURN_SECONDS) for key, worker in workers.items()}
        seconds = alternate(timers, options.rounds)

        def fastest(runtime: str, threads: int) -> tuple | None:
            ways = [key for key in seconds if key[:2] == (runtime, threads)]
            return min(ways, key=seconds.get, default=None)

        results = {
            runtime: {
                "seconds": seconds[key],
                "seconds_on_one_thread": seconds.get(fastest(runtime, 1)),
                "seconds_to_first": workers[key].seconds_to_first,
                "peak_bytes": workers[key].peak_bytes(),
                "error": errors[key],
            }
            for runtime in options.runtime
            if (key := fastest(runtime, options.threads))
        }
    peers = [result["seconds"] for runtime, result in results.items() if runtime != "mxdnn"]
    speed = min(peers) / results["mxdnn"]["seconds"] if peers and "mxdnn" in results else None
    return {"model": name, "batch": batch, "flops": flops, "speed": speed, "runtimes": results}


def show(rows: Sequence[dict], title: str, peak_flops: float) -> None:
    present = list(dict.fromkeys(runtime for row in rows for runtime in row["runtimes"]))
    header = ["model", *map(LABELS.get, present)]

    def cells(row: dict, cell: Callable[[dict, dict], str]) -> list[str]:
        results = map(row["runtimes"].get, present)
        return [LABELS[row["model"]], *(cell(row, one) if one else "" for one in results)]

    def times(row: dict) -> list[str]:
        speed = f"{row['speed']:.2f}x" if row["speed"] else ""
        return [*cells(row, lambda _, one: f"{1e3 * one['seconds'] / row['batch']:.2f}"), speed]

    print_table(f"{title}: ms per image", [*header, "against the fastest peer"], map(times, rows))
    for kind, names in ("standard", samples.SIDES), ("trained MXNet", files.TRAINED):
        if speeds := [row["speed"] for row in rows if row["speed"] and row["model"] in names]:
            print_summary(speeds, f" of the {kind} networks")

    def throughput(row: dict, one: dict) -> str:
        rate = row["flops"] / one["seconds"]
        return f"{rate / 1e9:.0f} ({rate / peak_flops:.0%})"

    views = {
        f"nominal GFLOP/s, against a float32 peak of {peak_flops / 1e9:.0f}": throughput,
        "peak memory, MB": lambda _, one: f"{one['peak_bytes'] / 1e6:.0f}",
        "ms from the file to the first result": lambda _, one: (
            f"{1e3 * one['seconds_to_first']:.0f}"
        ),
        "error against ONNX Runtime's float32": lambda _, one: f"{one['error']:.1e}",
    }
    if all(one["seconds_on_one_thread"] for row in rows for one in row["runtimes"].values()):
        views["ms on one thread, and the gain from all"] = lambda _, one: (
            f"{1e3 * (alone := one['seconds_on_one_thread']):.2f} ({alone / one['seconds']:.2f}x)"
        )
    for subject, cell in views.items():
        print_table(f"{title}: {subject}", header, (cells(row, cell) for row in rows))


def run(options: Namespace) -> dict:
    names = list(samples.SIDES)
    if options.precision == "int8":
        print("\nThe trained MXNet models are left out, as they have no images to calibrate on.")
    elif "MXDNN_CORPUS" in os.environ:
        names += files.TRAINED
    else:
        print("\nThe trained MXNet models are left out, as MXDNN_CORPUS is unset.")
    names = [name for name in names if re.search(options.match, name)]
    if not names:
        return {}

    peak_flops, results = peak.flops_per_second(options.threads), []
    for batch in options.batch or (1, 16):
        scales = batch == 1 and options.threads > 1 and not options.no_scaling
        thread_counts = [options.threads, *[1] * scales]
        rows = [measure(name, batch, thread_counts, options) for name in names]
        show(rows, f"Batch {batch}, {options.precision}", peak_flops)
        results += rows
    if options.chart:
        chart.draw(results, f"{options.precision}; {options.machine}", options.chart)
    return {"precision": options.precision, "peak_flops": peak_flops, "results": results}
