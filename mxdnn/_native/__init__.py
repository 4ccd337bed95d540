"""The extension modules: handles, memory, and the path that a cached call takes."""

import os
from importlib import import_module

# By default an idle OpenMP worker spins for milliseconds, on a core that NumPy's own threads may
# be waiting for. These spins still bridge the gap between two steps of a model.
_SHORT_SPINS = {"GOMP_SPINCOUNT": "10000", "KMP_BLOCKTIME": "1"}  # libgomp's, and LLVM's in ms


def _load_openmp() -> None:
    """OpenMP reads its settings once, as it starts, so ours are set for just then."""
    ours = set() if "OMP_WAIT_POLICY" in os.environ else _SHORT_SPINS.keys() - os.environ.keys()
    for name in ours:
        os.putenv(name, _SHORT_SPINS[name])
    try:
        import_module(".runtime", __name__)
    finally:
        for name in ours:
            os.unsetenv(name)


_load_openmp()
