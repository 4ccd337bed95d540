import itertools
import multiprocessing
import os
import signal
import threading
import traceback

import corpus
import numpy as np
import pytest
from processes import UNDER_ASAN, Network, normal, status

import mxdnn


def in_a_child(function):
    """Asserts that `function` returns in a forked child. One that hangs is ended by an alarm."""
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
        return
    try:
        signal.alarm(60)
        function()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def fork_repeatedly(parents_work):
    network, stop = Network(), threading.Event()
    model, known, new = mxdnn.compile(network), normal(2, 16, 40, 40), normal(3, 16, 37, 41)
    expected = network.expected(known), network.expected(new)

    def child():
        corpus.assert_close(model(known), expected[0])
        corpus.assert_close(model(new), expected[1])
        assert status("Threads") == mxdnn.get_num_threads() == 2

    def keep_busy():
        widths = itertools.count(42) if parents_work == "planning" else itertools.repeat(200)
        while parents_work != "idle" and not stop.is_set():
            model(np.ones((1, 16, 40, next(widths)), np.float32))

    busy = threading.Thread(target=keep_busy)
    busy.start()
    try:
        for _ in range(12):
            corpus.assert_close(model(known), expected[0])
            in_a_child(child)
        in_a_child(lambda: (child(), in_a_child(child)))
    finally:
        stop.set()


@pytest.mark.parametrize("parents_work", ["idle", "running", "planning"])
def test_a_child_computes_on_two_threads(parents_work, alone):
    if UNDER_ASAN and parents_work != "idle":
        pytest.skip("ASan's allocator is not safe to fork while another thread uses it")
    alone(fork_repeatedly, parents_work, OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="1")


def use_a_pool(method):
    model = mxdnn.compile(Network())
    images = [normal(2, 16, 40, width) for width in range(38, 44)]
    expected = [model(x) for x in images]
    with multiprocessing.get_context(method).Pool(2) as pool:
        for y, wanted in zip(pool.map_async(model, images).get(120), expected, strict=True):
            corpus.assert_close(y, wanted)


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_a_pool_of_processes_runs_a_model(method, alone):
    alone(use_a_pool, method, OMP_NUM_THREADS="2")
