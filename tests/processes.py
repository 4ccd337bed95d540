"""For tests of whole processes: their memory and threads, and a small network to keep them busy."""

import ctypes.util
import os
import re
from pathlib import Path

import numpy as np
import pytest

import mxdnn

MB = 1 << 20
UNDER_ASAN = "asan" in os.environ.get("LD_PRELOAD", "")

LIBOMP = os.environ.get("MXDNN_LIBOMP") or ctypes.util.find_library("omp")
LLVM = {"LD_PRELOAD": LIBOMP}
with_llvm = pytest.mark.skipif(not LIBOMP or UNDER_ASAN, reason="needs libomp, and to preload it")
runtimes = pytest.mark.parametrize(
    "openmp", [pytest.param({}, id="default"), pytest.param(LLVM, id="llvm", marks=with_llvm)]
)


def status(field):
    """A number from /proc/self/status. Sizes are in bytes."""
    found = re.search(rf"^{field}:\s*(\d+)( kB)?", Path("/proc/self/status").read_text(), re.M)
    return int(found[1]) * (1024 if found[2] else 1)


def resident():
    return status("RssAnon")


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


class Network:
    """Residual layers that take images of any size. `mxdnn.compile` makes a model of it."""

    def __init__(self, channels=16, depth=3):
        self.weights = [
            mxdnn.array(normal(channels, channels, 3, 3, seed=seed) / (3 * channels**0.5 * depth))
            for seed in range(depth)
        ]

    def __call__(self, x):
        for weight in self.weights:
            x = mxdnn.relu(mxdnn.convolution(x, weight, pad=1) + x)
        return x

    def expected(self, x):
        with mxdnn.options(backend="numpy"):
            return np.asarray(self(x))
