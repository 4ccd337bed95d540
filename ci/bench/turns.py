"""What idle OpenMP threads cost NumPy when they spin, and what models lose when they do not."""

import argparse
import importlib
import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from unittest.mock import patch

import numpy as np

import runtimes
from report import LABELS, print_table, relative_error, require_close
from timing import alternate
from worker import Worker

SETTINGS = {
    "libgomp's default": {"GOMP_SPINCOUNT": "300000"},
    "mxdnn's default": {},
}
MODELS = "resnet18", "resnet50", "mobilenetv2", "unet"


def in_turn(*parts: str) -> Callable:
    mxdnn = importlib.import_module("mxdnn")
    normal = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    x, weight = (
        mxdnn.array(normal((1, 64, 28, 28)), layout="nhwc"),
        mxdnn.array(normal((64, 64, 3, 3))),
    )
    a = normal((300, 300))
    calls = {"convolution": lambda: mxdnn.convolution(x, weight), "product": lambda: a @ a}
    return lambda: [calls[part]() for part in parts]


def compare(settings: dict, prepare: Callable, rounds: int, package: str = "mxdnn") -> np.ndarray:
    """Seconds a call, with a row for each round and a column for each setting's process."""
    with ExitStack() as stack:
        workers = []
        for variables in settings.values():
            with patch.dict(os.environ, variables):
                workers.append(stack.enter_context(closing(Worker(package, prepare))))
        for worker in workers[1:]:
            error = relative_error(worker.first_outputs, workers[0].first_outputs)
            require_close("turns", error, 1e-4)
        timers = {worker: partial(worker.time, 0.03) for worker in workers}
        return np.array([[*alternate(timers, len(timers)).values()] for _ in range(rounds)])


def time_turns(settings: dict, rounds: int) -> None:
    one_blas_thread = {"one BLAS thread": {"OPENBLAS_NUM_THREADS": "1"}}
    rows = []
    for package, chosen in ("mxdnn", settings | one_blas_thread), ("torch", {"PyTorch first": {}}):
        columns = (
            np.median(compare(chosen, partial(in_turn, *parts), rounds, package), axis=0)
            for parts in (["convolution"], ["product"], ["convolution", "product"])
        )
        for name, *apart, both in zip(chosen, *columns):
            times = (f"{1e6 * seconds:.0f}" for seconds in (*apart, both))
            rows.append([name, *times, f"{both / sum(apart):.1f}x"])
    header = "Setting", "Convolution", "`a @ b`", "In turn", "Against their sum"
    print_table("Taking turns with NumPy, microseconds", header, rows)


def time_models(settings: dict, rounds: int) -> None:
    import catalog  # here, since it imports the runtimes, and every worker imports this module

    rows, threads = [], len(os.sched_getaffinity(0))
    for name in MODELS:
        prepare = partial(runtimes.load_mxdnn, catalog.job(name, 1), threads)
        seconds = compare(settings, prepare, rounds)
        # Within a round, because a shared machine's speed drifts by more than the difference.
        changes = np.median(seconds[:, 1:] / seconds[:, :1], axis=0) - 1
        base = f"{1e3 * np.median(seconds[:, 0]):.2f} ms"
        rows.append([LABELS[name], base, *(f"{change:+.1%}" for change in changes)])
    print_table("Models at batch 1", ["Model", *settings], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("turns", "models"))
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--spins", nargs="+", default=(), help="more values of GOMP_SPINCOUNT")
    options = parser.parse_args()
    settings = SETTINGS | {f"{count} spins": {"GOMP_SPINCOUNT": count} for count in options.spins}
    if options.only != "models":
        time_turns(settings, options.rounds)
    if options.only != "turns":
        time_models(settings, options.rounds)


if __name__ == "__main__":
    import turns  # under the name by which its workers can import it

    turns.main()
