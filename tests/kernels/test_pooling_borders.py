"""Windows at the borders hold fewer cells, and planning looks at those alone."""

import tracemalloc

import numpy as np
import pytest
from corpus import assert_close

import mxdnn

WINDOWS = [
    {"pool_type": "max", "pad": 1},
    {"pool_type": "sum", "pad": 1},
    {"pool_type": "avg", "pad": 1, "count_include_pad": False},
    {"pool_type": "avg", "pad": 1, "convention": "ceil"},
    {"pool_type": "avg", "pad": 2, "dilate": 2, "count_include_pad": False},
]


@pytest.mark.parametrize("window", WINDOWS, ids=str)
@pytest.mark.parametrize("kernel", [3, 101])
def test_planning_takes_no_memory_for_each_element(normal, window, kernel):
    x = mxdnn.array(normal(1, 1, 2_000_004))
    if kernel > 64:  # whose dilated average runs in NumPy
        window = window | {"dilate": 1}
    mxdnn.pooling(x[..., :500], kernel=kernel, stride=2, **window)
    tracemalloc.start()
    try:
        y = mxdnn.pooling(x, kernel=kernel, stride=2, **window)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 500_000
    with mxdnn.options(backend="numpy"):
        assert_close(y, np.asarray(mxdnn.pooling(x, kernel=kernel, stride=2, **window)))


@pytest.mark.parametrize("window", WINDOWS, ids=str)
@pytest.mark.parametrize("layout", ["nchw", "nhwc", "nChw8c"])
@pytest.mark.parametrize("shape", [(2, 3, 2, 4), (2, 19, 58, 113), (1, 5, 212, 3)], ids=str)
def test_each_border_has_its_own_divisors(normal, shape, layout, window):
    x = mxdnn.array(normal(*shape), layout=layout)
    with mxdnn.options(backend="numpy"):
        expected = np.asarray(mxdnn.pooling(x, kernel=3, stride=2, **window))
    assert_close(mxdnn.pooling(x, kernel=3, stride=2, **window), expected)
