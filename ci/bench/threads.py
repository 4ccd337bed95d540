"""The `threads` suite: what mxdnn gains from its threads, and how near it comes to the peak."""

from argparse import Namespace
from functools import partial

import contest
import files
import peak
import runtimes
from report import label, print_table
from runtimes import Job


def run(options: Namespace) -> list[dict]:
    entry = partial(contest.Entry, "mxdnn", runtimes.load_mxdnn)
    sides = {"all threads": entry(options.threads), "one thread": entry(1)}

    def measure(job: Job) -> dict:
        flops = files.flops(job) if job.state else None
        return contest.race_settings(job, sides, options.rounds) | {"flops": flops}

    results = contest.by_group(options, "Threads", "one thread", measure)
    if rates := {
        label(row["model"]): row["flops"] / row["seconds"]["all threads"]
        for row in results
        if row["flops"] and row["seconds"]
    }:
        most = peak.flops_per_second(options.threads)
        rows = ((name, f"{rate / 1e9:.0f}", f"{rate / most:.0%}") for name, rate in rates.items())
        header = "", "GFLOP/s", f"of a float32 peak of {most / 1e9:.0f}"
        print_table("Nominal arithmetic", header, rows)
    return results
