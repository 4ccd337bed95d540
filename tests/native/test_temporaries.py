"""NumPy allocates from the pool during a step, and must behave as it always does."""

import numpy as np
import pytest
from numpy._core.multiarray import get_handler_name

import mxdnn


def within_a_step(function):
    results = []

    class Step(mxdnn.CustomOp):
        def forward(self, x):
            results.append(function())
            return x

    Step()(np.ones(1))
    return results[0]


def test_the_pool_serves_only_the_step():
    usual = get_handler_name()
    assert get_handler_name(within_a_step(lambda: np.ones(3))) == "mxdnn"
    assert get_handler_name() == usual


def test_an_impossible_size_raises_and_restores_the_allocator():
    usual = get_handler_name()
    with pytest.raises(MemoryError):
        within_a_step(lambda: np.zeros(2**62, np.uint8))
    assert get_handler_name() == usual


@pytest.mark.parametrize("size", [0, 1, 1000, 100_000])
def test_zeros_are_zero_in_a_used_buffer(size):
    within_a_step(lambda: np.ones(size))
    np.testing.assert_array_equal(within_a_step(lambda: np.zeros(size)), np.zeros(size))


def test_a_kept_array_outlives_the_step_and_can_be_resized():
    kept = within_a_step(lambda: np.arange(50_000))
    mxdnn.clear_caches()
    within_a_step(lambda: np.ones(50_000))
    kept.resize(200_000, refcheck=False)
    np.testing.assert_array_equal(kept, np.pad(np.arange(50_000), (0, 150_000)))
    kept.resize(5, refcheck=False)
    np.testing.assert_array_equal(kept, np.arange(5))


def test_an_array_may_grow_while_numpy_has_released_the_gil():
    text = " ".join(map(str, range(50_000)))
    parsed = within_a_step(lambda: np.fromstring(text, sep=" "))
    np.testing.assert_array_equal(parsed, np.arange(50_000))
