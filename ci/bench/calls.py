"""The `calls` suite: eager calls beside PyTorch's, which gets the better of its two layouts."""

import re
from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch

import cases
import eager
import mxdnn
import networks
from report import print_summary, print_table, relative_error, require_close
from samples import sample_input
from timing import alternate, seconds_per_call

TOLERANCE = 1e-4
CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def channels_last(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.clone(memory_format=CHANNELS_LAST.get(tensor.ndim, torch.contiguous_format))


def prepare(case: cases.Case, plain: bool) -> list[Callable]:
    """mxdnn's call, then PyTorch's in each layout."""
    data, weights = eager.arrays_of(case)
    tensors = [torch.tensor(array) for array in data + weights]
    calls = [eager.call_of(case, plain), partial(case.theirs, *tensors)]
    if any(tensor.ndim in CHANNELS_LAST for tensor in tensors):
        calls.append(partial(case.theirs, *map(channels_last, tensors)))
    return calls


def prepare_resnet() -> list[Callable]:
    """Both sides have their batch norms folded, and take a plain NumPy image."""
    network = networks.build("resnet18")
    weights = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
    image = sample_input("resnet18", 1)
    calls = [eager.resnet(weights)]
    for layout in torch.contiguous_format, torch.channels_last:
        folded = networks.fold_batch_norms(network).to(memory_format=layout)
        calls.append(lambda f=folded, to=layout: f(torch.from_numpy(image).to(memory_format=to)))
    return calls


def measure(name: str, calls: Sequence[Callable], rounds: int, duration: float) -> dict:
    def outputs(call: Callable) -> list[np.ndarray]:
        result = call()
        return [np.asarray(item) for item in (result if isinstance(result, list) else [result])]

    error = relative_error(outputs(calls[0]), outputs(calls[1]))
    require_close(name, error, TOLERANCE)
    with mxdnn.profile() as profile:
        calls[0]()
    timers = {call: partial(seconds_per_call, call, duration) for call in calls}
    ours, *theirs = alternate(timers, rounds).values()
    kernels = list(dict.fromkeys(step.impl for step in profile.steps))
    return {"name": name, "mxdnn": ours, "pytorch": min(theirs), "error": error, "kernels": kernels}


def show(title: str, results: Sequence[dict]) -> None:
    ratios = [result["pytorch"] / result["mxdnn"] for result in results]
    rows = [
        (
            result["name"],
            *(f"{1e6 * result[side]:.1f}" for side in ("mxdnn", "pytorch")),
            f"{ratio:.2f}x",
            ", ".join(result["kernels"][:3]),
        )
        for result, ratio in zip(results, ratios)
    ]
    print_table(title, ("call", "mxdnn, µs", "PyTorch, µs", "speed", "kernels"), rows)
    if len(ratios) > 1:
        print_summary(ratios)


@torch.inference_mode()
def run(options: Namespace) -> dict[str, list[dict]]:
    mxdnn.set_num_threads(options.threads)
    torch.set_num_threads(options.threads)

    def table(group: Sequence[cases.Case]) -> list[tuple[str, Callable, float]]:
        return [(case.name, partial(prepare, case, options.plain), 0.01) for case in group]

    tables = {
        "Core calls": table(cases.CORE),
        "Tiny calls": table(cases.TINY),
        "Eager network": [("eager ResNet-18", prepare_resnet, 0.2)],
        "Other operators": table(cases.OPERATORS),
    }
    results = {}
    for title, entries in tables.items():
        rows = [
            measure(name, make_calls(), options.rounds, duration)
            for name, make_calls, duration in entries
            if re.search(options.match, f"{title}: {name}")
        ]
        if rows:
            show(title, rows)
            results[title] = rows
    return results
