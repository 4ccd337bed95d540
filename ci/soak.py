"""Random work on several threads, then large cases.

Fails on a wrong value, an unclear error or growing memory.
"""

import argparse
import itertools
import statistics
import threading
import time
import traceback
import warnings
from collections import Counter
from contextlib import suppress

import corpus
import elsewhere
import large_cases
import numpy as np
from processes import MB, Network, resident
from random_calls import FAMILIES, Call, Draws, assert_all_close, on_fallback

import mxdnn
from mxdnn._native.temporaries import call_with_pool

NONSENSE = 0, -1, 2**31, 2**70, 1.5, float("nan"), True, None, "x", (), (1,) * 5, [[1]], {}, 1j
TOLERATED_GROWTH = 0.03
LARGE_CASES = 10 * large_cases.ROUND

network = Network()
shared_model = mxdnn.compile(network)


def random_call(draws: Draws) -> tuple[Call, list]:
    """From malloc, each rare large input would leave its pages at the end of the thread's heap."""
    call = call_with_pool(getattr(draws, draws.pick(*FAMILIES)))
    return call, [call_with_pool(draws.laid_out, array) for array in call.arrays]


def eager_call(draws: Draws) -> None:
    call, arrays = random_call(draws)
    with suppress(mxdnn.ShapeError):
        for _ in range(draws.pick(1, 3)):
            call.run(arrays)


def checked_call(draws: Draws) -> None:
    call, arrays = random_call(draws)
    try:
        with mxdnn.profile():
            results = call.run(arrays)
    except mxdnn.ShapeError:
        elsewhere.check(fallback_refuses, call)
    else:
        elsewhere.check(fallback_agrees, call, [np.asarray(a) for a in (*results, *arrays)])


def fallback_refuses(call: Call) -> None:
    np.testing.assert_raises(mxdnn.ShapeError, on_fallback, call)


def fallback_agrees(call: Call, results_and_inputs: list) -> None:
    assert_all_close(results_and_inputs, on_fallback(call))


def invalid_call(draws: Draws) -> None:
    """Spoils one argument. That may leave the call valid, but only mxdnn's errors may come."""
    call, arrays = random_call(draws)
    if draws.pick(True, False):
        name = draws.pick(*call.keywords, "out", "req")
        call.keywords[name] = draws.pick(*NONSENSE)
    else:
        others = draws.tensor(), np.zeros((0, 2), np.float32), None, "x", [[1], [1, 2]]
        arrays[draws.pick(*range(len(arrays)))] = draws.pick(*others)
    try:
        with suppress(mxdnn.Error, MemoryError):
            call.run(arrays)
    except Exception as error:
        shapes = [getattr(array, "shape", array) for array in arrays]
        error.add_note(f"{call.name} of {shapes}, {call.keywords}")
        raise


def new_model(draws: Draws) -> None:
    """A call whose other inputs are parameters, compiled, against the eager call."""
    call, (x, *parameters) = random_call(draws)
    try:
        expected = call.run([x, *parameters])
    except mxdnn.ShapeError:
        return
    model = mxdnn.compile(lambda x: tuple(call.run([x, *parameters])))
    for got, wanted in zip(model(x), expected, strict=True):
        elsewhere.check(
            corpus.assert_close, np.asarray(got), np.asarray(wanted), 2 * corpus.TOLERANCE
        )


def served_model(draws: Draws) -> None:
    x = draws.normal(draws.pick(1, 1, 2, 5), 16, *draws.several(2, 1, 7, 32, 50))
    y = shared_model(draws.laid_out(x) if draws.pick(True, *[False] * 7) else x)
    if draws.pick(True, False, False):
        elsewhere.check(network_agrees, x, np.asarray(y))


def network_agrees(x: np.ndarray, y: np.ndarray) -> None:
    corpus.assert_close(y, network.expected(x))


JOBS = [*[eager_call, invalid_call, checked_call] * 3, new_model, served_model]


def do_job(seed: int) -> str:
    draws = Draws(seed)
    job = draws.pick(*JOBS)
    job(draws)
    return job.__name__


class Soak:
    def __init__(self, first_seed: int):
        self.seeds, self.stop = itertools.count(first_seed), threading.Event()
        self.tallies: list[Counter[str]] = []
        self.failures: list[int] = []

    def work(self) -> None:
        self.tallies.append(tally := Counter())
        while not self.stop.is_set():
            seed = next(self.seeds)
            try:
                tally[do_job(seed)] += 1
            except Exception:
                self.failures.append(seed)
                print(f"--replay {seed}\n{traceback.format_exc()}", flush=True)

    def run(self, threads: int, seconds: float) -> list[int]:
        """Resident memory at 200 evenly spaced times."""
        workers = [threading.Thread(target=self.work) for _ in range(threads)]
        start, levels = time.monotonic(), []
        for worker in workers:
            worker.start()
        try:
            for sample in range(1, 201):
                time.sleep(max(0, start + seconds * sample / 200 - time.monotonic()))
                levels.append(resident())
                if sample % 20 == 0:
                    median = statistics.median(levels[-20:])
                    print(f"{sample // 2:3}%  {median / MB:.0f} MB", flush=True)
        finally:
            self.stop.set()
            for worker in workers:
                worker.join()
        return levels


def large_cases_pass(seeds: range) -> bool:
    failures = 0
    for report in large_cases.failures(seeds):
        failures += 1
        print(report, flush=True)
    print(f"{failures} failures in {len(seeds):,} large cases")
    return not failures


def main() -> None:
    parser = argparse.ArgumentParser(prog="ci/soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--threads", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0, help="of the first job")
    parser.add_argument("--replay", type=int, metavar="SEED", help="run only that job")
    parser.add_argument("--large", type=int, metavar="N", help="run only N large cases")
    options = parser.parse_args()
    warnings.simplefilter("ignore", mxdnn.FallbackWarning)
    if options.replay is not None:
        print(do_job(options.replay), "passed")
        return
    if options.large is not None:
        raise SystemExit(not large_cases_pass(range(options.seed, options.seed + options.large)))

    soak = Soak(options.seed)
    levels = soak.run(options.threads, 60 * options.minutes)
    for job, count in sum(soak.tallies, Counter()).most_common():
        print(f"{count:9,} {job}")
    growth = statistics.median(levels[-20:]) / statistics.median(levels[100:120]) - 1
    print(f"{len(soak.failures)} failures; memory changed by {growth:+.1%} over the second half")
    large_pass = large_cases_pass(range(options.seed, options.seed + LARGE_CASES))
    if not large_pass or soak.failures or growth > TOLERATED_GROWTH:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
