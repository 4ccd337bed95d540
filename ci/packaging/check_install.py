"""Checks an installed mxdnn: that it stands alone, is small, and convolves on oneDNN."""

import sys
import time
from importlib.metadata import files
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

SIZE_LIMIT_MB = 80


def main() -> None:
    start = time.perf_counter()
    import mxdnn

    milliseconds = 1e3 * (time.perf_counter() - start)
    if not Path(mxdnn.__file__).is_relative_to(sys.prefix):
        sys.exit(f"{mxdnn.__file__} is not part of this environment")

    megabytes = sum(Path(file.locate()).stat().st_size for file in files("mxdnn")) / 1e6
    if megabytes >= SIZE_LIMIT_MB:
        sys.exit(f"mxdnn takes {megabytes:.1f} MB, and the limit is {SIZE_LIMIT_MB} MB")

    rng = np.random.default_rng(0)
    x = rng.standard_normal((2, 16, 12, 12), dtype=np.float32)
    weight = rng.standard_normal((32, 16, 3, 3), dtype=np.float32)
    with mxdnn.options(backend="onednn"):
        y = mxdnn.convolution(x, weight)
    expected = np.einsum("nchwij,ocij->nohw", sliding_window_view(x, (3, 3), (2, 3)), weight)
    np.testing.assert_allclose(y, expected, atol=1e-4)

    print(f"mxdnn convolves, takes {megabytes:.1f} MB and imports in {milliseconds:.0f} ms")


if __name__ == "__main__":
    main()
