"""The `busy` suite: whole networks beside a process that spins."""

import subprocess
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import contest
from worker import Worker

TURN_SECONDS = 0.3


@contextmanager
def spinning() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"]) as neighbour:
        try:
            yield
        finally:
            neighbour.kill()


def time(worker: Worker) -> float:
    with spinning():
        return worker.mean_time(TURN_SECONDS)


def run(options: Namespace) -> list[dict]:
    measure = partial(contest.race_runtimes, options=options, time=time)
    return contest.by_group(options, "Beside a process that spins", "the fastest peer", measure)
