"""The `training` suite: a ResNet-18 training step beside PyTorch's, in both of its layouts."""

from argparse import Namespace
from contextlib import ExitStack, closing
from functools import partial

import numpy as np

import files
import trainers
from report import print_table, relative_error, require_close
from samples import sample_input
from timing import alternate
from worker import Worker

COMPARED_STEPS = 3
LOSS_TOLERANCE = 1e-3
GRADIENT_TOLERANCE = 5e-2
"""Rounding puts a few cells on the other side of a relu, which changes their gradients wholly."""
WATCHED = [
    "conv1.weight",
    "bn1.weight",
    "layer2.0.downsample.0.weight",
    "layer4.1.bn2.bias",
    "fc.bias",
]
TURN_SECONDS = 0.5

REFERENCE = "PyTorch, NCHW"
CONTENDERS = {
    "mxdnn": ("mxdnn", trainers.with_mxdnn),
    REFERENCE: ("torch", partial(trainers.with_pytorch, channels_last=False)),
    "PyTorch, channels-last": ("torch", partial(trainers.with_pytorch, channels_last=True)),
}


def lesson_of(batch: int, threads: int) -> trainers.Lesson:
    labels = np.random.default_rng(0).integers(1000, size=batch)
    images = sample_input("resnet18", batch)
    return trainers.Lesson(files.state("resnet18"), images, labels, WATCHED, threads)


def measure(batch: int, options: Namespace) -> dict[str, dict]:
    lesson = lesson_of(batch, options.threads)
    with ExitStack() as stack:
        workers = {
            name: stack.enter_context(closing(Worker(package, partial(prepare, lesson))))
            for name, (package, prepare) in CONTENDERS.items()
        }
        losses = {
            name: [worker.first_outputs[0], *(worker.call()[0] for _ in range(1, COMPARED_STEPS))]
            for name, worker in workers.items()
        }
        results, gradients = {}, workers[REFERENCE].first_outputs[1:]
        for name, worker in workers.items():
            loss_error = relative_error(losses[name], losses[REFERENCE])
            gradient_error = relative_error(worker.first_outputs[1:], gradients)
            require_close(f"losses of {name}", loss_error, LOSS_TOLERANCE)
            require_close(f"gradients of {name}", gradient_error, GRADIENT_TOLERANCE)
            results[name] = {"loss_error": loss_error, "gradient_error": gradient_error}

        timers = {name: partial(worker.time, TURN_SECONDS) for name, worker in workers.items()}
        for name, seconds in alternate(timers, options.rounds).items():
            results[name].update(seconds=seconds, peak_bytes=workers[name].peak_bytes())
    return results


def show(batch: int, results: dict[str, dict]) -> None:
    best = min(result["seconds"] for name, result in results.items() if name != "mxdnn")
    rows = [
        (
            name,
            f"{1e3 * result['seconds']:.0f}",
            f"{best / result['seconds']:.2f}x",
            f"{result['peak_bytes'] / 1e6:.0f}",
            *(f"{result[kind]:.1e}" for kind in ("loss_error", "gradient_error")),
        )
        for name, result in results.items()
    ]
    header = "runtime", "ms", "speed", "peak memory, MB", "error of losses", "of first gradients"
    print_table(f"ResNet-18 training step, batch {batch}", header, rows)


def run(options: Namespace) -> dict[int, dict]:
    results = {}
    for batch in options.batch or [16]:
        results[batch] = measure(batch, options)
        show(batch, results[batch])
    return results
