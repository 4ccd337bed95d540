"""The `winograd` suite: where the rule picks Winograd's method, its speed against the direct one.

Run it with ONEDNN_MAX_CPU_ISA=AVX2 too after changing the rule.
"""

import contextvars
import itertools
from argparse import Namespace
from functools import partial

import numpy as np

import mxdnn
from report import print_summary, print_table, relative_error, require_close
from timing import alternate, seconds_per_call

LAYERS = [
    *(
        (1, channels, channels, side)
        for channels, side in [(64, 56), (128, 28), (256, 14), (512, 7)]
    ),
    *((16, channels, channels, side) for channels, side in [(64, 56), (256, 14), (512, 7)]),
    *((1, 3, 32, 128), (1, 12, 64, 64), (1, 16, 16, 128), (1, 24, 24, 56), (1, 32, 32, 128)),
    *((1, 32, 3, 128), (1, 64, 16, 64), (1, 32, 32, 16), (1, 64, 64, 8), (1, 128, 32, 14)),
    *((1, 128, 128, 7), (1, 256, 256, 10), (1, 512, 512, 14), (1, 100, 70, 19), (32, 32, 32, 4)),
]
"""Batch, channels, filters and side, from real networks and from near the rule's edge."""


def measure(layer: tuple[int, ...], owned: bool, rounds: int) -> dict | None:
    batch, channels, filters, side = layer
    normal = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    x = mxdnn.array(normal((batch, channels, side, side)), layout="nhwc")
    weight = normal((filters, channels, 3, 3))
    chosen = partial(mxdnn.convolution, x, mxdnn.array(weight) if owned else weight, pad=1)
    with mxdnn.options(winograd=False):
        direct = partial(contextvars.copy_context().run, chosen)
    with mxdnn.profile() as profile:
        result = np.asarray(chosen())
    kernel = profile.steps[-1].impl.partition("+")[0]
    if not kernel.startswith("winograd"):
        return None
    error = relative_error([result], [np.asarray(direct())])
    require_close(str(layer), error, 1e-5)
    timers = {call: partial(seconds_per_call, call, 0.02) for call in (chosen, direct)}
    ours, theirs = alternate(timers, rounds).values()
    return {
        "layer": layer,
        "owned": owned,
        "kernel": kernel,
        "speed": theirs / ours,
        "error": error,
    }


def run(options: Namespace) -> list[dict]:
    mxdnn.set_num_threads(options.threads)
    cases = itertools.product((True, False), LAYERS)
    rows = [row for owned, layer in cases if (row := measure(layer, owned, options.rounds))]
    print_table(
        "Winograd against oneDNN's direct convolution, where it is chosen",
        ("batch, channels, filters, side", "weights", "kernel", "speed", "difference"),
        (
            (str(layer), "owned" if owned else "NumPy", kernel, f"{speed:.2f}x", f"{error:.1e}")
            for layer, owned, kernel, speed, error in map(dict.values, rows)
        ),
    )
    print_summary([row["speed"] for row in rows])
    return rows
