"""The `pairs` suite: two mxdnn processes at once, with all threads each and with one each."""

from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import contest
import runtimes
from worker import Worker

TURN_SECONDS = 0.3


def together(*workers: Worker) -> float:
    """The time between one result and the next, from whichever process."""
    with ThreadPoolExecutor(len(workers)) as pool:
        seconds = pool.map(lambda worker: worker.mean_time(TURN_SECONDS), workers)
        return 1 / sum(1 / each for each in seconds)


def run(options: Namespace) -> list[dict]:
    entry = partial(contest.Entry, "mxdnn", runtimes.load_mxdnn)
    sides = {"all threads each": entry(options.threads), "one thread each": entry(1)}
    measure = partial(
        contest.race_settings, sides=sides, rounds=options.rounds, time=together, copies=2
    )
    return contest.by_group(options, "Two processes at once", "one thread each", measure)
