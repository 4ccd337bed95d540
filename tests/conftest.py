import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest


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
