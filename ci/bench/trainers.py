"""A ResNet-18 training step in mxdnn and in PyTorch: forward, backward and the update.

A step returns its loss, then the gradients that `watched` names. The imports are local, so that a
process holds one runtime only.
"""

from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import numpy as np

LEARNING_RATE = 0.01
SETTINGS = {"AdamW": {"lr": 1e-4}, "SGD": {"lr": 1e-3, "momentum": 0.9, "weight_decay": 1e-4}}

_update_times: list[float] = []


class Lesson(NamedTuple):
    state: Path
    images: np.ndarray
    labels: np.ndarray
    watched: list[str]
    threads: int
    optimizer: str | None = None
    """A key of SETTINGS. None is plain SGD written by hand, which every release of mxdnn runs."""


def update_seconds() -> float:
    """The median in this process."""
    return float(np.median(_update_times))


def _timed(update: Callable, *arguments: object) -> None:
    start = perf_counter()
    update(*arguments)
    _update_times.append(perf_counter() - start)


def with_mxdnn(lesson: Lesson) -> Callable:
    import mxdnn

    mxdnn.set_num_threads(lesson.threads)
    params, statistics = {}, {}
    for name, array in np.load(lesson.state).items():
        if array.ndim:
            (statistics if "running" in name else params)[name] = mxdnn.array(array)

    def loss(params, statistics, images, labels):
        def conv_norm(x, conv: str, norm: str, stride: int = 1):
            weight = params[f"{conv}.weight"]
            x = mxdnn.convolution(x, weight, stride=stride, pad=weight.shape[-1] // 2)
            mean, var = (statistics[f"{norm}.running_{kind}"] for kind in ("mean", "var"))
            gamma, beta = params[f"{norm}.weight"], params[f"{norm}.bias"]
            return mxdnn.batch_norm(x, gamma, beta, mean, var, training=True)

        x = mxdnn.relu(conv_norm(images, "conv1", "bn1", 2))
        x = mxdnn.pooling(x, "max", kernel=3, stride=2, pad=1)
        for block in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
            stride = 2 if f"{block}.downsample.0.weight" in params else 1
            y = mxdnn.relu(conv_norm(x, f"{block}.conv1", f"{block}.bn1", stride))
            if stride > 1:
                x = conv_norm(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
            x = mxdnn.relu(conv_norm(y, f"{block}.conv2", f"{block}.bn2") + x)
        x = mxdnn.pooling(x, "avg", global_pool=True)
        logits = mxdnn.fully_connected(x, params["fc.weight"], params["fc.bias"])
        if lesson.optimizer:
            return mxdnn.cross_entropy(logits, labels)
        targets = (labels[:, None] == np.arange(logits.shape[1])).astype(np.float32)
        return mxdnn.sum(mxdnn.log_softmax(logits) * targets) / -len(labels)

    def by_hand(gradients: dict) -> None:
        for name, param in params.items():
            mxdnn.add_n(param, gradients[name], scales=(1, -LEARNING_RATE), out=param)

    loss_and_gradients = mxdnn.value_and_grad(loss)
    kind = lesson.optimizer
    update = getattr(mxdnn.optim, kind)(params, **SETTINGS[kind]).step if kind else by_hand

    def step() -> list:
        value, gradients = loss_and_gradients(params, statistics, lesson.images, lesson.labels)
        _timed(update, gradients)
        return [value, *map(gradients.get, lesson.watched)]

    return step


def with_pytorch(lesson: Lesson, *, channels_last: bool) -> Callable:
    import torch

    import networks

    torch.set_num_threads(lesson.threads)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    network = networks.restore("resnet18", lesson.state).train().to(memory_format=layout)
    kind = getattr(torch.optim, lesson.optimizer)
    optimiser = kind(network.parameters(), **SETTINGS[lesson.optimizer], fused=True)  # its fastest
    images, labels = torch.from_numpy(lesson.images), torch.from_numpy(lesson.labels)

    def step() -> list:
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(network(images.to(memory_format=layout)), labels)
        loss.backward()
        _timed(optimiser.step)
        return [loss.detach(), *(network.get_parameter(name).grad for name in lesson.watched)]

    return step
