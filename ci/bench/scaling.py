"""What ten times the batch, the image's area or the graph's depth costs in time and memory."""

import argparse
import importlib
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from typing import NamedTuple

import numpy as np

from report import print_table
from timing import alternate
from worker import Worker

CHANNELS = 64


class Size(NamedTuple):
    batch: int = 2
    height: int = 64
    width: int = 80
    depth: int = 20


SIZES = {
    "Nothing": Size(1, 1, 1, 1),  # for the memory that any process needs
    "Base": Size(),
    "10x batch": Size(batch=20),
    "10x area": Size(height=200, width=256),
    "10x depth": Size(depth=200),
    # The base fits in the caches and ten times it does not, so only these show how the cost grows.
    "100x batch": Size(batch=200),
    "100x area": Size(height=640, width=800),
}


def prepare(size: Size) -> Callable:
    """Residual layers, each with weights of its own."""
    mxdnn = importlib.import_module("mxdnn")
    normal = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    weights = [mxdnn.array(normal((CHANNELS, CHANNELS, 3, 3)) / 500) for _ in range(size.depth)]

    def network(x):
        for weight in weights:
            x = mxdnn.relu(mxdnn.convolution(x, weight, pad=1) + x)
        return mxdnn.mean(x, (2, 3))

    model, images = mxdnn.compile(network), normal((size.batch, CHANNELS, size.height, size.width))
    return lambda: [model(images)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    with ExitStack() as stack:
        empty, *workers = (
            stack.enter_context(closing(Worker("mxdnn", partial(prepare, size))))
            for size in SIZES.values()
        )
        seconds = alternate({worker: partial(worker.time, 0.1) for worker in workers}, rounds)
        costs = [
            (
                1e3 * seconds[w],
                1e3 * w.seconds_to_first,
                (w.peak_bytes() - empty.peak_bytes()) / 1e6,
            )
            for w in workers
        ]
    rows = [
        [name, *(f"{value:.0f} ({value / base:.1f}x)" for value, base in zip(cost, costs[0]))]
        for name, cost in zip(list(SIZES)[1:], costs)
    ]
    print_table("Scaling", ["Size", "A call, ms", "First result, ms", "Peak memory, MB"], rows)


if __name__ == "__main__":
    import scaling  # under the name by which its workers can import it

    scaling.main()
