import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import corpus
import numpy as np
import pytest
import threadpoolctl
from processes import Network, normal, status

import mxdnn
from mxdnn._native.buffer import held_bytes

CPUS = len(os.sched_getaffinity(0))


@pytest.fixture
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def serve(function, images, expected, seed, calls):
    for index in np.random.default_rng(seed).integers(len(images), size=calls):
        corpus.assert_close(function(images[index]), expected[index])


@pytest.mark.parametrize("make", [mxdnn.compile, lambda network: network], ids=["model", "eager"])
def test_threads_get_their_serial_results_from_plans_of_a_dead_thread(make):
    function = make(Network())
    images = [normal(batch, 16, side, side + 3) for batch in (1, 3) for side in (4, 19, 40)]
    with ThreadPoolExecutor(1) as first:
        serial = [np.asarray(y) for y in first.map(function, images)]
    order = [*range(len(images))] * 40
    with ThreadPoolExecutor(4) as pool:
        for index, y in zip(order, pool.map(lambda index: function(images[index]), order)):
            np.testing.assert_array_equal(y, serial[index])


@pytest.mark.usefixtures("eager_switching")
def test_one_model_serves_mixed_sizes_while_its_plans_are_dropped():
    """One thread clears the caches while the others plan and run."""
    network = Network(depth=1)
    model, images = mxdnn.compile(network), [normal(1, 16, 9, width) for width in range(1, 41)]
    expected = [network.expected(x) for x in images]
    with ThreadPoolExecutor(4) as pool:
        servers = [
            pool.submit(serve, function, images, expected, seed, 60)
            for seed, function in enumerate([model, model, model, network])
        ]
        while not all(server.done() for server in servers):
            mxdnn.clear_caches()
            time.sleep(0.05)
    for server in servers:
        server.result()


def test_threads_share_packed_weights():
    mxdnn.clear_caches()
    model = mxdnn.compile(Network(channels=64))
    images = [normal(1, 64, 20, width) for width in (20, 24, 31, 40)]
    for x in images:
        model(x)
    packed = held_bytes()[1]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(model, images * 16))
    assert 0 < held_bytes()[1] == packed


def convolve_and_report():
    """Prints the thread count, and how many threads took part."""
    network, x = Network(), normal(4, 16, 64, 64)
    before = status("Threads")
    y = mxdnn.compile(network)(x)
    print(mxdnn.get_num_threads(), status("Threads") - before + 1)
    corpus.assert_close(y, network.expected(x))


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"OMP_NUM_THREADS": "1"}, "1 1"),
        ({"OMP_NUM_THREADS": "3"}, "3 3"),
        ({"OMP_NUM_THREADS": "3", "OMP_THREAD_LIMIT": "2"}, "2 2"),
        ({"OMP_NUM_THREADS": str(CPUS + 1), "OMP_DYNAMIC": "true"}, f"{CPUS + 1} {CPUS + 1}"),
    ],
)
def test_openmp_variables_set_the_thread_count(variables, expected, alone):
    assert alone(convolve_and_report, **variables) == expected


COUNT = "import mxdnn; print(mxdnn.get_num_threads())"


def test_the_default_follows_the_affinity_mask(run_python):
    narrow = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    assert run_python("-c", f"{narrow}; {COUNT}", OMP_NUM_THREADS="").stdout == "1\n"


def test_binding_threads_does_not_lower_the_default(run_python):
    bound, free = (run_python("-c", COUNT, OMP_PROC_BIND=bind) for bind in ("true", "false"))
    assert int(bound.stdout) == int(free.stdout)


def limit_then_convolve():
    with threadpoolctl.threadpool_limits(2):
        convolve_and_report()
    print(mxdnn.get_num_threads())


def test_threadpoolctl_limits_a_block(alone):
    assert alone(limit_then_convolve, OMP_NUM_THREADS="3").split() == ["2", "2", "3"]


def set_then_convolve():
    mxdnn.set_num_threads(2)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(convolve_and_report).result()


def test_an_explicit_count_wins_on_every_thread(alone):
    assert alone(set_then_convolve, OMP_NUM_THREADS="1") == "2 2"


SPINNING = """
import os, subprocess
before = dict(os.environ)
import mxdnn
assert dict(os.environ) == before
subprocess.run(["printenv", "GOMP_SPINCOUNT"])
"""


@pytest.mark.parametrize(
    ("variables", "spins"),
    [({}, 10_000), ({"GOMP_SPINCOUNT": "77"}, 77), ({"OMP_WAIT_POLICY": "passive"}, 0)],
)
def test_workers_spin_briefly_unless_the_user_has_chosen(variables, spins, run_python, monkeypatch):
    monkeypatch.delenv("GOMP_SPINCOUNT", raising=False)
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    done = run_python("-c", SPINNING, OMP_DISPLAY_ENV="verbose", **variables)
    assert done.returncode == 0, done.stderr
    assert f"GOMP_SPINCOUNT = '{spins}'" in done.stderr
    assert done.stdout.strip() == variables.get("GOMP_SPINCOUNT", "")


class Marker(mxdnn.CustomOp):
    def forward(self, x):
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        return x


def press_ctrl_c_soon(*_):
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()


def interrupt_a_long_model():
    """Ctrl-C follows an earlier signal's handler, so the model must have paused and gone on."""
    weight = mxdnn.array(normal(128, 128, 7, 7) / 80)

    def network(x):
        x = Marker()(x)
        for _ in range(100):
            x = mxdnn.convolution(x, weight, pad=3, activation="tanh")
        return x

    model, x = mxdnn.compile(network), normal(1, 128, 128, 128)
    signal.signal(signal.SIGALRM, press_ctrl_c_soon)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        model(x)
    signal.signal(signal.SIGALRM, signal.SIG_IGN)
    assert not np.asarray(model(np.zeros((1, 128, 2, 2), np.float32))).any()


def test_ctrl_c_stops_a_model_between_steps(alone):
    alone(interrupt_a_long_model, OMP_NUM_THREADS="2")
