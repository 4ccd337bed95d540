"""The `cold` suite: from the file to the first result in a fresh process, and its peak memory."""

from argparse import Namespace
from contextlib import closing
from functools import partial

import contest
from report import label, print_table
from runtimes import Job

REFERENCE = "onnxruntime"


def measure(job: Job, options: Namespace) -> dict:
    entries = [e for e in contest.entries(job, options) if e.runtime in ("mxdnn", REFERENCE)]
    # This round is not timed, so that every other finds the files in the page cache.
    with contest.started(job, {entry: entry for entry in entries}) as (workers, errors):
        peaks = {entry.runtime: worker.peak_bytes() for entry, worker in workers.items()}

    def time(entry: contest.Entry) -> float:
        with closing(entry.start(job)) as worker:
            return worker.seconds_to_first

    row = contest.race({entry: partial(time, entry) for entry in errors}, options.rounds)
    errors = {entry.runtime: error for entry, error in errors.items()}
    return {"model": job.name, **row, "errors": errors, "peak_bytes": peaks}


def run(options: Namespace) -> list[dict]:
    title = "From the file to the first result"
    results = contest.by_group(options, title, label(REFERENCE), partial(measure, options=options))
    rows = [
        (label(row["model"]), f"{ours / 1e6:.0f}", f"{theirs / 1e6:.0f}", f"{ours / theirs:.2f}x")
        for row in results
        if (ours := row["peak_bytes"].get("mxdnn")) and (theirs := row["peak_bytes"].get(REFERENCE))
    ]
    print_table("Peak memory", ("MB", "mxdnn", label(REFERENCE), "ratio"), rows)
    return results
