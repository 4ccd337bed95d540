"""The extension modules: handles, memory, and the path that a cached call takes."""

import os
from importlib import import_module

# By default an idle OpenMP worker spins for milliseconds, on a core that NumPy's own threads may
# be waiting for. This many turns still bridge the gap between two steps of a model.
_SPIN_COUNT = 10_000


def _load_openmp() -> None:
    """libgomp reads its settings once, as it loads, so ours is in the environment for just then."""
    if os.environ.keys() & {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"}:
        import_module(".runtime", __name__)
        return
    os.putenv("GOMP_SPINCOUNT", str(_SPIN_COUNT))
    try:
        import_module(".runtime", __name__)
    finally:
        os.unsetenv("GOMP_SPINCOUNT")


_load_openmp()
