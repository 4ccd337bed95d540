"""The `training` suite: a ResNet-18 training step beside PyTorch's, in both of its layouts."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import numpy as np

import files
import trainers
from report import print_table, relative_error, require_close
from samples import sample_input
from timing import alternate
from worker import Worker

COMPARED_STEPS, COMPARED_BATCH = 10, 4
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


def lesson_of(batch: int, threads: int, optimizer: str | None = None) -> trainers.Lesson:
    labels = np.random.default_rng(0).integers(1000, size=batch)
    images = sample_input("resnet18", batch)
    return trainers.Lesson(files.state("resnet18"), images, labels, WATCHED, threads, optimizer)


@contextmanager
def workers_for(lesson: trainers.Lesson) -> Iterator[dict[str, Worker]]:
    with ExitStack() as stack:
        yield {
            name: stack.enter_context(closing(Worker(package, partial(prepare, lesson))))
            for name, (package, prepare) in CONTENDERS.items()
        }


def compare(optimizer: str, options: Namespace) -> dict[str, dict]:
    """How far each loss, and the first gradients, lie from the reference's."""
    with workers_for(lesson_of(COMPARED_BATCH, options.threads, optimizer)) as workers:
        losses = {
            name: [worker.first_outputs[0], *(worker.call()[0] for _ in range(1, COMPARED_STEPS))]
            for name, worker in workers.items()
        }
    gradients = workers[REFERENCE].first_outputs[1:]
    results = {
        name: {
            "last_loss": float(losses[name][-1]),
            "loss_error": float(np.abs(np.subtract(losses[name], losses[REFERENCE])).max()),
            "gradient_error": relative_error(worker.first_outputs[1:], gradients),
        }
        for name, worker in workers.items()
    }
    rows = [(name, *(f"{x:.2g}" for x in result.values())) for name, result in results.items()]
    header = "runtime", "last loss", "error of losses", "relative error of first gradients"
    print_table(f"{COMPARED_STEPS} steps of {optimizer}, batch {COMPARED_BATCH}", header, rows)
    require_close(f"losses with {optimizer}", results["mxdnn"]["loss_error"], LOSS_TOLERANCE)
    require_close("gradients", results["mxdnn"]["gradient_error"], GRADIENT_TOLERANCE)
    return results


def measure(batch: int, options: Namespace) -> dict[str, dict]:
    with workers_for(lesson_of(batch, options.threads, "AdamW")) as workers:
        timers = {name: partial(worker.time, TURN_SECONDS) for name, worker in workers.items()}
        return {
            name: {
                "seconds": seconds,
                "update_seconds": workers[name].run(trainers.update_seconds),
                "peak_bytes": workers[name].peak_bytes(),
            }
            for name, seconds in alternate(timers, options.rounds).items()
        }


def show(batch: int, results: dict[str, dict]) -> None:
    best = min(result["seconds"] for name, result in results.items() if name != "mxdnn")
    rows = [
        (
            name,
            f"{1e3 * result['seconds']:.0f}",
            f"{best / result['seconds']:.2f}x",
            f"{result['update_seconds'] / result['seconds']:.1%}",
            f"{result['peak_bytes'] / 1e6:.0f}",
        )
        for name, result in results.items()
    ]
    header = "runtime", "ms", "speed", "the update's share", "peak memory, MB"
    print_table(f"ResNet-18 training step with AdamW, batch {batch}", header, rows)


def run(options: Namespace) -> dict[str | int, dict]:
    results = {optimizer: compare(optimizer, options) for optimizer in trainers.SETTINGS}
    for batch in options.batch or [16]:
        results[batch] = measure(batch, options)
        show(batch, results[batch])
    return results
