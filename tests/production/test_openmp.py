"""Teams that are smaller than asked for, in libgomp and in LLVM's runtime."""

import ctypes
import os
import platform

import corpus
import numpy as np
import pytest
from processes import LIBOMP, LLVM, Network, normal, runtimes, with_llvm

import mxdnn
from mxdnn._native import runtime


def calls():
    """Pairs of a call and its answer. The product and the gradient share one sum among threads."""
    a, b, x, network = normal(64, 4096), normal(4096, 64), normal(4, 16, 40, 40), Network()
    model, weight = mxdnn.compile(network), normal(16, 16, 3, 3)
    gradient = mxdnn.value_and_grad(lambda w: mxdnn.sum(mxdnn.convolution(x, w)))
    windows = np.lib.stride_tricks.sliding_window_view(x, (38, 38), (2, 3))
    sums = windows.sum((0, 4, 5), np.float64)
    return [
        (lambda: mxdnn.matmul(a, b), a.astype(np.float64) @ b),
        (lambda: model(x), network.expected(x)),
        (lambda: gradient(weight)[1], np.broadcast_to(sums, weight.shape)),
    ]


def compute():
    mxdnn.set_num_threads(4)
    for call, expected in calls():
        corpus.assert_close(call(), expected)
    print(mxdnn.get_num_threads())


@runtimes
@pytest.mark.parametrize(
    ("name", "value", "threads"),
    [("OMP_MAX_ACTIVE_LEVELS", "0", 1), ("OMP_DYNAMIC", "true", 4), ("OMP_THREAD_LIMIT", "3", 3)],
)
def test_settings_that_shrink_a_team(alone, openmp, name, value, threads):
    assert alone(compute, **openmp, **{name: value}) == str(threads)


@with_llvm
@pytest.mark.parametrize("setting", [{"KMP_LIBRARY": "serial"}, {"KMP_DEVICE_THREAD_LIMIT": "2"}])
def test_llvms_own_settings(alone, setting):
    assert alone(compute, **LLVM, **setting) == "1"


def compute_within_a_parallel_region():
    mxdnn.set_num_threads(4)
    pairs, results = calls(), []
    for call, _ in pairs:
        call()  # these plans are for four threads

    @ctypes.CFUNCTYPE(None, ctypes.c_void_p)
    def body(_):
        results.append((mxdnn.get_num_threads(), [call() for call, _ in pairs]))

    library = ctypes.CDLL(LIBOMP if "omp" in os.environ.get("LD_PRELOAD", "") else runtime.__file__)
    library.GOMP_parallel(body, None, 2, 0)
    assert [threads for threads, _ in results] == [1, 1]
    for _, values in results:
        for got, (_, expected) in zip(values, pairs):
            corpus.assert_close(got, expected)
    assert mxdnn.get_num_threads() == 4


@runtimes
def test_a_call_from_within_a_parallel_region(alone, openmp):
    alone(compute_within_a_parallel_region, **openmp)


def multiply_denormals():
    mxdnn.set_num_threads(3)
    x, tiny = np.full((2, 16, 64, 64), 1e10, np.float32), np.full((16, 16, 1, 1), 1e-40, np.float32)
    model = mxdnn.compile(mxdnn.convolution)
    for _ in range(2):
        assert not np.asarray(model(x, tiny)).any()
        np.testing.assert_allclose(mxdnn.convolution(x, tiny), 16e-30, rtol=1e-4)
        assert (tiny * np.float32(2)).view(np.int32).all()


@runtimes
@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 is slow on denormals")
def test_only_a_model_flushes_denormals(alone, openmp):
    alone(multiply_denormals, **openmp)
