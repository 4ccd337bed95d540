"""Under `ulimit -v` a call gives its result or a MemoryError, and the process lives."""

import resource
import threading
from concurrent.futures import ThreadPoolExecutor

import corpus
import numpy as np
import pytest
from processes import MB, UNDER_ASAN, normal, runtimes, status

import mxdnn

pytestmark = pytest.mark.skipif(UNDER_ASAN, reason="ASan reserves terabytes")

UNLIMITED = resource.getrlimit(resource.RLIMIT_AS)
LONG = 1, 1, 1_600_000


def weights_gradient(x, weight):
    return mxdnn.value_and_grad(lambda w: mxdnn.sum(mxdnn.convolution(x, w)))(weight)[1]


CALLS = {
    "convolution": (lambda x, w: mxdnn.convolution(x, w, pad=3), LONG, (8, 1, 7)),
    "deconvolution": (lambda x, w: mxdnn.deconvolution(x, w, stride=2), LONG, (1, 2, 3)),
    "gradient": (weights_gradient, LONG, (2, 1, 7)),
    "resize": (lambda x: mxdnn.resize(x, scale=2, mode="linear"), (1, 3, 720, 1280)),
    "image": (mxdnn.convolution, (2, 16, 64, 64), (16, 16, 3, 3)),
}


def with_spare(megabytes, call):
    resource.setrlimit(resource.RLIMIT_AS, (status("VmSize") + megabytes * MB, UNLIMITED[1]))
    try:
        return call()
    except MemoryError:
        return None
    finally:
        resource.setrlimit(resource.RLIMIT_AS, UNLIMITED)


def call_as_the_limit_rises(name, threads):
    function, *shapes = CALLS[name]
    arrays = [normal(*shape) for shape in shapes]
    mxdnn.set_num_threads(threads)
    for spare in range(0, 2000, 7):
        mxdnn.clear_caches()
        if (result := with_spare(spare, lambda: function(*arrays))) is not None:
            break
    assert spare > 0
    with mxdnn.options(backend="numpy"):
        corpus.assert_close(result, function(*arrays), 1e-4)


@pytest.mark.parametrize("name", CALLS)
def test_long_rows_and_large_images(alone, name):
    alone(call_as_the_limit_rises, name, 2)


@runtimes
@pytest.mark.parametrize("stack", [{}, {"OMP_STACKSIZE": "40M"}], ids=str)
def test_more_threads_than_at_import(alone, openmp, stack):
    alone(call_as_the_limit_rises, "image", 16, OMP_NUM_THREADS="1", **openmp, **stack)


def resize_a_column_into_a_row(mode):
    column = np.full((1, 1, 30_000, 1), 3, np.float32)
    mxdnn.resize(column, size=(2, 2), mode=mode)
    for backend in ("auto", "numpy"):
        with mxdnn.options(backend=backend):
            row = with_spare(400, lambda: mxdnn.resize(column, size=(1, 30_000), mode=mode))
        np.testing.assert_allclose(row, column.swapaxes(2, 3), rtol=1e-6)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_resize_shrinks_before_it_grows(alone, mode):
    alone(resize_a_column_into_a_row, mode)


def call_a_warm_plan_from_another_thread():
    mxdnn.set_num_threads(16)
    x = mxdnn.array(normal(64, 4096))
    expected = np.maximum(x, 0)
    mxdnn.relu(x, out=x)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(threading.get_ident).result()
        for spare in (20, 400):
            result = pool.submit(with_spare, spare, lambda: mxdnn.relu(x, out=x)).result()
    assert np.array_equal(result, expected)


def test_a_new_caller_needs_workers_of_its_own(alone):
    alone(call_a_warm_plan_from_another_thread)
