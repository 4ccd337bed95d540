"""Building pauses the garbage collector, and always leaves it as it was."""

import gc
import os
import threading

import numpy as np
import pytest

import mxdnn
from mxdnn._native.collector import collector_paused


def test_it_resumes_after_an_error():
    def fail():
        with collector_paused():
            raise KeyError(gc.isenabled())

    with pytest.raises(KeyError, match="False"):
        fail()
    assert gc.isenabled()


def test_an_inner_block_does_not_end_the_pause():
    with collector_paused():
        with collector_paused():
            pass
        assert not gc.isenabled()
    assert gc.isenabled()


def test_a_collector_that_the_program_turned_off_stays_off():
    gc.disable()
    try:
        mxdnn.compile(lambda x: x * 2)(np.ones(3, np.float32))
        assert not gc.isenabled()
    finally:
        gc.enable()


def test_a_traced_function_runs_with_the_collector_on():
    seen = []
    mxdnn.compile(lambda x: seen.append(gc.isenabled()) or x * 2)(np.ones(3, np.float32))
    assert set(seen) == {True}
    assert gc.isenabled()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_during_another_threads_pause_collects():
    paused, forked = threading.Event(), threading.Event()

    def build():
        with collector_paused():
            paused.set()
            forked.wait()

    (thread := threading.Thread(target=build)).start()
    paused.wait()
    if (child := os.fork()) == 0:
        os._exit(not gc.isenabled())
    forked.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0
