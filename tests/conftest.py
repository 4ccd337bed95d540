import gc
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import threadpoolctl

import mxdnn
from mxdnn._runtime.network import Network
from mxdnn._runtime.stages import Stage


def pytest_configure(config):
    # Hypothesis asks the collector who holds its generator, and the holder is frozen below.
    config.addinivalue_line("filterwarnings", "ignore:It looks like `register_random` was passed")


@pytest.fixture(scope="module", autouse=True)
def _small_heap():
    """Hides what outlived the earlier modules from the collector, which `clear_caches` runs.

    Else each collection takes a second, to walk every test of the suite and all that they import.
    """
    mxdnn.clear_caches()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _serial_blas(request):
    """Among workers, the idle threads of NumPy's BLAS would spin on the other workers' cores."""
    if hasattr(request.config, "workerinput"):
        threadpoolctl.threadpool_limits(1, "blas")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def normal(rng):
    """Makes signed random float32 arrays."""
    return lambda *shape: rng.standard_normal(shape).astype(np.float32)


@pytest.fixture
def run_python():
    """Runs the interpreter with extra environment variables, for what is read once a process."""

    def run(*arguments, **variables):
        paths = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths), **variables}
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)

    return run


@pytest.fixture
def programs(monkeypatch):
    """Every graph that is planned during the test, in order."""
    made, bind = [], Stage.bind

    def record(self, *args):
        made.append(bind(self, *args))
        return made[-1]

    mxdnn.clear_caches()
    monkeypatch.setattr(Stage, "bind", record)
    return made


@pytest.fixture
def steps_of():
    """The steps of a call, once its constants are made."""

    def run(function, *arguments):
        function(*arguments)
        with mxdnn.profile() as ran:
            function(*arguments)
        return ran.steps

    return run


@pytest.fixture
def imports(monkeypatch):
    """The graphs that networks build during the test."""
    graphs, build = [], Network.graph

    def counted(network, inputs):
        graphs.append(None)  # a failure counts too
        graphs[-1] = build(network, inputs)
        return graphs[-1]

    monkeypatch.setattr(Network, "graph", counted)
    return graphs
