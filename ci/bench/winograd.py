"""The `winograd` suite: where the rule picks Winograd's method, its speed against the direct one.

Run it with ONEDNN_MAX_CPU_ISA=AVX2 too after changing the rule.
"""

import contextvars
import itertools
import statistics
from argparse import Namespace
from collections.abc import Callable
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


def in_int8(x: mxdnn.LayoutArray, weight: np.ndarray) -> Callable:
    """A second layer makes the first store bytes, as it would within a network."""
    second = np.ones((1, len(weight), 1, 1), np.float32)

    def network(x):
        return mxdnn.convolution(mxdnn.convolution(x, weight, pad=1, activation="relu"), second)

    return partial(mxdnn.quantize(mxdnn.compile(network), [x]), x)


def first_layer(call: Callable):
    with mxdnn.profile() as profile:
        call()
    return next(step for step in profile.steps if step.op == "convolution")


def seconds_in_first_layer(call: Callable) -> float:
    return statistics.median(first_layer(call).seconds for _ in range(30))


def measure(layer: tuple[int, ...], owned: bool, options: Namespace) -> dict | None:
    batch, channels, filters, side = layer
    normal = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    x = mxdnn.array(normal((batch, channels, side, side)), layout="nhwc")
    weight = normal((filters, channels, 3, 3))
    if options.precision == "int8":
        chosen, timer, tolerance = in_int8(x, weight), seconds_in_first_layer, 1e-2
    else:
        chosen = partial(mxdnn.convolution, x, mxdnn.array(weight) if owned else weight, pad=1)
        timer, tolerance = partial(seconds_per_call, duration=0.02), 1e-5
    with mxdnn.options(winograd=False):
        directly = contextvars.copy_context().run
    kernel = first_layer(chosen).impl
    if not kernel.startswith("winograd"):
        return None
    error = relative_error([np.asarray(chosen())], [np.asarray(directly(chosen))])
    require_close(str(layer), error, tolerance)
    timers = {"winograd": partial(timer, chosen), "direct": partial(directly, timer, chosen)}
    ours, theirs = alternate(timers, options.rounds).values()
    return {
        "layer": layer,
        "owned": owned,
        "kernel": kernel,
        "speed": theirs / ours,
        "error": error,
    }


def run(options: Namespace) -> list[dict]:
    mxdnn.set_num_threads(options.threads)
    cases = itertools.product((True,) if options.precision == "int8" else (True, False), LAYERS)
    rows = [row for owned, layer in cases if (row := measure(layer, owned, options))]
    print_table(
        "Winograd against the direct convolution, where it is chosen",
        ("batch, channels, filters, side", "weights", "kernel", "speed", "difference"),
        (
            (str(layer), "owned" if owned else "NumPy", kernel, f"{speed:.2f}x", f"{error:.1e}")
            for layer, owned, kernel, speed, error in map(dict.values, rows)
        ),
    )
    print_summary([row["speed"] for row in rows])
    return rows
